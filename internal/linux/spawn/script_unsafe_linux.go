package spawn

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

// step is one system call. The assembly knows this layout through go_asm.h.
type step struct {
	number uintptr
	args   [6]uintptr
	result int64 // negative: an errno

	// Where to go on, by the result.
	ifPositive, ifZero, ifError *step

	what string // the step's purpose, if its failure ends the script
}

// run clones with flags and returns the child's pid or a negated errno. The
// child takes the steps from first, touching no stack.
//
//go:noescape
func run(flags uintptr, first *step) int64

// script is a sequence of steps, and the memory that they point into. It must
// stay reachable until its process has exec'd or exited.
type script struct {
	steps []*step
	keep  []any
}

// must adds a call whose failure ends the script.
func (s *script) must(what string, number uintptr, args ...uintptr) *step {
	next := &step{number: number, what: what}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	return next
}

// try adds a call whose failure is ignored.
func (s *script) try(number uintptr, args ...uintptr) *step { return s.must("", number, args...) }

// exit adds the step that every script and branch must end with, unless it loops.
func (s *script) exit(status uintptr) *step { return s.try(unix.SYS_EXIT_GROUP, status) }

// pointer keeps value alive, on the heap where it cannot move, and returns its address.
func pointer[T any](s *script, value *T) uintptr {
	s.keep = append(s.keep, value)
	return uintptr(unsafe.Pointer(value))
}

func (s *script) text(text string) uintptr { return pointer(s, &append([]byte(text), 0)[0]) }

func (s *script) texts(texts []string) uintptr {
	addresses := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.text(text)
	}
	return pointer(s, &addresses[0])
}

// start chains the steps that have no explicit successor and runs them in a
// new process. A step that must succeed goes to onFailure if it does not.
func (s *script) start(flags uintptr, onFailure *step) (pid int, err error) {
	for i, current := range s.steps[:len(s.steps)-1] {
		next, failed := s.steps[i+1], onFailure
		if current.what == "" {
			failed = next
		}
		current.ifPositive = cmp.Or(current.ifPositive, next)
		current.ifZero = cmp.Or(current.ifZero, next)
		current.ifError = cmp.Or(current.ifError, failed)
	}

	// The child inherits Go's signal handlers and has no runtime for them to use.
	var all, old unix.Sigset_t
	all.Val[0] = ^uint64(0)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return 0, err
	}
	result := run(flags|unix.CLONE_VM, s.steps[0])
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return int(result), nil
}

func (st *step) outcome() int64 { return atomic.LoadInt64(&st.result) }

// failure returns the error of the step that ended the script, if one did.
func (s *script) failure() error {
	for _, st := range s.steps {
		if result := st.outcome(); result < 0 && st.what != "" {
			return &StepError{Step: st.what, Errno: unix.Errno(-result)}
		}
	}
	return nil
}

// StepError is the step at which a new process gave up.
type StepError struct {
	Step  string
	Errno unix.Errno
}

func (e *StepError) Error() string { return "cannot " + e.Step + ": " + e.Errno.Error() }

func (e *StepError) Unwrap() error { return e.Errno }

// closeAllBut adds steps that leave the process a table of its own with one descriptor in it.
func (s *script) closeAllBut(fd int) {
	s.must("close descriptors", unix.SYS_CLOSE_RANGE, uintptr(fd+1), lastDescriptor, unix.CLOSE_RANGE_UNSHARE)
	s.must("close descriptors", unix.SYS_CLOSE_RANGE, 0, uintptr(fd-1), 0)
}

const (
	lastDescriptor = 1<<32 - 1
	atCwd          = unix.AT_FDCWD & lastDescriptor
)

// ChildInfo is the part of the kernel's siginfo that waitid fills in.
type ChildInfo struct {
	_, _   int32
	Code   int32
	_      int32
	PID    int32
	_      uint32
	Status int32
	_      [100]byte
}

// Values of ChildInfo.Code.
const (
	childExited  = 1
	ChildTrapped = 4
	childStopped = 5
)

func (c *ChildInfo) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(c)), unsafe.Sizeof(*c))
}

// Wait is waitid.
func Wait(idType, id, options int) (info ChildInfo, err error) {
	_, err = blocking.Call(func() (int, error) {
		return 0, unix.Waitid(idType, id, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil)
	})
	return info, err
}

// WaitForChildOrSignal reports a child's death or a tracee's stop. After a signal, the report is empty.
func WaitForChildOrSignal() (info ChildInfo, err error) {
	_, err = blocking.Call(func() (int, error) {
		if err := unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED, nil); err != unix.EINTR {
			return 0, err
		}
		return 0, nil
	})
	return info, err
}
