package overlay

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// tally is what a session and its descendants have held, missed and read masked.
type tally struct {
	mu sync.Mutex // protects the rest; no other lock is taken under it
	// layer is that of any session that has held something.
	layer  *layer
	held   map[string]bool
	unseen map[string][]string // to the credentials that the holder lacked
	masked map[string]mask.Shown
}

// tell has the session and each of its ancestors take a note.
func (l *layer) tell(note func(*tally)) {
	for s := l.session; s != nil; s = s.Parent {
		t := session.State[tally](s)
		t.mu.Lock()
		if t.held == nil {
			t.held, t.unseen, t.masked = map[string]bool{}, map[string][]string{}, map[string]mask.Shown{}
		}
		note(t)
		t.mu.Unlock()
	}
}

func (t *tally) noteHeld(canonical string, by *layer) { t.held[canonical], t.layer = true, by }

func (t *tally) noteUnseen(canonical string, lacked []string) {
	if len(t.unseen) < maxNamed {
		t.unseen[canonical] = lacked
	}
}

func (t *tally) noteMasked(canonical string, shown mask.Shown) {
	if len(t.masked) < maxNamed {
		t.masked[canonical] = shown
	}
}

func (t *tally) maskedFiles() (files []esauth.MaskedFile) {
	t.mu.Lock()
	masked := maps.Clone(t.masked)
	t.mu.Unlock()
	for _, canonical := range slices.Sorted(maps.Keys(masked)) {
		shown := masked[canonical]
		isStaged := shown.Index == "" && mask.IsStaged(canonical, shown.Text)
		files = append(files, esauth.MaskedFile{Path: canonical, Names: shown.Names, IsStaged: isStaged})
	}
	return files
}

// finishHeld follows the end of a job's processes.
func (r *room) finishHeld() {
	t := session.State[tally](r.Session)
	r.summary.Masked = t.maskedFiles()
	t.mu.Lock()
	l, paths := t.layer, slices.Sorted(maps.Keys(t.held))
	r.summary.Unseen = outermost(slices.Sorted(maps.Keys(t.unseen)))
	lacked := slices.Concat(slices.Collect(maps.Values(t.unseen))...)
	t.mu.Unlock()
	r.summary.Credentials = slices.Compact(slices.Sorted(slices.Values(lacked)))
	if l == nil {
		return
	}
	// A file that is not dropped is listed as unchanged, and does no harm.
	_ = l.edit(r.Outermost().Authorizer, nil, func(x change) error { return x.dropIdle(paths) })
	var lost []string
	paths = slices.DeleteFunc(paths, func(canonical string) bool {
		n := l.Note(canonical)
		isLost := n != nil && !l.IsInForce(canonical, n)
		if isLost && n.Kind == unix.S_IFREG {
			lost = append(lost, canonical)
		}
		return n == nil || isLost
	})
	r.summary.SetAside = outermost(lost)
	if len(paths) == 0 {
		return
	}
	r.summary.Held, r.summary.Tracked = outermost(paths), tracked(paths)
	l.Walk("/", func(canonical string, n *held.Note) {
		if n != nil && l.IsInForce(canonical, n) {
			r.summary.HeldCount++
		}
	})
}

// outermost returns those of some sorted paths that lie beneath no other.
func outermost(paths []string) (tops []string) {
	for _, canonical := range paths {
		isAbove := func(top string) bool { return resolve.Within(canonical, top) }
		if len(tops) < maxNamed && !slices.ContainsFunc(tops, isAbove) {
			tops = append(tops, canonical)
		}
	}
	return tops
}

// tracked returns those of some paths that are in git's index.
func tracked(paths []string) (found []string) {
	indexes := map[string]func(string) bool{}
	for _, canonical := range paths {
		top, gitDir := gitdata.Above(resolve.Dir(canonical))
		if top == "" || resolve.Within(canonical, gitDir) || len(found) == maxNamed {
			continue
		}
		has, isRead := indexes[top]
		if repository, err := gitstate.Open(gitDir); !isRead && err == nil {
			has, _ = repository.Tracked() // an index that cannot be read tracks nothing
		}
		if indexes[top] = has; has != nil && has(strings.TrimPrefix(canonical, top+"/")) {
			found = append(found, canonical)
		}
	}
	return found
}
