package landlock

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/session"
)

// floor is a session's layer, and the rules that went into it. A session that is
// being learnt has none.
type floor struct {
	scope   Scope
	rules   map[string]rule // by canonical path
	ruleset *os.File
	pins    pins
	guards  guard.Chain
}

type rule struct {
	rights uint64
	// ceded are those of the rights that the kernel was not given.
	ceded  uint64
	isTree bool
	file   resolve.ID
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

// Holds reports whether the kernel can be left to run a call that policy allows. It then
// also refuses the call if a racing thread changes its path to lead outside the grant.
// Otherwise the supervisor must perform it, unless the floor Withholds it.
func Holds(s *session.Session, use Use, o *resolve.Object) bool {
	for outer := s; outer != nil; outer = outer.Parent {
		f := session.State[floor](outer)
		if f.ruleset != nil && (use&Unchecked != 0 || use&Shorten != 0 && !f.scope.Truncation) {
			return false
		}
		if f.ruleset != nil && f.cedes(use, o) {
			return false
		}
	}
	return !o.Strays && (!outrunsRules(s, o) || Allows(s, use, o))
}

// cedes reports whether the layer leaves a use to the supervisor.
func (f *floor) cedes(use Use, o *resolve.Object) bool {
	switch c := f.scope.Cedes; {
	case use == 0:
		return false
	case use&Read != 0:
		return c.Reads
	case use&List != 0:
		return c.Lists
	case use == Write && c.Changes:
		// Raced to any other file, the open would lack the right to write.
		r, found := f.rules[o.Path]
		return !found || r.ceded != 0 || Use(r.rights)&Write == 0
	default:
		return c.Changes
	}
}

// Withholds reports whether the floor leaves a use out on purpose, as it does with /proc,
// the terminals and the host's /dev/shm under a grant of /. Nobody may perform it then.
func Withholds(s *session.Session, use Use, o *resolve.Object) bool {
	return !outrunsRules(s, o) && !Allows(s, use, o)
}

// outrunsRules reports whether o is granted in a way that a rule made at launch cannot follow:
// as part of the session's own /proc, in a private directory, as one file that may be replaced,
// as the target of a package's symlink, as a directory that is listed only because it is part of a work tree, or by an addition.
func outrunsRules(s *session.Session, o *resolve.Object) bool {
	if isAdded(s, o) {
		return true
	}
	root := s.Policy.Reach(o.Path).Root
	if root == nil {
		return o.Owner == resolve.SessionProcess || o.IsDir() && s.Policy.ShowsName(o) || s.Policy.ReadsByLink(o)
	}
	return o.Owner == resolve.SessionProcess || root.Private || !root.Anchor.IsDir()
}

func isAdded(s *session.Session, o *resolve.Object) bool {
	for ; s != nil; s = s.Parent {
		if !s.Policy.HasAdditions() {
			continue
		}
		if root := s.Policy.Reach(o.Path).Root; root != nil && root.IsAdded {
			return true
		}
	}
	return false
}

// NotLoadable is the reason for an exec that CannotLoad.
const NotLoadable = "the kernel runs no program from a tree that was added after the start; start again with that grant"

// CannotLoad reports whether a program, or a file that it loads, is granted only by an addition. Nobody can run it in the kernel's place.
func CannotLoad(s *session.Session, program *resolve.Object, loaded []*resolve.Object) bool {
	lacksRule := func(o *resolve.Object) bool { return isAdded(s, o) && !Allows(s, Read, o) }
	return lacksRule(program) || slices.ContainsFunc(loaded, lacksRule)
}

// Allows reports whether the layers of a session and of its ancestors all permit a use.
func Allows(s *session.Session, use Use, o *resolve.Object) bool {
	for ; s != nil && !o.Anonymous; s = s.Parent {
		if f := session.State[floor](s); f.ruleset != nil && !f.allows(use, o) {
			return false
		}
	}
	return true
}

// guardedEntries of a process in /proc need ptrace access, which Landlock refuses outside the session.
var guardedEntries = strings.Fields("auxv cwd environ exe fd fdinfo io map_files maps mem ns numa_maps pagemap personality root smaps smaps_rollup stack syscall")

func (f *floor) allows(use Use, o *resolve.Object) bool {
	isGuarded := func(name string) bool { return slices.Contains(guardedEntries, name) }
	if o.Owner == resolve.ForeignProcess && slices.ContainsFunc(strings.Split(o.Path, "/"), isGuarded) {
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
