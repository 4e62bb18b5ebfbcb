package gitstate

import (
	"maps"
	"slices"
	"strings"
)

// Strands returns a commit that no ref would lead to after the changes, and the ref that leads to the commit now. It
// passes over the commits for which isExpected is true. It returns "" if there is none, or if the history is
// unreadable.
func (r *Repository) Strands(changes []Change, isExpected func(commit string) bool) (commit, ref string) {
	h := r.history()
	var tips []string // read only if a ref leaves an unexpected commit, which is rare
	for _, c := range changes {
		if c.Kind != Ref || !r.isID(c.Old) || !strings.HasPrefix(c.Name, "refs/") {
			continue
		}
		var kept []string
		if r.isID(c.New) {
			kept = []string{r.peel(c.New)}
			if h.firstLeft(r.peel(c.Old), kept, isExpected) == "" {
				continue
			}
		}
		if tips == nil {
			tips = r.tipsAfter(changes)
		}
		if commit := h.firstLeft(r.peel(c.Old), slices.Concat(kept, tips), isExpected); commit != "" {
			return commit, c.Name
		}
	}
	return "", ""
}

// firstLeft returns an unexpected commit that only tip leads to, or "".
func (h history) firstLeft(tip string, others []string, isExpected func(string) bool) string {
	reached, isKnown := h.sides(tip, others, ours)
	for _, id := range slices.Sorted(maps.Keys(reached)) {
		if isKnown && reached[id] == ours && !isExpected(id) {
			return id
		}
	}
	return ""
}

// tipsAfter returns the objects that HEAD, the refs and the restored stashes lead to once the changes are made.
func (r *Repository) tipsAfter(changes []Change) []string {
	v, values := r.view(), map[string]string{}
	values["HEAD"], _ = v.ref("HEAD")
	for _, each := range v.names(Ref) {
		values[each.name], _ = v.ref(each.name)
	}
	for _, c := range changes {
		if c.Kind == Ref {
			values[c.Name] = c.New
		} else if c.Kind == Stash && c.New != "" {
			values[c.Name] = c.Name
		}
	}
	tips := []string{}
	for _, id := range slices.Compact(slices.Sorted(maps.Values(values))) {
		if r.isID(id) {
			tips = append(tips, r.peel(id))
		}
	}
	return tips
}
