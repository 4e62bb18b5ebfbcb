// Package script runs a list of system calls in a new process.
//
// The new process shares this process's memory, so it can run no Go code. Its calls are written down
// beforehand, and a few lines of assembly step through the list.
package script

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/waitid"
)

// Step is one system call. The assembly knows this layout through go_asm.h.
type Step struct {
	number uintptr
	args   [6]uintptr
	result int64 // negative: an errno

	// The next step, for each kind of result. Start fills in the fields that are left nil.
	IfPositive, IfZero, IfError *Step

	what string // the step's purpose, if its failure ends the script
}

// run clones with flags and returns the child's pid or a negated errno. The
// child takes the steps from first, touching no stack.
//
//go:noescape
func run(flags uintptr, first *Step) int64

// Script is a sequence of steps, and the memory that they point into. It must
// stay reachable until its process has exec'd or exited.
type Script struct {
	steps []*Step
	keep  []any
}

// Must adds a call whose failure ends the script.
func (s *Script) Must(what string, number uintptr, args ...uintptr) *Step {
	next := &Step{number: number, what: what}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	return next
}

// Try adds a call whose failure is ignored.
func (s *Script) Try(number uintptr, args ...uintptr) *Step { return s.Must("", number, args...) }

// Exit adds the step that every script and branch must end with, unless it loops.
func (s *Script) Exit(status uintptr) *Step { return s.Try(unix.SYS_EXIT_GROUP, status) }

// Pointer keeps value alive, on the heap where it cannot move, and returns its address.
func Pointer[T any](s *Script, value *T) uintptr {
	s.keep = append(s.keep, value)
	return uintptr(unsafe.Pointer(value))
}

// Text returns the address of a C string.
func (s *Script) Text(text string) uintptr { return Pointer(s, &append([]byte(text), 0)[0]) }

// Texts returns the address of a null-terminated array of C strings.
func (s *Script) Texts(texts []string) uintptr {
	addresses := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.Text(text)
	}
	return Pointer(s, &addresses[0])
}

// Start chains the steps that have no explicit successor and runs them in a
// new process. A step that must succeed goes to onFailure if it does not.
func (s *Script) Start(flags uintptr, onFailure *Step) (pid int, err error) {
	for i, current := range s.steps[:len(s.steps)-1] {
		next, failed := s.steps[i+1], onFailure
		if current.what == "" {
			failed = next
		}
		current.IfPositive = cmp.Or(current.IfPositive, next)
		current.IfZero = cmp.Or(current.IfZero, next)
		current.IfError = cmp.Or(current.IfError, failed)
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

// ResultAddress returns where the step's result will be stored, for a later step to read.
func (st *Step) ResultAddress() uintptr { return uintptr(unsafe.Pointer(&st.result)) }

// Outcome returns the step's result, which is zero until the step has run.
func (st *Step) Outcome() int64 { return atomic.LoadInt64(&st.result) }

// Failure returns the error of the step that ended the script, if one did.
func (s *Script) Failure() error {
	for _, st := range s.steps {
		if result := st.Outcome(); result < 0 && st.what != "" {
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

// CloseAllBut adds steps that leave the process a table of its own with one descriptor in it.
func (s *Script) CloseAllBut(fd int) {
	s.Must("close descriptors", unix.SYS_CLOSE_RANGE, uintptr(fd+1), LastDescriptor, unix.CLOSE_RANGE_UNSHARE)
	s.Must("close descriptors", unix.SYS_CLOSE_RANGE, 0, uintptr(fd-1), 0)
}

// Arguments that the kernel reads as 32 bits: the highest descriptor number, and AT_FDCWD.
const (
	LastDescriptor = 1<<32 - 1
	AtCwd          = unix.AT_FDCWD & LastDescriptor
)

// Descriptor returns the descriptor that a step opened, or -1.
func (st *Step) Descriptor() int {
	if fd := int(st.Outcome()); fd > 0 {
		return fd
	}
	return -1
}

// RunToEnd runs a script in a process that shares this process's descriptors, and waits for it.
func (s *Script) RunToEnd(flags uintptr) error {
	// With no exit signal, the process is hidden from the reaper.
	pid, err := s.Start(flags|unix.CLONE_FILES, s.Exit(0))
	if err != nil {
		return err
	}
	info, err := waitid.Wait(unix.P_PID, pid, unix.WEXITED|unix.WALL)
	if err == nil && info.Code != waitid.Exited {
		err = unix.EINTR
	}
	return cmp.Or(s.Failure(), err)
}
