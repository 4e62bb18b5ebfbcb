package journal

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/history"
)

// CommittedPaths returns up to 8 held paths that the session's own commits change, on the branches that it moved or
// made. Holding cannot stop a checkout or a merge outside from writing those. The history may be nil.
func CommittedPaths(h *history.History, isHeld func(canonical string) bool) (paths []string) {
	if h == nil {
		return nil
	}
	// After a repack, the session's packs also have commits that are not its own.
	isWritten := h.HasWritten
	if slices.ContainsFunc(h.RealChanges(), func(c history.Change) bool { return c.Slot.IsOptional }) {
		isWritten = h.HasWrittenLoose
	}
	for _, r := range h.Repositories {
		repository, err := gitstate.Open(r.Path())
		if err != nil {
			continue
		}
		tops := workTreesOf(h, r)
		for name := range repository.Authored(refsSetIn(r), isWritten) {
			i := slices.IndexFunc(tops, func(top string) bool { return isHeld(path.Join(top, name)) })
			if i < 0 || slices.Contains(paths, path.Join(tops[i], name)) {
				continue
			} else if paths = append(paths, path.Join(tops[i], name)); len(paths) == maxNamed {
				return paths
			}
		}
	}
	return paths
}

// refsSetIn returns the refs that the session has set, each with its old value if that is known.
func refsSetIn(r *history.Repository) (refs []gitstate.Change) {
	old := map[gitstate.Key]string{}
	for _, fact := range r.Facts {
		old[fact.Key] = fact.Old
	}
	for _, name := range slices.Sorted(slices.Values(r.LoggedRefs())) {
		key := gitstate.Key{Kind: gitstate.Ref, Name: name}
		refs = append(refs, gitstate.Change{Key: key, Old: old[key]})
	}
	return refs
}

// workTreesOf returns the linked work trees of a repository in which the session has worked, and then its own.
func workTreesOf(h *history.History, r *history.Repository) (tops []string) {
	for _, linked := range h.Repositories {
		if dir := linked.Path(); path.Dir(dir) == r.Path()+"/worktrees" {
			if text, err := gitdir.ReadFile(dir + "/gitdir"); err == nil {
				tops = append(tops, resolve.Canonical(path.Dir(gitdir.From(dir, strings.TrimSpace(text)))))
			}
		}
	}
	if path.Base(r.Path()) == ".git" {
		return append(tops, path.Dir(r.Path()))
	}
	// A submodule's settings say where its work tree is, and a bare repository has none.
	text, _ := gitdir.ReadFile(r.Path() + "/config")
	settings, _ := gitdata.ParseConfig(text)
	for _, s := range settings {
		if s.Is("core.worktree") {
			tops = append(tops, resolve.Canonical(gitdir.From(r.Path(), s.Value)))
		}
	}
	return tops
}
