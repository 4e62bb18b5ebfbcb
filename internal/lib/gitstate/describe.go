package gitstate

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxListed is how many changes of one sort get a phrase each.
	maxListed = 5
	// maxBases bounds the refs with which a new branch is compared.
	maxBases = 500
)

// sortOfChange is one way in which facts change.
type sortOfChange int

const (
	movedBranch sortOfChange = iota
	newBranch
	deletedBranch
	movedHead
	newTag
	movedTag
	deletedTag
	remoteBranch
	otherRef
	addedStash
	droppedStash
	staged
	unstaged
	inConflict
	flagged
	// unremarkable is an index entry that only follows a commit, a checkout or the collapse of a sparse directory.
	unremarkable
)

// summaries follow a number. A sort that has no singular gets a phrase for each change, if there are few.
var summaries = [unremarkable]struct{ one, many string }{
	movedBranch:   {many: "branches moved"},
	newBranch:     {many: "new branches"},
	deletedBranch: {many: "branches deleted"},
	newTag:        {many: "new tags"},
	movedTag:      {many: "tags moved"},
	deletedTag:    {many: "tags deleted"},
	remoteBranch:  {"remote-tracking branch updated", "remote-tracking branches updated"},
	otherRef:      {"other ref changed", "other refs changed"},
	addedStash:    {"stash added", "stashes added"},
	droppedStash:  {"stash dropped", "stashes dropped"},
	staged:        {"file staged", "files staged"},
	unstaged:      {"file unstaged", "files unstaged"},
	inConflict:    {"file in conflict", "files in conflict"},
	flagged:       {"index entry with changed flags", "index entries with changed flags"},
}

type describer struct {
	view    view
	history history
	changes []Change
	// headTree is "" if HEAD is unborn or unreadable.
	headTree           string
	isUnborn, hasMoved bool
}

// Describe returns a phrase for each change from Old to New, or one for many changes of one sort. Refs are first.
func (r *Repository) Describe(changes []Change) (phrases []string) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Old == c.New })
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
	d := describer{view: r.view(), history: r.history(), changes: changes}
	after := map[string]string{} // the changes may not have been made yet
	for _, c := range changes {
		if c.Kind == Ref {
			after[c.Name] = c.New
		}
	}
	id, chain, err := d.view.resolve(head, after)
	if tip := d.history.commit(id); tip != nil {
		d.headTree = tip.tree
	}
	d.isUnborn = err == nil && id == ""
	movesHead := func(c Change) bool { return c.Kind == Ref && slices.Contains(chain, c.Name) }
	d.hasMoved = slices.ContainsFunc(changes, movesHead)
	var sorted [unremarkable + 1][]Change
	for _, c := range changes {
		sort := d.classify(c)
		sorted[sort] = append(sorted[sort], c)
	}
	for sort, summary := range summaries {
		if group := sorted[sort]; summary.one == "" && len(group) <= maxListed {
			for _, c := range group {
				phrases = append(phrases, d.phrase(sortOfChange(sort), c))
			}
		} else if len(group) > 0 {
			phrases = append(phrases, count(len(group), summary.one, summary.many))
		}
	}
	return phrases
}

func (d describer) classify(c Change) sortOfChange {
	choose := func(added, moved, deleted sortOfChange) sortOfChange {
		switch "" {
		case c.Old:
			return added
		case c.New:
			return deleted
		}
		return moved
	}
	switch {
	case c.Kind == Entry:
		return d.classifyEntry(c)
	case c.Kind == Stash:
		return choose(addedStash, addedStash, droppedStash)
	case c.Name == head:
		return movedHead
	case strings.HasPrefix(c.Name, branches):
		return choose(newBranch, movedBranch, deletedBranch)
	case strings.HasPrefix(c.Name, tags):
		return choose(newTag, movedTag, deletedTag)
	case strings.HasPrefix(c.Name, remotes):
		return remoteBranch
	}
	return otherRef
}

func (d describer) classifyEntry(c Change) sortOfChange {
	contents := func(value string) (s stage, isConflict bool) {
		if stages, _ := d.view.parseEntry(value); len(stages) > 0 {
			return stage{mode: stages[0].mode, id: stages[0].id}, stages[0].number() > 0
		}
		return s, false
	}
	old, _ := contents(c.Old)
	new, isConflict := contents(c.New)
	committed, isKnown := d.history.lookUp(d.headTree, c.Name)
	if committed.mode == treeMode && !strings.HasSuffix(c.Name, "/") {
		committed = stage{}
	}
	x, _ := d.view.index() // an unreadable index has no collapsed directory
	_, isCollapsed := x.collapsedAbove(c.Name)
	isRevealed := c.Old == "" && new == committed && strings.Contains(c.New, " skip-worktree")
	isExpanded := c.New == "" && old.mode == treeMode
	switch {
	case isConflict:
		return inConflict
	case isCollapsed, isExpanded, isRevealed:
		return unremarkable
	case old == new && !strings.Contains(c.Old, ","):
		return flagged
	case (isKnown || d.isUnborn) && new != committed:
		return staged
	case d.hasMoved:
		return unremarkable
	case isKnown || d.isUnborn:
		return unstaged
	}
	return staged
}

func (d describer) phrase(sort sortOfChange, c Change) string {
	name := shortName(c.Name)
	switch sort {
	case newBranch:
		if ahead, _, isKnown := d.history.compare(c.New, d.bases(), ours); isKnown && ahead > 0 {
			return "new branch " + name + " with " + commits(ahead)
		}
		return "new branch " + name
	case deletedBranch:
		return "deleted branch " + name
	case newTag:
		return "new tag " + name
	case movedTag:
		return "tag " + name + " moved"
	case deletedTag:
		return "deleted tag " + name
	case movedHead:
		if !d.view.isID(c.Old) || !d.view.isID(c.New) {
			return "switched from " + place(c.Old) + " to " + place(c.New)
		}
	}
	switch ahead, behind, isKnown := d.history.compare(c.New, []string{c.Old}, both); {
	case !isKnown:
		return name + " moved"
	case behind == 0:
		return commits(ahead) + " on " + name
	case ahead == 0:
		return name + " moved back " + commits(behind)
	default:
		return fmt.Sprintf("%s rewritten: %s in place of %d", name, commits(ahead), behind)
	}
}

// bases returns the commits that a new branch may have started from: the old values of the refs that changed, and the
// present values of the branches that are not new.
func (d describer) bases() (ids []string) {
	isNew := map[string]bool{}
	for _, c := range d.changes {
		if c.Kind == Ref && len(ids) < maxBases {
			ids, isNew[c.Name] = append(ids, c.Old), c.Old == "" && strings.HasPrefix(c.Name, branches)
		}
	}
	var names records
	if s, err := d.view.storeOf(branches); err == nil {
		names, _ = s.names() // with fewer bases, the count is only higher
	}
	for _, ref := range names {
		isBranch := strings.HasPrefix(ref.name, branches) || strings.HasPrefix(ref.name, remotes)
		if isBranch && !isNew[ref.name] && len(ids) < 2*maxBases {
			id, _ := d.view.ref(ref.name)
			ids = append(ids, id)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !d.view.isID(id) })
}

func shortName(ref string) string {
	if name, isBranch := strings.CutPrefix(ref, branches); isBranch {
		return name
	}
	return strings.TrimPrefix(ref, tags)
}

// place names a value of HEAD.
func place(value string) string {
	if target, isSymbolic := strings.CutPrefix(value, symbolic); isSymbolic {
		return shortName(target)
	}
	return fmt.Sprintf("commit %.7s", value)
}

func commits(n int) string { return count(n, "commit", "commits") }

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
