package operation

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

type OpenFlags int

// Changing are the flags of an open that is not read-only.
const Changing = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | Unnamed

// Has reports whether all of some flags are set.
func (f OpenFlags) Has(flags OpenFlags) bool { return f&flags == flags }

// Writes reports whether the open can change a file that exists.
func (f OpenFlags) Writes() bool { return f&(Changing&^unix.O_CREAT) != 0 }

// IsPermittedBy reports whether a descriptor with some flags already has the access that the open asks for.
func (f OpenFlags) IsPermittedBy(descriptor OpenFlags) bool {
	if descriptor.Has(PathOnly) || f.Has(Unnamed) {
		return false
	}
	mode := descriptor & unix.O_ACCMODE
	return mode == unix.O_RDWR || mode == unix.O_WRONLY && f.Writes() || mode == unix.O_RDONLY && !f.Writes()
}

func (f OpenFlags) Access() policy.Access {
	if f.Writes() {
		return policy.WriteAccess
	}
	return policy.ReadAccess
}

// Effective returns the flags that the kernel heeds.
func (f OpenFlags) Effective() OpenFlags {
	if f.Has(PathOnly) {
		return f & (PathOnly | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC)
	}
	return f
}

func (op *Op) BuildOpen(v Viewer, name Name, flags OpenFlags) error {
	flags = flags.Effective()
	if flags.Has(unix.O_CREAT) {
		name.Lookup |= resolve.Creating
	}
	if flags.Has(unix.O_CREAT | unix.O_EXCL) {
		name.Lookup |= resolve.Entry
	} else if flags.Has(unix.O_NOFOLLOW) {
		name.Lookup |= resolve.NoFollow
	}
	if err := op.Resolve(v, name); err != nil {
		return err
	}
	op.SetOpenFlags(v, flags)
	return nil
}

// SetOpenFlags is the part of BuildOpen that follows the lookup.
func (op *Op) SetOpenFlags(v Viewer, flags OpenFlags) {
	o, e := &op.Object, &op.Event
	op.Form, op.Flags, op.Kind = Opening, flags, kindOfOpen(op.Session.Policy, o, flags)
	e.Unnamed, e.FDAccess, e.Own = flags.Has(Unnamed), policy.NoAccess, false
	e.GivesWriter = flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR
	switch {
	case op.Kind == esauth.Open:
		op.noteOwnership(v, o)
	case op.Kind == esauth.Read && op.Session.Policy.Served(o) != nil:
		e.Object, op.IsSupplied = op.Session.Policy.Served(o), true
	case op.Kind != esauth.Create && o.Stat().IsTerminal():
		e.Own = v.OwnsTerminal(o, true)
		e.Routine = o.Path == "/dev/tty" && flags.Has(unix.O_NONBLOCK) // bash probes for a terminal so at every start
	}
}

func kindOfOpen(p *policy.Policy, o *resolve.Object, flags OpenFlags) esauth.Operation {
	switch {
	case flags.Has(PathOnly):
		return esauth.Open
	case flags.Has(Unnamed), flags.Has(unix.O_CREAT) && (flags.Has(unix.O_EXCL) || !o.Exists()):
		return esauth.Create
	case flags.Writes():
		return esauth.Write
	case flags.Has(unix.O_CREAT) && !p.Reach(o.Path).Visible():
		return esauth.Create // the open must fail alike whether or not the file exists
	case o.IsDir() && o.Owner != resolve.ForeignProcess:
		return esauth.DirectoryEnumerate
	}
	return esauth.Read
}
