package filter

import (
	"errors"
	"math"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

// Notification is the kernel's struct seccomp_notif: a call that waits for an answer.
type Notification struct {
	ID     uint64
	TID    uint32
	_      uint32
	Number int32
	_      uint32
	// Resume is the address of the instruction that follows the call.
	Resume uint64
	Args   [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

type addition struct {
	id                                uint64
	flags, source, target, targetFlag uint32
}

// Listener is the descriptor on which a filter's notifications arrive.
type Listener int

func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, unix.Errno) {
	for {
		r, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
		if errno != unix.EINTR {
			return int(r), errno
		}
	}
}

// WakeInPlace has the caller and the supervisor take turns on one processor,
// which cuts a round trip to a fifth. Kernels before 6.6 refuse, and are just slower.
func (l Listener) WakeInPlace() {
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
}

// Receive waits for the next call. It reports false once no process is left under the filter.
func (l Listener) Receive(n *Notification) bool {
	for {
		*n = Notification{}
		_, err := blocking.Call(func() (int, error) {
			// Not by l.ioctl, which would go back in after a signal with no timer pending.
			const receive = unix.SECCOMP_IOCTL_NOTIF_RECV
			_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), receive, uintptr(unsafe.Pointer(n)))
			if errno != 0 {
				return 0, errno
			}
			return 0, nil
		})
		if err == nil {
			return true
		}
		// ENOENT is routine: the caller was interrupted before its call was received.
		if !errors.Is(err, unix.ENOENT) || blocking.Ready(int(l), unix.POLLIN, 0)&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return false
		}
	}
}

func (l Listener) HasBacklog() bool { return blocking.Ready(int(l), unix.POLLIN, 0)&unix.POLLIN != 0 }

// Waiting reports whether the call still waits. If so, its thread id has not
// been reused, and what was read by that id was read from the caller.
func (l Listener) Waiting(id uint64) bool {
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return errno == 0
}

// inert is a descriptor that would give a caller nothing.
var inert = sync.OnceValues(func() (int, error) { return unix.Eventfd(0, unix.EFD_CLOEXEC) })

// Hold is Waiting, after which no signal but a fatal one can end the wait. Before
// Linux 6.17 that is only so once the caller has woken since its call was received.
// So Hold wakes it with an ADDFD that must fail, because its target number is invalid.
func (l Listener) Hold(id uint64) bool {
	fd, err := inert()
	if err != nil {
		return l.Waiting(id)
	}
	add := addition{id: id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(fd), target: math.MaxInt32}
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
	return errno == unix.EBADF || l.Waiting(id)
}

// Return ends the call with a value or an error, and reports whether the kernel accepted the answer.
func (l Listener) Return(id uint64, value int64, errno unix.Errno) bool {
	return l.send(&response{id: id, value: value, errno: -int32(errno)})
}

// Continue lets the kernel run the call. The kernel reads the arguments afresh (a TOCTOU race), so
// Continue is safe only where something else, such as Landlock, enforces the decision.
func (l Listener) Continue(id uint64) bool {
	return l.send(&response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

func (l Listener) send(r *response) bool {
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(r))
	return errno == 0
}

// Install gives the caller a copy of fd, and returns its number there.
func (l Listener) Install(id uint64, fd int, closeOnExec bool) (int, error) {
	return l.add(addition{id: id, source: uint32(fd)}, closeOnExec)
}

// InstallAs is Install under a number, in place of any descriptor that has that number.
func (l Listener) InstallAs(id uint64, fd, number int, closeOnExec bool) (int, error) {
	add := addition{id: id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(fd), target: uint32(number)}
	return l.add(add, closeOnExec)
}

func (l Listener) add(add addition, closeOnExec bool) (int, error) {
	if closeOnExec {
		add.targetFlag = unix.O_CLOEXEC
	}
	number, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
	if errno != 0 {
		return -1, errno
	}
	return number, nil
}
