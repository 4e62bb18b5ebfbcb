// Package descriptors shares this process's limit on open files among the things that the supervisor holds open
// for its sessions. A quarter of the limit is never given out, since answering any call takes a few descriptors.
package descriptors

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Use is one purpose for which descriptors are held. It has a bound of its own, so that it leaves room for the others.
type Use struct {
	// Name says what the descriptors are for, in a warning.
	Name string
	// Percent is how much of the limit the use may hold.
	Percent int
	// Most, if set, bounds the use however high the limit is.
	Most int

	held int
}

// The uses of the core. A room declares its own.
var (
	ChildSessions = &Use{Name: "child sessions", Percent: budgetPercent}
	Pins          = &Use{Name: "granted files on 9p and other mounts", Percent: budgetPercent}
	Sockets       = &Use{Name: "sockets", Percent: 50}
	Lookups       = &Use{Name: "name lookups", Percent: 25}
	Rulesets      = &Use{Name: "programs' own Landlock rules", Percent: 25}
)

// budgetPercent is how much of the limit all the uses may hold together.
const budgetPercent = 75

// mu guards these variables and each Use's count. No other lock is taken under it.
var (
	mu        sync.Mutex
	held      int
	shortages []string
)

func limit() int {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it cannot fail
	return int(min(files.Cur, 1<<30))
}

// TryTake reports whether there is room for some more descriptors, and if so counts them until Release.
func (u *Use) TryTake(count int) bool {
	all := limit()
	mu.Lock()
	defer mu.Unlock()
	if u.held+count > min(all*u.Percent/100, cmp.Or(u.Most, all)) || held+count > all*budgetPercent/100 {
		return false
	}
	u.held, held = u.held+count, held+count
	return true
}

// Take is TryTake for a caller that cannot do without the descriptors. The error is EMFILE, and the shortage is noted.
func (u *Use) Take(count int) error {
	if u.TryTake(count) {
		return nil
	}
	u.NoteShortage()
	return unix.EMFILE
}

func (u *Use) Release(count int) {
	mu.Lock()
	defer mu.Unlock()
	u.held, held = u.held-count, held-count
}

// NoteShortage has Shortages name the use.
func (u *Use) NoteShortage() { note(u.Name) }

// NoteError takes the error of one of this process's own calls. If the error says that no descriptor is left, NoteError
// notes the shortage and reports true.
func NoteError(err error) bool {
	isShortage := errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
	if isShortage {
		note("answering calls")
	}
	return isShortage
}

func note(what string) {
	warning := "the supervisor ran out of descriptors for " + what + "; raise the hard limit on open files (ulimit -Hn)"
	mu.Lock()
	defer mu.Unlock()
	if !slices.Contains(shortages, warning) {
		shortages = append(shortages, warning)
	}
}

// Shortages returns a warning for each use that has run out since the last call.
func Shortages() (warnings []string) {
	mu.Lock()
	defer mu.Unlock()
	warnings, shortages = shortages, nil
	return warnings
}
