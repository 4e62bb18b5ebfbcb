package job

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"syscall"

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
	Errno   syscall.Errno // the cause, if it was one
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
	Signal   syscall.Signal // if one killed it
	TimedOut bool
	Stopped  bool // at the launcher's request
	// Terminal says whether it missed a terminal that it was not given.
	Terminal TerminalNeed
	// StartError is why it never ran, if it did not.
	StartError Text          `json:",omitempty"`
	Usage      *esauth.Usage `json:",omitempty"`
	// Limit is the one that the session reached, if any.
	Limit string `json:",omitempty"`
	// Rooms fill in Changes and Unreached, for the end record. Neither ever crosses between processes.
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
	NoNeed TerminalNeed = iota
	// AskedForTerminal: it tested its input, as many programs do and then cope.
	AskedForTerminal
	// TriedTerminal: it tried to set a terminal's modes.
	TriedTerminal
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
