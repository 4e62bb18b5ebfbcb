package esauth

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

const (
	outsideGrant     = "outside the grant"
	notWritable      = "not within a writable grant"
	linkedOutside    = "the file also has a name outside the grant"
	linkedExcluded   = "the file also has a name that is guarded, or outside the grant"
	inWorkTree       = "a name in a work tree whose repository is writable"
	linkedFromSystem = "a package in /usr links to it, and everyone may read it"
	foreignEntry     = "the process is outside the session"
)

func decideFile(s *session.Session, op Operation, e *event.Event) ruling {
	o := e.Object
	if !op.IsRead() && isAbsentFromProc(o) || o.Barred && isVisible(s, o) {
		return moot(o.Missing)
	}
	switch op {
	case MetadataRead, Open:
		return unlessTestsWrite(s, e, decideMetadataRead(s, e))
	case Read, DirectoryEnumerate:
		return decideRead(s, o, e.FDAccess)
	case Write:
		return decideWrite(s, o, e.FDAccess)
	case MetadataWrite:
		return decideMetadataWrite(s, e)
	case Create:
		if e.Unnamed {
			return decideWrite(s, o, policy.NoAccess)
		}
		return decideEntry(s, o, mustBeNew)
	case Delete:
		return decideEntry(s, o, mustExist)
	case Rename:
		expect := mayExist
		if e.NoReplace {
			expect = mustBeNew // mv tries NOREPLACE first, even if the name is a directory to move into
		}
		return both(decideEntry(s, o, mustExist), decideNewName(s, op, e.Second, expect))
	case Link:
		return both(decideLinkSource(s, o), decideNewName(s, op, e.Second, mustBeNew))
	}
	return deny(unix.EPERM, "no facet grants this call")
}

// unlessDetour replaces r by a denial if the path to o dips into a hidden
// directory and comes back by "..". The call fails as if that directory were absent.
func unlessDetour(s *session.Session, op Operation, o *resolve.Object, r ruling) ruling {
	if o == nil {
		return r
	}
	dir, found := s.Policy.Detour(o)
	if !found || r.denied() && !isVisible(s, o) {
		return r
	}
	errno := unix.EACCES
	if op.IsRead() || op == Execute {
		errno = unix.ENOENT
	}
	return deny(errno, "the path leads through a directory outside the grant", needPath(policy.ReadAccess, dir))
}

// isOwnProc reports whether o is part of the /proc that every session has.
func isOwnProc(o *resolve.Object) bool {
	return o.Owner == resolve.SessionProcess || o.Path == "/proc"
}

// isAbsentFromProc reports whether o is absent from the session's own /proc, as /dev/fd/N is once closed.
func isAbsentFromProc(o *resolve.Object) bool {
	return o.Owner == resolve.SessionProcess && o.Missing == unix.ENOENT
}

func isVisible(s *session.Session, o *resolve.Object) bool {
	return o.Owner != resolve.ForeignProcess && (o.Anonymous || isOwnProc(o) || s.Policy.Reach(o.Path).Visible())
}

// hidden answers as if the file were absent, whether or not it is: programs
// carry on without an optional file, and many stop if it is forbidden.
func hidden(o *resolve.Object) ruling {
	if o.Owner == resolve.ForeignProcess {
		return deny(unix.ENOENT, foreignEntry)
	}
	r := deny(unix.ENOENT, outsideGrant)
	r.routine = !o.Exists()
	if o.Exists() {
		r.needs = []need{needPath(policy.ReadAccess, o.Path)}
	}
	return r
}

func decideMetadataRead(s *session.Session, e *event.Event) ruling {
	o := e.Object
	reach := s.Policy.Reach(o.Path)
	switch {
	case o.Owner == resolve.ForeignProcess:
	case reach.Root != nil:
		return allowBy(reach.Root)
	case reach.Ancestor:
		return allow("on the way to a granted path")
	case e.FDAccess != policy.NoAccess || e.Own || o.Anonymous || isOwnProc(o):
		return allow("the session's own")
	case s.Policy.SeesByLink(o):
		return allow(linkedFromSystem)
	case (e.NoFollow || o.IsDir()) && s.Policy.ShowsName(o):
		// Only lstat shows a file here: a program that finds a file with stat expects to read it.
		return allow(inWorkTree)
	case e.Second != nil && e.Second.Exists() && isVisible(s, e.Second):
		return allow("a symlink into the grant")
	case e.Second != nil && e.Second.Exists():
		return hidden(e.Second) // granting a symlink grants its target
	}
	return hidden(o)
}

// unlessTestsWrite has access(W_OK) answer for the grant as well as for the file's
// mode, so that a program does not choose a directory that it cannot write.
func unlessTestsWrite(s *session.Session, e *event.Event, r ruling) ruling {
	o := e.Object
	isOwn := e.Own || o.ByDescriptor || o.Owner != resolve.NoProcess
	if !e.TestsWrite || r.denied() || !o.Exists() || isOwn || s.Policy.CanWrite(o.Path) {
		return r
	}
	r = deny(unix.EACCES, notWritable, needPath(policy.WriteAccess, o.Path))
	r.routine = true // a program that asks is prepared for a refusal
	return r
}

func decideRead(s *session.Session, o *resolve.Object, byDescriptor policy.Access) ruling {
	reach := s.Policy.Reach(o.Path)
	switch {
	case o.Owner == resolve.ForeignProcess:
		return hidden(o)
	case o.Served:
		return allow("the supervisor serves the session its own version")
	case byDescriptor >= policy.ReadAccess || isOwnProc(o):
		return allow("the session's own")
	case o.Anonymous:
		return deny(unix.EACCES, "the descriptor does not have that access")
	case reach.Root == nil && s.Policy.ReadsByLink(o):
		return allow(linkedFromSystem)
	case reach.Root == nil && o.IsDir() && s.Policy.ShowsName(o):
		return allow(inWorkTree)
	case reach.Root == nil && reach.Ancestor:
		// Not ENOENT: some programs stop if a directory that they can stat is said to be absent.
		return deny(unix.EACCES, "only on the way to a granted path", needPath(policy.ReadAccess, o.Path))
	case reach.Root == nil:
		return hidden(o)
	case s.Policy.LinkedOutside(o, policy.ReadAccess):
		return denyLinked(s, policy.ReadLinks)
	}
	return allowBy(reach.Root)
}

// denyLinked refuses a file that has another name, and asks for the setting that would admit the file.
func denyLinked(s *session.Session, admitting policy.Hardlinks) ruling {
	r := deny(unix.EACCES, linkedOutside, need{flag: Flag{"--hardlinks", string(admitting)}})
	r.isLinked = true
	if s.Policy.Exclusions != nil {
		r.reason = linkedExcluded
	}
	return r
}

// writableProcFiles affect only the process that they belong to.
var writableProcFiles = []string{"comm", "oom_score_adj", "coredump_filter"}

func decideWrite(s *session.Session, o *resolve.Object, byDescriptor policy.Access) ruling {
	reach := s.Policy.Reach(o.Path)
	switch {
	case o.Owner == resolve.ForeignProcess:
		return deny(unix.EACCES, foreignEntry)
	case byDescriptor == policy.WriteAccess:
		return allow("the session's own")
	case o.Anonymous:
		return deny(unix.EACCES, "the descriptor does not have that access")
	case o.Owner == resolve.SessionProcess && slices.Contains(writableProcFiles, path.Base(o.Path)):
		return allow("the session's own")
	case o.Owner == resolve.SessionProcess:
		return deny(unix.EACCES, "a session cannot write this part of /proc")
	case reach.Allows(policy.WriteAccess) && s.Policy.LinkedOutside(o, policy.WriteAccess):
		return denyLinked(s, policy.AllowLinks)
	case reach.Allows(policy.WriteAccess):
		return allowBy(reach.Root)
	case o.Exists() && !o.Stat().Is(unix.S_IFLNK):
		return deny(unix.EACCES, notWritable, needPath(policy.WriteAccess, o.Path))
	case !o.Exists() && reach.Root != nil:
		return moot(o.Missing)
	}
	return deny(unix.EACCES, notWritable, needParent(o))
}

func decideMetadataWrite(s *session.Session, e *event.Event) ruling {
	o := e.Object
	st := o.Stat()
	switch {
	case o.Anonymous && st.Mode&unix.S_IFMT != 0, e.Own && st.IsTerminal():
		return allow("the session's own")
	case o.Owner != resolve.NoProcess:
		return deny(unix.EACCES, "a session cannot change /proc")
	case (st.Is(unix.S_IFCHR) || st.Is(unix.S_IFBLK)) && !e.TimesOnly:
		// Everyone is granted /dev/null, and root could otherwise chmod it.
		return deny(unix.EACCES, "granting a device allows its use, not changes to its node")
	}
	r := decideWrite(s, o, policy.NoAccess)
	// Git touches each object that a commit reuses, which in a local clone is a link. Refused, git writes a copy.
	r.routine = r.routine || e.TimesOnly && r.isLinked && st.Mode&0o222 == 0
	return r
}

// expectation is what an operation assumes of the directory entry it names.
type expectation uint8

const (
	mayExist expectation = iota
	mustExist
	mustBeNew
)

// decideEntry rules on adding or removing a name, which changes the parent directory.
func decideEntry(s *session.Session, o *resolve.Object, expect expectation) ruling {
	if isAbsentFromProc(o) {
		return moot(o.Missing)
	}
	if o.Owner != resolve.NoProcess || o.Anonymous {
		return deny(unix.EACCES, "a session cannot change /proc")
	}
	dir := resolve.Dir(o.Path)
	if parent := s.Policy.Reach(dir); parent.Allows(policy.WriteAccess) {
		return allowBy(parent.Root)
	}
	reach := s.Policy.Reach(o.Path)
	switch {
	case reach.Visible() && o.Exists() && expect == mustBeNew:
		return moot(unix.EEXIST)
	case reach.Root != nil && !o.Exists() && expect == mustExist:
		return moot(o.Missing)
	}
	return deny(unix.EACCES, notWritable, needParent(o))
}

func decideNewName(s *session.Session, op Operation, o *resolve.Object, expect expectation) ruling {
	return unlessDetour(s, op, o, decideEntry(s, o, expect))
}

func decideLinkSource(s *session.Session, o *resolve.Object) ruling {
	r := decideEntry(s, o, mustExist)
	if !r.denied() && s.Policy.LinkedOutside(o, policy.WriteAccess) {
		return denyLinked(s, policy.AllowLinks)
	}
	return r
}

// both allows only what both ends allow, and asks for what each lacks.
func both(from, to ruling) ruling {
	switch {
	case !from.denied():
		return to
	case to.denied() && !from.moot:
		from.needs = append(from.needs, to.needs...)
	}
	return from
}
