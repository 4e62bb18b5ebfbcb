package landlock

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// floor is a session's layer, and the rules that went into it. A session that is being learnt has none.
type floor struct {
	scope   Scope
	rules   map[string]rule // by canonical path
	ruleset *os.File
	pins    pins
	policy  *policy.Policy
}

type rule struct {
	rights uint64
	// withheld are the rights that the kernel was not given, since the supervisor performs the calls that need them.
	withheld uint64
	isTree   bool
	file     resolve.ID
}

// Use is what a call does with a file.
type Use uint64

// The uses, which can be combined.
const (
	Read       Use = unix.LANDLOCK_ACCESS_FS_READ_FILE
	List       Use = unix.LANDLOCK_ACCESS_FS_READ_DIR
	Write      Use = unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	Shorten    Use = unix.LANDLOCK_ACCESS_FS_TRUNCATE // without opening it for writing
	ChangeName Use = unix.LANDLOCK_ACCESS_FS_REFER    // add or remove its name
	// Unchecked is an open that asks neither to read nor to write, which Landlock lets through.
	Unchecked Use = 1 << 63
)

// Floor is the layers of a session and of its ancestors.
type Floor struct{ Session *session.Session }

// Enforces reports whether the kernel allows a use of a granted object, and would refuse that use if a racing thread
// swapped in a path that is not granted.
func (fl Floor) Enforces(use Use, o *resolve.Object) bool {
	for s := fl.Session; s != nil; s = s.Parent {
		if f := session.State[floor](s); f.ruleset != nil && !f.governs(use, o) {
			return false
		}
	}
	return !fl.mayLackRule(o) || fl.Allows(use, o)
}

// governs reports whether Landlock checks a use, and the layer has not left that use to the supervisor.
func (f *floor) governs(use Use, o *resolve.Object) bool {
	switch performs := f.policy.Performs; {
	case use&Unchecked != 0, use&Shorten != 0 && !f.scope.Truncation:
		return false
	case use&Read != 0:
		return !performs.Reads
	case use&List != 0:
		return !performs.Listings
	case use == Write && performs.Changes:
		// Only a device keeps the right to be written. Raced to any other file, the open would lack that right.
		r, found := f.rules[o.Path]
		return found && r.withheld == 0 && Use(r.rights)&Write != 0
	default:
		return !performs.Changes
	}
}

// Forbids reports whether the rules leave a use of a granted object out on purpose, as they do with /proc,
// the terminals and the host's /dev/shm under a grant of /. The supervisor may not perform such a call either.
func (fl Floor) Forbids(use Use, o *resolve.Object) bool {
	return !fl.mayLackRule(o) && !fl.Allows(use, o)
}

// mayLackRule reports whether an object is granted in a way that no rule made at the launch is sure to cover.
func (fl Floor) mayLackRule(o *resolve.Object) bool {
	p := fl.Session.Policy
	if fl.isAdded(o) || o.Owner == resolve.SessionProcess {
		return true
	}
	if root := p.Reach(o.Path).Root; root != nil {
		// A rule is tied to an inode, so a file that is granted alone loses its rule when it is replaced.
		return root.IsShm || !root.Anchor.IsDir()
	}
	// With no facet, a session may list the directories of a work tree, and read what a package links to.
	return o.IsDir() && p.ShowsName(o) || p.ReadsByLink(o)
}

// isAdded reports whether the user granted an object after the launch.
func (fl Floor) isAdded(o *resolve.Object) bool {
	for s := fl.Session; s != nil; s = s.Parent {
		if !s.Policy.HasAdditions() {
			continue
		}
		if root := s.Policy.Reach(o.Path).Root; root != nil && root.IsAdded {
			return true
		}
	}
	return false
}

// CannotLoad reports whether the kernel would refuse to load a file that is granted only by an addition.
func (fl Floor) CannotLoad(o *resolve.Object) bool { return fl.isAdded(o) && !fl.Allows(Read, o) }

// Allows reports whether every layer has a rule that permits a use.
func (fl Floor) Allows(use Use, o *resolve.Object) bool {
	for s := fl.Session; s != nil && !o.Anonymous; s = s.Parent {
		if f := session.State[floor](s); f.ruleset != nil && !f.allows(use, o) {
			return false
		}
	}
	return true
}

// tracedEntries of a process in /proc need ptrace access, which Landlock refuses outside the session.
var tracedEntries = strings.Fields(`auxv cwd environ exe fd fdinfo io map_files maps mem ns numa_maps pagemap
	personality root smaps smaps_rollup stack syscall`)

func (f *floor) allows(use Use, o *resolve.Object) bool {
	isTraced := func(name string) bool { return slices.Contains(tracedEntries, name) }
	if o.Owner == resolve.ForeignProcess && slices.ContainsFunc(strings.Split(o.Path, "/"), isTraced) {
		return false
	}
	name, lacking := o.Path, uint64(use&^Unchecked)
	if use&ChangeName != 0 {
		name = resolve.Dir(name)
	}
	for ; lacking != 0; name = resolve.Dir(name) {
		// A rule is tied to an inode, and editors save a file by replacing it.
		if r, found := f.rules[name]; found && (r.isTree || !o.Exists() || r.file == o.Stat().ID) {
			lacking &^= r.rights
		}
		if name == "/" {
			break
		}
	}
	return lacking == 0
}

// Ruleset returns the session's layer, or -1. It stays open until Release.
func Ruleset(s *session.Session) int { return int(session.State[floor](s).ruleset.Fd()) }

// Lend keeps the session's layer open while it is used, even if the session ends.
func Lend(s *session.Session, use func(ruleset int) error) error {
	file, err := session.State[floor](s).ruleset.SyscallConn()
	if err == nil && file.Control(func(fd uintptr) { err = use(int(fd)) }) != nil {
		return unix.EBADF
	}
	return err
}

// Release closes the session's layer. Processes that have taken it on keep it.
func Release(s *session.Session) {
	f := session.State[floor](s)
	_ = f.ruleset.Close()
	f.pins.release()
}
