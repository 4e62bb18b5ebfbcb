package gitstate

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/internal/lib/gitdir"
)

const (
	// maxCompared bounds the entries of trees that are compared, since a few trees can stand for billions of paths.
	maxCompared = 200_000
	// maxStarts bounds the commits with which one branch is compared, and maxPath the length of a path.
	maxStarts = 16
	maxPath   = 4096
)

// Authored yields the files that differ between the present tip of each branch and every commit that its new commits
// started from. A commit is new if isWritten picks it and it was not fetched. Only the names and old values of the
// changes are used. Where the history is unreadable or too large, some files are left out.
func (r *Repository) Authored(changes []Change, isWritten func(id string) bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		d := treeDiff{history: r.history(), yield: yield}
		v := r.view()
		var fetched []string
		for _, c := range changes[:min(len(changes), maxBases)] {
			if c.Kind != Ref || !strings.HasPrefix(c.Name, branches) {
				continue
			}
			tip, _ := v.ref(c.Name)
			if !r.isID(tip) || tip == c.Old || !isWritten(tip) {
				continue
			} else if fetched == nil {
				fetched = r.fetchedTips(isWritten)
			}
			reached, _ := d.sides(tip, fetched, ours) // if that is unknown, no commit counts as fetched
			isNew := func(id string) bool { return id != c.Old && reached[id]&theirs == 0 && isWritten(id) }
			if !isNew(tip) || d.commit(tip) == nil {
				continue
			}
			if !d.compareTrees("", d.commit(tip).tree, d.startingTrees(tip, c.Old, isNew)) {
				return
			}
		}
	}
}

// fetchedTips returns the written commits that remote-tracking branches and FETCH_HEAD name, less the pushed ones.
func (r *Repository) fetchedTips(isWritten func(id string) bool) []string {
	v, tips, pushed := r.view(), []string{}, map[string]bool{}
	for _, each := range v.names(Ref) {
		if !strings.HasPrefix(each.name, remotes) || len(tips) == maxBases {
			continue
		}
		if id, _ := v.ref(each.name); r.isID(id) && isWritten(id) {
			_, message, _ := r.LastMove(each.name)
			tips, pushed[id] = append(tips, id), pushed[id] || message == "update by push"
		}
	}
	text, _ := gitdir.ReadFile(r.CommonDir() + "/FETCH_HEAD") // most repositories have none
	for line := range strings.Lines(text) {
		if id, _, _ := strings.Cut(line, "\t"); r.isID(id) && len(tips) < 2*maxBases {
			tips = append(tips, id)
		}
	}
	return slices.DeleteFunc(tips, func(id string) bool { return pushed[id] })
}

// startingTrees returns the tree of a branch's old commit, and those of the other parents of its new commits.
// If there is no such commit, it returns only "", which stands for the empty tree.
func (h history) startingTrees(tip, old string, isNew func(id string) bool) (trees []string) {
	seen, queue := map[string]bool{}, []string{old, tip}
	for ; len(queue) > 0 && len(seen) < maxWalk && len(trees) < maxStarts; queue = queue[1:] {
		id := queue[0]
		if seen[id] || !h.isID(id) {
			continue
		}
		seen[id] = true
		if c := h.commit(id); c != nil && isNew(id) {
			queue = append(queue, c.parents[:min(len(c.parents), maxStarts)]...)
		} else if c != nil {
			trees = append(trees, c.tree)
		}
	}
	if trees == nil {
		return []string{""}
	}
	return trees
}

type treeDiff struct {
	history
	yield    func(string) bool
	compared int
}

// compareTrees yields the files in which a tree differs from each of the others. It reports whether to go on.
func (d *treeDiff) compareTrees(prefix, tree string, others []string) bool {
	entries := func(id string) map[string]stage {
		if id == "" {
			return nil
		}
		return d.tree(id)
	}
	subtree := func(s stage) string {
		if s.mode != treeMode {
			return ""
		}
		return s.hexID()
	}
	// A name that neither of these two has is the same in both.
	names := slices.AppendSeq(slices.Collect(maps.Keys(entries(tree))), maps.Keys(entries(others[0])))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if d.compared++; d.compared > maxCompared {
			return false
		}
		own := entries(tree)[name]
		isSame, hasFile := false, own.mode != 0 && own.mode != treeMode
		var subtrees []string
		for _, other := range others {
			s := entries(other)[name]
			isSame, hasFile = isSame || s == own, hasFile || s.mode != 0 && s.mode != treeMode
			subtrees = append(subtrees, subtree(s))
		}
		// Git refuses to check out a path with such a name.
		if isSame || name == "" || name == "." || name == ".." || strings.Contains(name, "/") || len(prefix) > maxPath {
			continue
		}
		if hasFile && !d.yield(prefix+name) || !d.compareTrees(prefix+name+"/", subtree(own), subtrees) {
			return false
		}
	}
	return true
}
