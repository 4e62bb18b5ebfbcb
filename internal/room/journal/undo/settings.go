package undo

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/room/journal/disk"
)

// keepSharedSettings leaves a repository's configuration as it is, with no conflict, if the session and someone else
// have only added harmless settings to it. Editors note things there whenever a branch is checked out.
func (p *plan) keepSharedSettings(it *item) {
	r := it.Repository
	isConfig := r != nil && r.GoesByFacts && it.Dir == r.Dir && it.Name == "config" && it.Was != nil
	if !isConfig || it.trouble == nil || it.trouble.IsFirm || slices.Contains(p.options.Paths, it.Path()) {
		return
	}
	before, wasValid := readSettings(p.Original(it.Was))
	now, isValid := readSettings(it.Path())
	var added []string
	for _, s := range now {
		if len(before) > 0 && s == before[0] {
			before = before[1:]
		} else if added = append(added, s.Key()); !s.IsHarmless() {
			return
		}
	}
	if wasValid && isValid && len(before) == 0 && added != nil {
		const reason = "someone else has changed it too, so these new settings stay: "
		it.isChosen, it.trouble = false, &Trouble{Reason: reason + strings.Join(slices.Compact(added), ", ")}
	}
}

func readSettings(path string) (settings []gitdata.Setting, isValid bool) {
	const maxSize = 1 << 20
	text, err := disk.ReadHead(path, maxSize)
	if err == nil {
		settings, err = gitdata.ParseConfig(string(text))
	}
	return settings, err == nil && len(text) < maxSize
}
