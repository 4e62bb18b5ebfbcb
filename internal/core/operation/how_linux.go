package operation

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
)

// The flags of an open that only Linux has.
const (
	PathOnly OpenFlags = unix.O_PATH
	// Unnamed is O_TMPFILE without the O_DIRECTORY that it includes.
	Unnamed OpenFlags = unix.O_TMPFILE &^ unix.O_DIRECTORY
)

// Way is how an allowed operation runs.
type Way uint8

const (
	// Never is for an operation that nobody may or can make. The authorizer denies it, for the Obstacle.
	Never Way = iota
	// Kernel continues the caller's own call. Another thread can change the path first, so this is only for a call
	// that the floor would then refuse, or in which such a race wins no more than metadata.
	Kernel
	// Perform has the supervisor make the call, on the handle that was checked.
	Perform
	// Repeat has the caller make the call again under ptrace, with the real path in place of the path that it gave.
	Repeat
)

// Obstacle is why an operation can never run.
type Obstacle struct {
	Reason string
	Errno  unix.Errno
}

var (
	leftOutOfFloor = Obstacle{"the kernel's rules leave it out, whatever the grant", unix.EACCES}
	mountBeneath   = Obstacle{"a granted path is mounted beneath it", unix.EBUSY}
	linkIntoProc   = Obstacle{"a symlink in a private directory leads into /proc", unix.EACCES}
	mappedLoader   = Obstacle{"the kernel cannot find a dynamic loader in a private directory", unix.ENOENT}
	underDebugger  = Obstacle{
		"under a debugger this call cannot reach a private directory or a held file; use $TMPDIR, or the real path",
		unix.EOPNOTSUPP,
	}
	addedProgram = Obstacle{
		"the kernel runs no program from a tree that was added after the start; start again with that grant",
		unix.EACCES,
	}
)

// Floor is the kernel's rules for a session and its ancestors. See package landlock.
type Floor interface {
	Enforces(landlock.Use, *resolve.Object) bool
	Forbids(landlock.Use, *resolve.Object) bool
	CannotLoad(*resolve.Object) bool
}

// Mounts are the mounts of a session that lives in a mount namespace which was made for it.
type Mounts interface {
	// CarriesMounts reports whether a directory has a mount point beneath it, which would move with the directory.
	CarriesMounts(canonical string) bool
	// Joins reports whether two paths lie in one mount, so that the kernel can rename or link one to the other.
	Joins(a, b string) bool
	// Serves reports whether the session sees only a substitute for the host's file at a path.
	Serves(canonical string) bool
}

type Means struct {
	Floor Floor
	// Mounts is nil for a session that lives among the host's mounts.
	Mounts Mounts
	// Caller says whether the caller can be made to repeat its call. If it is nil, the caller can.
	Caller interface{ CanRepeat() bool }
}

// How says how an operation runs if it is allowed. No other function leaves a call on a path to the kernel.
func How(op *Op, m Means) (Way, Obstacle) {
	switch {
	case op.IsSupplied, op.Form == Alteration: // Landlock does not govern metadata
		return Perform, Obstacle{}
	case op.Form == Inspection, op.Form == Opening && op.Kind == esauth.Open:
		return m.inspection(op)
	case op.Form == Opening:
		return m.opening(op)
	case op.Form == Truncation:
		return m.byFloor(landlock.Shorten, &op.Object)
	case op.Form == EntryChange:
		return m.entryChange(op)
	case op.Form == Exec:
		return m.exec(op)
	}
	return Never, Obstacle{"no facet grants this call", unix.EPERM}
}

// Decide is How, and notes the answer in the event for the authorizer.
func (op *Op) Decide(m Means) Way {
	op.AskLayer()
	way, obstacle := How(op, m)
	op.Event.Performed = way == Perform
	op.Event.Obstacle, op.Event.Errno = obstacle.Reason, obstacle.Errno
	return way
}

// byFloor leaves a call to the kernel only if the kernel finds the same files, and its rules give the same answer.
func (m Means) byFloor(use landlock.Use, objects ...*resolve.Object) (Way, Obstacle) {
	way := Kernel
	for _, o := range objects {
		switch {
		case o == nil || !o.Strays && m.Floor.Enforces(use, o):
		case m.Floor.Forbids(use, o):
			return Never, leftOutOfFloor
		default:
			way = Perform
		}
	}
	return way, Obstacle{}
}

func (m Means) inspection(op *Op) (Way, Obstacle) {
	o := &op.Object
	isSubstitute := op.ReadsFilesystem && m.Mounts != nil && !o.Anonymous && m.Mounts.Serves(o.Path)
	switch {
	case o.IsMerged && op.Form == Inspection && !op.NeedsCaller: // its count of links is not the real directory's
	case !o.Strays && !isSubstitute && !op.Event.IsTaken:
		return Kernel, Obstacle{}
	case o.Exists() && (op.NeedsCaller || op.Form == Opening): // an O_PATH descriptor cannot be handed over
		return m.repeat()
	}
	return Perform, Obstacle{}
}

func (m Means) repeat() (Way, Obstacle) {
	if m.Caller != nil && !m.Caller.CanRepeat() {
		return Never, underDebugger
	}
	return Repeat, Obstacle{}
}

func (m Means) opening(op *Op) (Way, Obstacle) {
	o, performs := &op.Object, op.Session.Policy.Performs
	way, obstacle := m.byFloor(useOfOpen(op), o)
	switch {
	case o.Strays && (o.Owner == resolve.SessionProcess || o.Path == "/proc"):
		return Never, linkIntoProc // opened by the supervisor, it would escape the kernel's checks on who opens it
	case way != Kernel:
		return way, obstacle
	case op.Kind == esauth.DirectoryEnumerate && performs.Reads && !op.Flags.Has(unix.O_DIRECTORY):
		return Perform, Obstacle{} // a race could turn it into the open of a file
	case op.Kind == esauth.Create && performs.Changes:
		return Perform, Obstacle{} // the floor would refuse to make the file, even for reading
	}
	return Kernel, Obstacle{}
}

// useOfOpen returns what the floor has to enforce, if an open is to be left to the kernel.
func useOfOpen(op *Op) landlock.Use {
	switch mode := op.Flags & unix.O_ACCMODE; {
	case op.Kind == esauth.DirectoryEnumerate:
		return landlock.List
	case mode == unix.O_ACCMODE:
		return landlock.Write | landlock.Unchecked
	case mode != unix.O_RDONLY:
		return landlock.Write
	case op.Flags.Has(unix.O_TRUNC):
		return landlock.Shorten
	}
	return landlock.Read
}

func (m Means) entryChange(op *Op) (Way, Obstacle) {
	from, to := op.Event.Object, op.Event.Second
	way, obstacle := m.byFloor(landlock.ChangeName, from, to)
	switch {
	case m.Mounts == nil || to == nil || way == Never:
		return way, obstacle
	case op.Kind == esauth.Rename && (m.Mounts.CarriesMounts(from.Path) || m.Mounts.CarriesMounts(to.Path)):
		return Never, mountBeneath
	case from.ByDescriptor || !m.Mounts.Joins(from.Path, to.Path): // a descriptor may be of the host's mounts
		return Perform, Obstacle{}
	}
	return way, obstacle
}

// exec never gives Perform, since only a process itself can start a program.
func (m Means) exec(op *Op) (Way, Obstacle) {
	image := op.Event.Image
	if image == nil {
		return Kernel, Obstacle{} // the program does not exist, and the authorizer says so
	}
	strays := func(o *resolve.Object) bool { return o.Strays }
	last := len(image.Loaded) - 1
	switch {
	case last >= 0 && image.Loaded[last] != image.Program && image.Loaded[last].Strays:
		return Never, mappedLoader
	case m.Floor.CannotLoad(&op.Object) || slices.ContainsFunc(image.Loaded, m.Floor.CannotLoad):
		return Never, addedProgram
	case op.Object.Strays || slices.ContainsFunc(image.Loaded, strays):
		return m.repeat()
	}
	return Kernel, Obstacle{}
}
