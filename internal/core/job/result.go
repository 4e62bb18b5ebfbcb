package job

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/lib/option"
)

// Exit statuses of contain itself.
const (
	StatusBlocked    = 123
	StatusTimeout    = 124
	StatusFailure    = 125
	StatusCannotRun  = 126
	StatusNotFound   = 127
	statusSignalBase = 128
)

// Failure is why a command did not start, in a form that can cross processes.
type Failure struct {
	Status  int
	Message Text
	Errno   syscall.Errno // the cause, if that was an errno
	// WithFields is the wording for a Go caller, if Message names a flag.
	WithFields Text `json:",omitempty"`
}

func (f *Failure) Error() string { return string(f.Message) }

// Fail wraps any error as a Failure.
func Fail(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok || err == nil {
		return failure
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	failure := &Failure{Status: StatusFailure, Message: Text(err.Error()), Errno: errno}
	if m := option.Of(err); m.WithFields != m.WithFlags {
		failure.WithFields = Text(m.WithFields)
	}
	return failure
}

func notFound(name string) *Failure {
	message := fmt.Sprintf("%q: command not found", name)
	return &Failure{Status: StatusNotFound, Message: Text(message), Errno: syscall.ENOENT}
}

// CannotRun explains an exec of the command that failed.
func CannotRun(name string, errno syscall.Errno) *Failure {
	cause := errno.Error()
	switch errno {
	case syscall.ENOENT:
		cause = "the program, its interpreter or its loader is missing or outside the grant"
	case syscall.ENOEXEC:
		cause = `it is neither a program for this machine nor a script with a "#!" line`
	}
	message := fmt.Sprintf("cannot start %q: %s", name, cause)
	return &Failure{Status: StatusCannotRun, Message: Text(message), Errno: errno}
}

// Result is how a command ended.
type Result struct {
	Code     int
	Signal   syscall.Signal // if a signal killed the command
	TimedOut bool
	Stopped  bool // at the launcher's request
	// Terminal says whether the command missed a terminal that it was not given.
	Terminal TerminalNeed
	// StartError is why the command never ran, or is empty.
	StartError Text          `json:",omitempty"`
	Usage      *esauth.Usage `json:",omitempty"`
	// Limit names the limit that the session reached, if any.
	Limit string `json:",omitempty"`
	// Rooms fill in the rest, for the end record. None of it ever crosses between processes.
	Overlay   *esauth.Overlay    `json:"-"`
	Changes   *esauth.Changes    `json:"-"`
	Unreached []esauth.Unreached `json:"-"`
}

// NotStarted returns the result of a command that an error kept from running.
func NotStarted(err error) *Result {
	failure := Fail(err)
	return &Result{Code: failure.Status, StartError: failure.Message}
}

// Ending returns the result as records have it.
func (r Result) Ending() esauth.Ending {
	e := esauth.Ending{TimedOut: r.TimedOut, StartError: string(r.StartError), Limit: r.Limit, Usage: r.Usage}
	if r.Signal != 0 {
		e.Signal = cmp.Or(unix.SignalName(r.Signal), "SIG"+strconv.Itoa(int(r.Signal)))
	} else if r.StartError == "" {
		e.ExitCode = &r.Code
	}
	return e
}

// TerminalNeed is how sure it is that a command wanted a terminal.
type TerminalNeed uint8

// The degrees of need.
const (
	NoNeed           TerminalNeed = iota
	AskedForTerminal              // the command tested its input, as many programs do and then cope
	TriedTerminal                 // the command tried to set a terminal's modes
)

// Status is the exit status that contain gives for the result.
func (r Result) Status() int {
	switch {
	case r.TimedOut:
		return StatusTimeout
	case r.Signal != 0:
		return statusSignalBase + int(r.Signal)
	}
	return r.Code
}

// Meter measures this process's descendants, from when it is made.
type Meter struct {
	began  time.Time
	before syscall.Rusage
}

// NewMeter leaves out what a shell had waited for before it became this process.
func NewMeter() Meter {
	m := Meter{began: time.Now()}
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &m.before)
	return m
}

// Read counts the descendants that have been reaped.
func (m Meter) Read() *esauth.Usage {
	var now syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &now)
	seconds := func(from, to syscall.Timeval) float64 { return time.Duration(to.Nano() - from.Nano()).Seconds() }
	return &esauth.Usage{
		WallSeconds: time.Since(m.began).Seconds(), PeakMemory: now.Maxrss * MaxrssUnit(),
		UserSeconds: seconds(m.before.Utime, now.Utime), SystemSeconds: seconds(m.before.Stime, now.Stime),
	}
}

// MaxrssUnit is the bytes in one unit of a Rusage's Maxrss.
func MaxrssUnit() int64 {
	if runtime.GOOS == "darwin" {
		return 1
	}
	return 1 << 10
}
