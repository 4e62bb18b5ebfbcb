package launcher

import (
	"cmp"
	"errors"
	"os/exec"
	"syscall"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/option"
)

// Errors to test for with errors.Is.
var (
	// ErrNotFound is a command that does not exist.
	ErrNotFound = errors.New("command not found")
	// ErrCannotRun is a command that exists and could not be started.
	ErrCannotRun = errors.New("command cannot be started")
	// ErrTimeout is a command that outlasted Cmd.Timeout.
	ErrTimeout = errors.New("command timed out")
)

// StartError says why nothing ran. With errors.Is it may match ErrNotFound and exec.ErrNotFound, or ErrCannotRun.
// It also matches the errno that caused it, so a granted path that is missing is fs.ErrNotExist.
type StartError struct {
	// Status is what contain exits with: 125, 126 or 127.
	Status int

	message string
	errno   syscall.Errno
}

func (c *Cmd) startError(err error) error {
	failure := job.Fail(err)
	message := failure.Message
	if !c.NamesFlags {
		message = cmp.Or(failure.WithFields, message)
	}
	return &StartError{Status: failure.Status, message: string(message), errno: failure.Errno}
}

// These are the options that only this package names.
var (
	optionProject = option.Name{Flag: "-P", Field: "the project bundle"}
	optionPTY     = option.Name{Flag: "--grant pty:on", Field: `"pty:on" to Grant`}
)

// wording returns a message in the caller's terms.
func (c *Cmd) wording(m option.Message) string {
	if c.NamesFlags {
		return m.WithFlags
	}
	return m.WithFields
}

// reword returns an error in the caller's terms.
func (c *Cmd) reword(err error) error {
	if err == nil || c.wording(option.Of(err)) == err.Error() {
		return err
	}
	return errors.New(c.wording(option.Of(err)))
}

func (e *StartError) Error() string { return e.message }

// Is supports errors.Is.
func (e *StartError) Is(target error) bool {
	switch target {
	case ErrNotFound, exec.ErrNotFound:
		return e.Status == job.StatusNotFound
	case ErrCannotRun:
		return e.Status == job.StatusCannotRun
	}
	return e.errno != 0 && errors.Is(e.errno, target)
}

// ExitError is a command that ran and did not succeed.
type ExitError struct {
	// Status is what contain exits with: the command's exit code, 128 plus the signal that killed the command,
	// or 124 for a timeout.
	Status int
	// Signal is what killed the command, or zero.
	Signal syscall.Signal
	*ExitDetail

	cause error // ErrTimeout, or the context's error
}

// ExitDetail is the rest of an ExitError. It is a separate type so that ExitError stays comparable.
type ExitDetail struct {
	*ProcessState
	// Stderr is the start and the end of the command's standard error, if Output collected it.
	Stderr []byte
}

func (e *ExitError) Error() string {
	switch {
	case e.cause != nil:
		return e.cause.Error()
	case e.ExitDetail != nil:
		return e.String()
	}
	return (&ProcessState{code: e.Status, signal: e.Signal}).String()
}

// Unwrap returns ErrTimeout or the context's error, if one ended the session.
func (e *ExitError) Unwrap() error { return e.cause }
