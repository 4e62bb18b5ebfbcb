package undo

import (
	"fmt"
	"slices"

	"github.com/contain/contain/internal/room/journal/history"
)

// This file works out which of the directories that the session added can be removed.

// isSurplusDir reports whether a file is a directory that has no place to go back to, so that undo would remove it.
func isSurplusDir(f *history.File) bool { return f.IsDir() && len(f.Homes) == 0 }

// checkEmptied keeps each directory that is to be removed, if something will be left in it. That can keep a renamed
// file where it is, and so a further directory.
func (p *plan) checkEmptied() {
	countChosen := func() (count int) {
		for _, it := range p.chosen {
			if it.isChosen {
				count++
			}
		}
		return count
	}
	for before := -1; before != countChosen(); {
		before = countChosen()
		clear(p.stayers)
		for _, it := range slices.Backward(p.chosen) {
			p.keepIfNotEmptied(it)
			p.keepIfUnplaceable(it)
		}
		p.blockFirm()
	}
}

func (p *plan) keepIfNotEmptied(it *item) {
	if !it.isChosen || !isSurplusDir(it.Is) {
		return
	}
	name := p.stayerIn(it.Is)
	if name == "" {
		return
	}
	reason := fmt.Sprintf("it holds %s, which stays", name)
	if it.Was != nil {
		it.trouble = &Trouble{Reason: "a directory is in the way: " + reason, IsConflict: true, IsFirm: true}
		return
	}
	it.isChosen = false
	if inner := it.Is.Entries()[name]; inner == nil || !isSurplusDir(inner.Is) {
		it.trouble = &Trouble{Reason: reason}
	}
}

// keepIfUnplaceable refuses an original whose directory will not be there, or will be beneath the original itself.
func (p *plan) keepIfUnplaceable(it *item) {
	if !it.isChosen || it.Was == nil || it.Was == it.Is || it.IsOptional || !it.Was.IsDir() && it.IsReachable() {
		return
	}
	for dir, isPassed := it.Dir, map[*history.File]bool{}; !isPassed[dir]; {
		isPassed[dir] = true
		switch {
		case dir == it.Was:
			const reason = "the directory that it was in stays beneath it"
			it.trouble = &Trouble{Reason: reason, IsConflict: true, IsFirm: true}
		case len(dir.Homes) > 0 && p.itemOf(dir.Homes[0]).isChosen:
			dir = dir.Homes[0].Dir
		case !dir.IsGone():
			dir = dir.Names[0].Dir
		default:
			it.trouble = &Trouble{Reason: errNoDirectory.Error(), IsConflict: true, IsFirm: true}
		}
	}
}

func (p *plan) stayerIn(dir *history.File) string {
	name, isKnown := p.stayers[dir]
	if isKnown {
		return name
	}
	note := func(stayer string) {
		if name == "" || stayer < name {
			name = stayer
		}
	}
	for each := range p.listing(dir) {
		if s := dir.Entries()[each]; s == nil || s.Is == nil {
			note(each)
		}
	}
	for each, s := range dir.Entries() {
		if s.Was != nil || s.Is != nil && !p.itemOf(s).isChosen || isSurplusDir(s.Is) && p.stayerIn(s.Is) != "" {
			note(each)
		}
	}
	p.stayers[dir] = name
	return name
}
