package undo

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
)

// plan is all that one undo or redo will do.
type plan struct {
	*Survey
	options Options
	journal *format.Journal
	// chosen is in the order of the original paths, so that a directory comes before what was in it.
	chosen       []*item
	repositories []*repositoryPlan
	verified     map[disk.Sum]error
	// stayers has, for each directory that is to be removed, an entry that will be left in it, or "".
	stayers map[*history.File]string
	blamer  blamer
	// isResumed says that an earlier attempt at this undo or redo was cut off.
	isResumed bool
	// whole is the history of all of the session.
	whole func() *history.History
}

func newPlan(outline *format.Outline, h *history.History, o Options) *plan {
	j := outline.Journal
	h.FindLinks(true)
	p := &plan{
		Survey: NewSurvey(h), options: o, journal: j, blamer: blamer{journal: j, since: h.Began},
		verified: map[disk.Sum]error{}, stayers: map[*history.File]string{},
	}
	p.whole = sync.OnceValue(func() *history.History {
		whole, _ := history.Since(outline, 0) // a part of the log that cannot be read vouches for nothing
		return cmp.Or(whole, h)
	})
	all := slices.Collect(maps.Values(p.items))
	for _, it := range all {
		isInChangedDatabase := it.database != nil && slices.ContainsFunc(it.database.members(), isListed)
		if p.isNamed(it) && (it.isListed || it.hasOtherTimes() || isInChangedDatabase) {
			p.choose(it)
		}
	}
	p.sortChosen()
	for _, it := range p.chosen {
		it.trouble = p.judge(it)
		p.keepSharedSettings(it)
	}
	p.planRepositories()
	p.blockFirm()
	p.checkEmptied()
	p.keepTroubledRepositories()
	p.keepOtherRepositories()
	p.checkEmptied()
	return p
}

func isListed(it *item) bool { return it.isListed }

func (p *plan) sortChosen() {
	paths := make(map[*item]string, len(p.chosen))
	for _, it := range p.chosen {
		paths[it] = it.OldPath()
	}
	slices.SortFunc(p.chosen, func(a, b *item) int {
		if paths[a] != paths[b] {
			return strings.Compare(paths[a], paths[b])
		}
		return strings.Compare(a.Path(), b.Path()) // a new directory has taken the place of a renamed one
	})
}

func (p *plan) names(canonical string) bool {
	contains := func(dir string) bool { return resolve.Within(canonical, dir) }
	return p.options.Paths == nil || slices.ContainsFunc(p.options.Paths, contains)
}

func (p *plan) isNamed(it *item) bool {
	if p.options.Paths == nil {
		return true
	} else if r := it.Repository; r != nil && r.GoesByFacts && p.namesRepository(r) {
		return true
	}
	return p.names(it.Path()) || p.names(it.OldPath())
}

// hasOtherTimes reports whether a file that is no change still has something to get back.
func (it *item) hasOtherTimes() bool {
	if it.isStale || it.Was == nil || it.Is == nil || it.Was.IsDir() {
		return false
	}
	return it.Was != it.Is || it.Was.Before.Modified != it.now.Modified
}

// choose selects a slot, and the slots without which it cannot be restored.
func (p *plan) choose(it *item) {
	if it.isChosen {
		return
	}
	it.isChosen, p.chosen = true, append(p.chosen, it)
	for _, other := range p.tiedTo(it) {
		p.choose(other)
	}
	if it.Was != nil && it.Dir.IsGone() && len(it.Dir.Homes) > 0 {
		p.choose(p.itemOf(it.Dir.Homes[0]))
	}
	if it.Was != nil && isSurplusDir(it.Is) {
		it.Is.Walk(func(s *history.Slot) {
			if beneath := p.itemOf(s); beneath.isListed {
				p.choose(beneath)
			}
		})
	}
}

// tiedTo returns the other ends of the renames that a slot takes part in, and the other files of its database.
func (p *plan) tiedTo(it *item) (tied []*item) {
	if d := it.database; d != nil {
		tied = append(d.members(), d.index)
	}
	if it.Was == it.Is {
		return tied
	}
	if it.Is != nil {
		for _, home := range it.Is.Homes {
			if home.Is != it.Is {
				tied = append(tied, p.itemOf(home))
			}
		}
	}
	if it.Was != nil {
		for _, name := range it.Was.Names {
			if name.Was != it.Was {
				tied = append(tied, p.itemOf(name))
			}
		}
	}
	return tied
}

// judge returns why a chosen slot cannot simply be restored, or nil.
func (p *plan) judge(it *item) *Trouble {
	lack := p.checkContents(it)
	isAncestor := it.Was.IsDir() && !it.isListed
	switch {
	case it.writer != nil && !it.IsOptional:
		return &Trouble{Reason: describeWriter(it.writer), IsConflict: true, IsFirm: it.database != nil}
	case !it.isListed && !isAncestor:
		it.isChosen = lack == nil
		return nil
	case lack != nil && it.IsOptional:
		it.isChosen = false
		return nil
	case lack != nil:
		return &Trouble{Reason: lack.Error(), IsConflict: true, IsFirm: true}
	case it.IsDerived || p.IsStoreDir(it.Slot):
		return nil
	case it.isStale:
		isInTheWay := isAncestor && it.Is != nil
		return &Trouble{Reason: p.describeStale(it), IsConflict: true, IsFirm: isInTheWay}
	case it.Theirs != nil:
		return &Trouble{Reason: p.describeTheirs(it), IsConflict: true}
	case it.Is != nil && it.Is.IsContested:
		return &Trouble{Reason: "it was changed outside, between two of the session's changes", IsConflict: true}
	case it.database != nil && it.database.isMixed:
		return &Trouble{Reason: "it was written outside, between two of the session's changes", IsConflict: true}
	}
	return nil
}

var (
	errGone    = errors.New("the session only moved it, and someone has since removed or replaced it")
	errUnsaved = errors.New("it was not saved at that checkpoint, since the journal was near its limit")
)

// checkContents returns why the contents that a slot needs cannot be had, or nil.
func (p *plan) checkContents(it *item) error {
	was := it.Was
	switch {
	case was == nil || !was.Before.IsFile() || !was.IsGone() && !was.HasNewContents():
		return nil
	case !it.isListed && !it.needsRelinking():
		return nil
	case was.Before.Sum == "" && p.Since > 0 && (was.HasNewContents() || !it.isStale):
		return errUnsaved
	case was.Before.Sum == "":
		return errGone
	}
	err, isKnown := p.verified[was.Before.Sum]
	if !isKnown {
		err = p.Store.Verify(was.Before.Sum)
		p.verified[was.Before.Sum] = err
	}
	return err
}

// needsRelinking reports whether a slot's file differs from the equal one that it replaced in its hard links.
func (it *item) needsRelinking() bool {
	return it.Was != it.Is && (it.Was.Before.Links > 1 || it.now.Links > 1)
}

// blockFirm leaves alone each slot that not even force can restore, and all that depends on it.
func (p *plan) blockFirm() {
	for _, it := range p.chosen {
		if it.trouble != nil && it.trouble.IsFirm {
			p.block(it)
		}
	}
}

func (p *plan) block(it *item) {
	if !it.isChosen {
		return
	}
	it.isChosen = false
	for _, other := range p.tiedTo(it) {
		p.block(other)
	}
	if it.Was.IsGone() {
		it.Was.Walk(func(s *history.Slot) { p.block(p.itemOf(s)) })
	}
}

// outcomes lists the plan: what stands in its way, and then what it does.
func (p *plan) outcomes() (all []Outcome) {
	for _, it := range p.chosen {
		if it.trouble != nil && (!it.isChosen || !p.options.Force) {
			isDir := it.Is.IsDir() || it.Is == nil && it.Was.IsDir()
			all = append(all, Outcome{Path: it.Path(), IsDir: isDir, Trouble: it.trouble, Versions: p.versionsOf(it)})
		}
	}
	isRestored := func(s *history.Slot) bool { return p.itemOf(s).isChosen }
	for _, c := range p.Changes() {
		it := p.itemOf(c.Slot)
		if !it.isChosen || !p.IsWanted(c) || it.trouble != nil && !p.options.Force {
			continue
		}
		o := Outcome{
			Action: Restore, Path: c.Slot.PathAfter(isRestored), IsDir: c.IsDir(), IsInherited: it.IsInherited,
			Versions: p.versionsOf(it), item: it,
		}
		switch o.IsInRepository = it.Repository != nil; c.Effect {
		case history.Added:
			o.Action, o.Path = Remove, c.Path()
		case history.Renamed:
			o.Action, o.Path, o.To, o.item = Rename, c.Path(), c.From.PathAfter(isRestored), p.itemOf(c.From)
		default:
		}
		all = append(all, o)
	}
	for _, r := range p.repositories {
		all = append(all, r.outcomes()...)
	}
	return all
}
