package journal

import (
	"fmt"
	"path"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/room/journal/history"
)

// Tally counts the changes in a history, which may be nil. A directory that is not renamed is counted apart.
func Tally(h *history.History) *esauth.Changes {
	t := new(esauth.Changes)
	if h == nil {
		return t
	}
	counts := map[history.Effect]*int{
		history.Added: &t.Added, history.Modified: &t.Modified,
		history.Deleted: &t.Deleted, history.Renamed: &t.Renamed,
	}
	hasLostObjects, inGit := false, map[*history.Repository][]string{}
	changes := h.RealChanges()
	for _, c := range changes {
		switch r := c.Slot.Repository; {
		case c.Slot.IsOptional:
			hasLostObjects = true
		case c.IsDir() && c.Effect != history.Renamed:
			t.Directories++
		case r != nil && !r.Dir.IsGone() && (c.From == nil || c.From.Repository == r):
			inGit[r] = append(inGit[r], strings.TrimPrefix(c.Path(), r.Path()+"/"))
		default:
			*counts[c.Effect]++
		}
	}
	t.Runnable = runnable(h, changes)
	for _, r := range h.Repositories {
		t.Git = append(t.Git, r.Describe()...)
		switch names := inGit[r]; {
		case names == nil:
		case r.IsMade && r.Dir.IsNew && path.Base(path.Dir(r.Path())) == "worktrees":
			t.Git = append(t.Git, "new work tree")
		case r.IsMade:
			t.Git = append(t.Git, "new repository")
		case len(names) == 1:
			t.Git = append(t.Git, names[0]+" changed")
		default:
			t.Git = append(t.Git, fmt.Sprintf("%d of its own files changed", len(names)))
		}
	}
	t.Git = counted(t.Git)
	if hasLostObjects && t.Git == nil {
		t.Git = []string{"objects or reflogs repacked or removed"}
	}
	return t
}

// counted says each phrase once, since a run such as a test suite may make hundreds of repositories.
func counted(phrases []string) (once []string) {
	times := map[string]int{}
	for _, phrase := range phrases {
		if times[phrase]++; times[phrase] == 1 {
			once = append(once, phrase)
		}
	}
	for i, phrase := range once {
		if times[phrase] > 1 {
			once[i] = fmt.Sprintf("%s (%d times)", phrase, times[phrase])
		}
	}
	return once
}
