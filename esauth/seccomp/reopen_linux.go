package seccomp

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// reopenDescriptor serves /dev/stderr and /dev/fd/N, with the access that the
// descriptor has. It reports false if the file is to be judged by its path.
func (c *call) reopenDescriptor() bool {
	r, o := c.Flags, &c.Object
	info, err := procfs.DescriptorInfo(o.PID, o.FD)
	if err != nil || o.IsDir() {
		return false
	}
	access, flags := r.Access(), operation.OpenFlags(info.Bits("flags", 8))
	// A memory file is the session's own to open as it likes.
	isMemory := o.Anonymous && o.Stat().Is(unix.S_IFREG)
	if !r.IsPermittedBy(flags) && !isMemory {
		return false
	}

	// The caller could have swapped the descriptor since it was resolved, so the
	// proof of access is always a copy of the supervisor's.
	own, inherited := c.sandbox.inheritedStream(o, r)
	switch {
	case inherited:
	case o.Anonymous:
		c.Event.FDAccess = access
		return c.run(absent, (*call).openForCaller) == nil
	case o.Stat().IsTerminal() || c.Session.Policy.Reach(o.Path).Allows(access):
		return false
	default:
		if own, err = procfs.CopyDescriptor(o.PID, o.FD); err != nil {
			return false
		}
	}
	c.HoldUntilAnswer(own)
	if !isSameFile(own, o.Stat().ID, r) {
		return false
	}
	c.Event.FDAccess = access
	return c.supply(func() trap.Reply {
		fd, err := c.reopenOwn(own)
		return c.Give(fd, err, c.closesOnExec())
	}) == nil
}

// reopenOwn opens afresh where that is harmless. A file that is being written
// is shared instead: opening it again would empty it, or write over it.
func (c *call) reopenOwn(own int) (int, error) {
	r, st := c.Flags, c.Object.Stat()
	// Which terminal /dev/tty and its kin are depends on who opens them. The supervisor would get the user's.
	isSameDevice := st.Is(unix.S_IFCHR) && (st.Major == SlaveMajor || !st.IsTerminal())
	if c.Object.Anonymous && st.Is(unix.S_IFIFO) || isSameDevice || st.Is(unix.S_IFREG) && !r.Writes() {
		ownFlags, _ := unix.FcntlInt(uintptr(own), unix.F_GETFL, 0)
		mode := ownFlags & unix.O_ACCMODE
		if mode == unix.O_RDWR {
			mode = int(r & unix.O_ACCMODE)
		}
		flags := mode | int(r&statusFlags) | unix.O_NOCTTY | unix.O_CLOEXEC
		if fd, err := unix.Open(procfs.OwnDescriptor(own), flags, 0); err == nil {
			return fd, nil
		}
	}
	return procfs.Dup(own)
}

// isSameFile reports whether a descriptor is of a file, and has the access that an open asks for.
func isSameFile(fd int, id resolve.ID, r operation.OpenFlags) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || !r.IsPermittedBy(operation.OpenFlags(flags)) {
		return false
	}
	st, err := resolve.Fstat(fd)
	return err == nil && st.ID == id
}

// mayWriteMemory reports whether o is the memory of a process that the caller is, or is debugging.
func (c *call) mayWriteMemory(o *resolve.Object) bool {
	if path.Base(o.Path) != "mem" || !c.Session.Programs.Full() {
		return false
	}
	caller, target := procfs.Leader(c.Thread()), procfs.Status(o.PID)
	// A status that cannot be read has -1 for every number.
	return caller > 0 && (target.Int("Tgid") == caller || procfs.Status(target.Int("TracerPid")).Int("Tgid") == caller)
}

// stream is one of a command's standard streams, which the command may reopen with no facet.
type stream struct {
	// fd is a copy. For a pipe or a socket it is only a handle, which the other end does not notice.
	fd       int
	isHandle bool
	id       resolve.ID
	flags    int
}

// AdoptStreams notes the command's standard streams, so that the command can reopen them. The controlling terminal may
// be -1.
func (b *Sandbox) AdoptStreams(streams []int, terminal int) {
	if terminals := b.source.terminals; terminals != nil {
		terminals.Adopt(b.session, terminal)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, fd := range streams {
		if s, err := newStream(fd); err == nil {
			b.streams = append(b.streams, s)
		}
	}
}

func newStream(fd int) (s stream, err error) {
	st, err := resolve.Fstat(fd)
	if err != nil {
		return s, err
	}
	s.id, s.isHandle = st.ID, st.Is(unix.S_IFIFO) || st.Is(unix.S_IFSOCK)
	if s.flags, err = unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil {
		return s, err
	}
	if s.isHandle {
		s.fd, err = unix.Open(procfs.OwnDescriptor(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	} else {
		s.fd, err = procfs.Dup(fd)
	}
	return s, err
}

// inheritedStream returns a copy of the standard stream that is this file.
func (b *Sandbox) inheritedStream(o *resolve.Object, r operation.OpenFlags) (fd int, ok bool) {
	if b.session.IsChildren() {
		b = SandboxOf(b.session.Parent)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.streams {
		if s.id == o.Stat().ID && r.IsPermittedBy(operation.OpenFlags(s.flags)) {
			fd, err := s.copy(o)
			return fd, err == nil
		}
	}
	return -1, false
}

func (s stream) copy(o *resolve.Object) (int, error) {
	if !s.isHandle {
		return procfs.Dup(s.fd)
	}
	if fd, err := procfs.CopyDescriptor(o.PID, o.FD); err == nil {
		return fd, nil
	}
	fd, err := unix.Open(procfs.OwnDescriptor(s.fd), s.flags&unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.SetNonblock(fd, false)
	}
	return fd, err
}
