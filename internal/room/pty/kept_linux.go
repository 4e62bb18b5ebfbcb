package pty

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// No Landlock rule covers a pty. The supervisor opens each master, keeps a handle on its slave, and reopens only that
// slave: once the master is closed, the slave's number may go to anyone.

var budget = &descriptors.Use{Name: "terminals", Percent: 50}

// keeper implements seccomp.Terminals. Its state is in each session.
type keeper struct{}

// kept has the ptys that a session has made. Only the lock of the descriptor budget is taken under mu.
type kept struct {
	mu     sync.Mutex
	slaves map[resolve.ID]int // to an O_PATH handle
}

func (r room) Ready() error {
	if r.Plan.Terminal {
		seccomp.HooksOf(r.Session).Terminals = keeper{}
	}
	return nil
}

func (keeper) Open(c *trap.Call, flags int, reopen func(flags int) (int, error)) (int, error) {
	st := c.Object.Stat()
	if seccomp.IsDevTTY(st) {
		return openControlling(c, flags)
	}
	fd, err := reopen(flags)
	if err != nil || !seccomp.IsDevPTMX(st) {
		return fd, err
	}
	if err := keepPeer(c.Session, fd); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// openControlling opens the caller's controlling terminal by its number. Opened here, /dev/tty would be the user's.
func openControlling(c *trap.Call, flags int) (fd int, err error) {
	device := procfs.Terminal(c.Thread())
	if unix.Major(device) != seccomp.SlaveMajor {
		return -1, unix.ENXIO
	}
	slave, err := resolve.Find("/dev/pts/" + strconv.Itoa(int(unix.Minor(device))))
	if err != nil {
		return -1, err
	}
	defer slave.Close()
	// A child session that was started without a terminal of its own may share an ancestor's.
	if !seccomp.SandboxOf(c.Root).OwnsSlave(slave.Stat().ID) {
		return -1, unix.ENXIO
	}
	err = c.UnderOwnRules(func() (err error) {
		fd, err = slave.Reopen(flags)
		return err
	})
	return fd, err
}

func keepPeer(s *session.Session, master int) error {
	handle, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	return keep(s, int(handle))
}

func (keeper) Adopt(s *session.Session, slave int) {
	st, err := resolve.Fstat(slave)
	if err != nil || s.Parent != nil && !seccomp.SandboxOf(s.Parent).OwnsSlave(st.ID) {
		return
	}
	if handle, err := unix.Open(procfs.OwnDescriptor(slave), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		_ = keep(s, handle) // on failure the terminal counts as outside the session
	}
}

// keep makes a pty the session's. It takes over the O_PATH handle on the slave.
func keep(s *session.Session, handle int) error {
	k := session.State[kept](s)
	k.mu.Lock()
	defer k.mu.Unlock()
	st, err := resolve.Fstat(handle)
	if err == nil {
		k.drop(func(id resolve.ID, other int) bool { return id == st.ID || !seccomp.IsLiveSlave(other) })
		err = budget.Take(1)
	}
	if err != nil {
		_ = unix.Close(handle)
		return err
	}
	if k.slaves == nil {
		k.slaves = map[resolve.ID]int{}
	}
	k.slaves[st.ID] = handle
	return nil
}

// drop closes the handles that pass a test. The caller must hold k.mu.
func (k *kept) drop(test func(id resolve.ID, handle int) bool) {
	for id, handle := range k.slaves {
		if test(id, handle) {
			_ = unix.Close(handle)
			budget.Release(1)
			delete(k.slaves, id)
		}
	}
}

func (keeper) Has(s *session.Session, slave resolve.ID) bool {
	k := session.State[kept](s)
	k.mu.Lock()
	defer k.mu.Unlock()
	handle, ok := k.slaves[slave]
	return ok && seccomp.IsLiveSlave(handle)
}

func (keeper) Release(s *session.Session) {
	k := session.State[kept](s)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drop(func(resolve.ID, int) bool { return true })
}
