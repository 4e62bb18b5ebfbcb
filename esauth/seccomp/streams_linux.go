package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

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
