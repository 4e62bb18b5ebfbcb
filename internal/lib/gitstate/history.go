package gitstate

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxWalk bounds the commits of one comparison.
	maxWalk = 5000
	// readBudget bounds the bytes that one history reads. Each object counts for readCost more than its size, and an
	// unreadable object for failureCost, since it may have been inflated up to the limit.
	readBudget  = 96 << 20
	readCost    = 4 << 10
	failureCost = 256 << 10

	maxPeels = 16
)

// history reads commits and trees, and remembers them. An unreadable object is remembered as nil.
type history struct {
	*Repository
	commits map[string]*commit
	trees   map[string]map[string]stage
	spent   *int
}

type commit struct {
	tree    string
	parents []string
	seconds int
}

func (r *Repository) history() history {
	return history{r, map[string]*commit{}, map[string]map[string]stage{}, new(int)}
}

// peel returns the object that an annotated tag leads to. For any other id, it returns the id.
func (r *Repository) peel(id string) string {
	for range maxPeels {
		object, err := r.objects().Read(id)
		line, _, _ := strings.Cut(string(object.Contents), "\n")
		target := strings.TrimPrefix(line, "object ")
		if err != nil || object.Type != "tag" || !r.isID(target) {
			break
		}
		id = target
	}
	return id
}

func (h history) read(id, kind string) (contents string, isRead bool) {
	if *h.spent > readBudget {
		return "", false
	}
	object, err := h.objects().Read(id)
	*h.spent += readCost + len(object.Contents)
	if err != nil {
		*h.spent += failureCost
	}
	return string(object.Contents), err == nil && object.Type == kind
}

func (h history) commit(id string) *commit {
	if c, isKnown := h.commits[id]; isKnown {
		return c
	}
	h.commits[id] = nil
	text, isRead := h.read(id, "commit")
	if !isRead {
		return nil
	}
	c := &commit{}
	header, _, _ := strings.Cut(text, "\n\n")
	for line := range strings.SplitSeq(header, "\n") {
		switch field, value, _ := strings.Cut(line, " "); field {
		case "tree":
			c.tree = strings.Clone(value)
		case "parent":
			c.parents = append(c.parents, strings.Clone(value))
		case "committer":
			seconds, _, _ := strings.Cut(strings.TrimSpace(value[strings.LastIndexByte(value, '>')+1:]), " ")
			c.seconds, _ = strconv.Atoi(seconds) // the time only orders the walk
		}
	}
	h.commits[id] = c
	return c
}

func (h history) tree(id string) map[string]stage {
	if tree, isKnown := h.trees[id]; isKnown {
		return tree
	}
	text, isRead := h.read(id, "tree")
	tree, c := map[string]stage{}, cursor{rest: text}
	for c.rest != "" {
		digits, name, _ := strings.Cut(c.take(strings.IndexByte(c.rest, 0)), " ")
		c.take(1)
		mode, _ := strconv.ParseUint(digits, 8, 16) // a damaged mode matches no index entry
		tree[name] = stage{mode: int(mode), id: c.take(h.idSize)}
	}
	if !isRead || c.failed {
		tree = nil
	}
	h.trees[id] = tree
	return tree
}

// lookUp returns what a tree has at a path, or the zero value if it has nothing there.
func (h history) lookUp(treeID, path string) (found stage, isKnown bool) {
	found.mode = treeMode
	for name := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		if found.mode != treeMode {
			return stage{}, true
		}
		tree := h.tree(treeID)
		if tree == nil {
			return stage{}, false
		}
		found = tree[name]
		treeID = found.hexID()
	}
	return found, true
}

// side is the set of starting points from which a walk has reached a commit.
type side int

const (
	ours side = 1 << iota
	theirs
	both = ours | theirs
)

// walk counts the commits that only one of two sides has. It visits the newest commits first.
type walk struct {
	history
	// counted is the sides whose commits are wanted.
	counted side
	reached map[string]side
	// queue is sorted by time, and oldest is the time of the oldest commit that was counted.
	queue  []string
	oldest int
}

func (w *walk) counts(s side) bool { return s != both && s&w.counted != 0 }

func (w *walk) reach(id string, from side) {
	if w.reached[id]|from == w.reached[id] {
		return
	}
	w.reached[id] |= from
	c := w.commit(id)
	if c == nil {
		return
	}
	if w.counts(w.reached[id]) {
		w.oldest = min(w.oldest, c.seconds)
	}
	at, _ := slices.BinarySearchFunc(w.queue, c.seconds, func(queued string, seconds int) int {
		return cmp.Compare(w.commits[queued].seconds, seconds)
	})
	w.queue = slices.Insert(w.queue, at, id)
}

// compare returns the numbers of commits that only tip has, and that only the others have.
func (h history) compare(tip string, others []string, counted side) (ahead, behind int, isKnown bool) {
	reached, isKnown := h.sides(tip, others, counted)
	var totals [both + 1]int
	for _, s := range reached {
		totals[s]++
	}
	return totals[ours], totals[theirs], isKnown
}

// sides returns which of the two sides reach each commit, as far down as they differ.
func (h history) sides(tip string, others []string, counted side) (reached map[string]side, isKnown bool) {
	w := walk{history: h, counted: counted, reached: map[string]side{}, oldest: math.MaxInt}
	for _, id := range others {
		w.reach(id, theirs)
	}
	w.reach(tip, ours)
	isOpen := func() bool {
		return slices.ContainsFunc(w.queue, func(id string) bool { return w.counts(w.reached[id]) })
	}
	for steps := 0; len(w.queue) > 0 && steps < maxWalk && len(w.queue) < maxWalk; steps++ {
		id := w.queue[len(w.queue)-1]
		// A commit that is no older than a counted commit may yet lead to it.
		if h.commits[id].seconds < w.oldest && !isOpen() {
			break
		}
		w.queue = w.queue[:len(w.queue)-1]
		for _, parent := range h.commits[id].parents {
			w.reach(parent, w.reached[id])
		}
	}
	for id, s := range w.reached {
		// A commit that both sides have may be beyond the edge of a shallow clone, or in an alternate.
		if h.commits[id] == nil && w.counts(s) {
			return nil, false
		}
	}
	return w.reached, !isOpen()
}
