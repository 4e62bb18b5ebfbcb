// Package waitid waits for children and tracees. Package unix has the call, but hides the fields of its result.
package waitid

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

// Info is the part of the kernel's siginfo that waitid fills in.
type Info struct {
	_, _   int32
	Code   int32
	_      int32
	PID    int32
	_      uint32
	Status int32
	_      [100]byte
}

// Values of Info.Code.
const (
	Exited  = 1
	Trapped = 4
	Stopped = 5
)

// Bytes returns the memory of the structure itself.
func (i *Info) Bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(i)), unsafe.Sizeof(*i)) }

// Wait is waitid, repeated after EINTR.
func Wait(idType, id, options int) (info Info, err error) {
	_, err = blocking.Call(func() (int, error) {
		return 0, unix.Waitid(idType, id, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil)
	})
	return info, err
}

// ChildOrSignal waits for a child's death or a tracee's stop. If a signal ends the wait, the result is empty.
func ChildOrSignal() (info Info, err error) {
	_, err = blocking.Call(func() (int, error) {
		err := unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED, nil)
		if err == unix.EINTR {
			return 0, nil
		}
		return 0, err
	})
	return info, err
}
