// Package changes finds a project's journals, and shows what they record.
package changes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/internal/room/journal/undo"
)

// Dir returns the canonical directory of a project's journals, or "".
func Dir(key string) string {
	if project.Journals() == "" {
		return ""
	}
	return filepath.Join(resolve.Canonical(project.Journals()), key)
}

func storeOf(root string) store.Store { return store.Store(Dir(project.Key(root))) }

// allStores returns the store of each project that has one.
func allStores() (stores []store.Store) {
	entries, _ := os.ReadDir(Dir("")) // there need be none
	for _, entry := range entries {
		if entry.IsDir() {
			stores = append(stores, store.Store(Dir(entry.Name())))
		}
	}
	return stores
}

// byLastChange returns the journals of a store, without reading their logs. The last to end, or to change something if
// it is running, comes first.
func byLastChange(s store.Store) (all []*format.Journal, err error) {
	dirs, err := format.Dirs(s)
	ends := map[*format.Journal]time.Time{}
	for _, dir := range dirs {
		j := &format.Journal{Dir: dir}
		all, ends[j] = append(all, j), j.Ended()
	}
	slices.SortStableFunc(all, func(a, b *format.Journal) int { return ends[b].Compare(ends[a]) })
	return all, err
}

// Of returns a project's journals, the latest first.
func Of(root string) (all []*format.Journal, err error) {
	unread, err := byLastChange(storeOf(root))
	for _, each := range unread {
		j, err := format.Open(each.Dir)
		switch {
		case err == nil && !isEmptyOfVersion1(j):
			all = append(all, j)
		case err != nil && all == nil && !errors.Is(err, os.ErrNotExist):
			return nil, err // an older journal must not be taken for the latest
		}
	}
	return all, err
}

// ProjectOf returns the root of the project whose journals are meant in a canonical directory. That is project.Root,
// unless a later session has destroyed the repository that the directory was in, which undo must be able to bring back.
func ProjectOf(dir string) string {
	root := project.Root(dir)
	chosen, ended := root, lastEnd(root)
	for ; project.Check(dir) == nil && gitdir.DirOf(dir) == ""; dir = filepath.Dir(dir) {
		if last := lastEnd(dir); last.After(ended) && wasRepository(dir) {
			chosen, ended = dir, last
		}
	}
	return chosen
}

// lastEnd returns when a project's latest journal ended, or zero if it has none.
func lastEnd(root string) time.Time {
	if all, _ := byLastChange(storeOf(root)); all != nil {
		return all[0].Ended()
	}
	return time.Time{}
}

// wasRepository reports whether a session found a .git at the project's root, and changed it.
func wasRepository(root string) bool {
	all, _ := Of(root)
	return slices.ContainsFunc(all, func(j *format.Journal) bool {
		h, err := wholeHistory(j)
		return err == nil && h.Find(root+"/.git") != nil && h.Find(root+"/.git").Was != nil
	})
}

func wholeHistory(j *format.Journal) (*history.History, error) {
	o, err := undo.Read(j)
	if err != nil {
		return nil, err
	}
	return history.Since(o, 0)
}

// Purpose says which of a project's sessions is meant, if the user names none.
type Purpose int

const (
	// ForAll means the session that last ended, or changed something. ForParts prefers one that is running.
	ForAll Purpose = iota
	ForParts
	// ForRedo means the session of the latest undo.
	ForRedo
	// ForListing means any, since all will be listed.
	ForListing
)

var (
	// ErrNoJournal says that no session with a journal has run in a project, or that no journal has an id.
	ErrNoJournal = errors.New("no session has left a journal")
	// ErrNoChange says that the sessions of a project have left no journal, since they changed nothing.
	ErrNoChange = errors.New("no session has changed anything")
)

// Latest returns the journal that is meant in a project, and those of the sessions that ran at the same time.
func Latest(root string, purpose Purpose) (j *format.Journal, overlapping []*format.Journal, err error) {
	all, err := Of(root)
	if err != nil {
		return nil, nil, err
	}
	order := slices.Clone(all)
	switch purpose {
	case ForParts:
		order = append(slices.DeleteFunc(order, func(j *format.Journal) bool { return !j.IsRunning() }), all...)
	case ForRedo:
		if j := lastUndone(all); j != nil {
			return j, nil, nil
		}
	case ForListing:
		if all != nil {
			return all[0], nil, nil
		}
	case ForAll:
	}
	i := slices.IndexFunc(order, func(j *format.Journal) bool { return recordsWork(j, purpose) })
	if _, err := os.Stat(string(storeOf(root))); i < 0 && err == nil {
		return nil, nil, fmt.Errorf("%w in %s lately", ErrNoChange, root)
	} else if i < 0 {
		return nil, nil, fmt.Errorf("%w for %s; -P and --journal keep one", ErrNoJournal, root)
	} else if j = order[i]; j.IsOfEarlierProject() {
		return nil, nil, fmt.Errorf("the newest journal is of an earlier directory at %s; "+
			"--session %s uses it all the same", root, j.Session)
	}
	for _, other := range all {
		overlaps := other != j && other.Started.Before(endOf(j)) && j.Started.Before(endOf(other))
		if overlaps && recordsWork(other, ForAll) {
			overlapping = append(overlapping, other)
		}
	}
	return j, overlapping, nil
}

func endOf(j *format.Journal) time.Time {
	if j.IsRunning() {
		return time.Now()
	}
	return j.Ended()
}

// recordsWork is false for a running or killed session that has changed nothing. It is true for a damaged journal, so
// that the damage is reported.
func recordsWork(j *format.Journal, purpose Purpose) bool {
	if _, isSealed := j.Summary(); isSealed {
		return true
	}
	o, err := undo.Read(j)
	if err != nil {
		return !errors.Is(err, undo.ErrEmpty) && !errors.Is(err, os.ErrNotExist)
	} else if purpose == ForParts && len(o.Checkpoints()) > 1 {
		return true
	}
	isEmpty, err := history.IsEmpty(o, nil)
	return err != nil || !isEmpty
}

// lastUndone returns the journal of the latest undo, unless a session has ended since.
func lastUndone(all []*format.Journal) (last *format.Journal) {
	var when time.Time
	if i := slices.IndexFunc(all, (*format.Journal).IsSealed); i >= 0 {
		when = all[i].Ended()
	}
	for _, j := range all {
		if j.LastWritten().Before(when.Add(-store.ClockTick)) {
			continue
		}
		o, err := j.Outline()
		if j.Version != format.Version || err != nil {
			continue
		}
		for _, start := range o.Undos() {
			if start.Time.After(when) {
				last, when = j, start.Time
			}
		}
	}
	return last
}

// Find returns the journal of the session whose id has a prefix, in any project.
func Find(id string) (*format.Journal, error) {
	var found []string
	for _, s := range allStores() {
		dirs, _ := format.Dirs(s) // a store that cannot be read has none to offer
		found = append(found, slices.DeleteFunc(dirs, func(dir string) bool {
			_, session := format.Named(dir)
			return !strings.HasPrefix(session, id)
		})...)
	}
	if found == nil {
		return nil, fmt.Errorf("%w with an id that starts with %q; "+
			"contain changes --sessions lists them", ErrNoJournal, id)
	} else if len(found) > 1 {
		return nil, fmt.Errorf("%d journals have a session whose id starts with %q; "+
			"contain changes --sessions lists them", len(found), id)
	}
	return format.Open(found[0])
}

// HasAny reports whether a project has a journal.
func HasAny(key string) bool {
	dirs, err := format.Dirs(store.Store(Dir(key)))
	return err != nil || dirs != nil
}
