package trace

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Only a process itself can take on a Landlock layer. So a new image is made to,
// before its first instruction: a system call instruction is put where it would
// start, stepped over, and taken away again.

// narrow puts a tracee that is stopped at its exec in a child session.
func (t *tracee) narrow(to *session.Session, label uint64) error {
	// The first stop is the end of the exec itself, which sets registers.
	if err := t.toSyscallStop(); err != nil {
		return err
	}
	var saved registers
	if err := saved.load(t.pid); err != nil {
		return err
	}
	start, original := uintptr(saved.PC()), make([]byte, len(syscallInstruction))
	if _, err := unix.PtracePeekText(t.pid, start, original); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(t.pid, start, syscallInstruction); err != nil {
		return err
	}
	if err := t.takeLayer(saved, to); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(t.pid, start, original); err != nil {
		return err
	}
	return errors.Join(saved.store(t.pid), spawn.Relabel(t.pid, label))
}

func (t *tracee) takeLayer(at registers, to *session.Session) error {
	// The image asks for the ruleset, so that a failed exec is left with nothing
	// and no thread of the old one can swap it.
	withdraw := nest.OfferLayer(to, t.pid)
	defer withdraw()
	ruleset, err := t.inject(at, unix.SYS_PRCTL, nest.Option, nest.Layer)
	if err != nil {
		return err
	}
	if _, err := t.inject(at, unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0); err != nil {
		return err
	}
	_, err = t.inject(at, unix.SYS_CLOSE, ruleset, 0)
	return err
}

// inject makes one system call in the tracee, and returns its result.
func (t *tracee) inject(at registers, number, first, second uint64) (uint64, error) {
	for {
		regs := at
		regs.setCall(number, first, second)
		if err := regs.store(t.pid); err != nil {
			return 0, err
		}
		// One stop on the way in, and one on the way out.
		if err := errors.Join(t.toSyscallStop(), t.toSyscallStop(), regs.load(t.pid)); err != nil {
			return 0, err
		}
		switch value := int64(regs.result()); {
		case value >= 0:
			return uint64(value), nil
		case unix.Errno(-value) != trap.RestartCall:
			return 0, unix.Errno(-value)
		}
	}
}

// toSyscallStop runs the tracee to the next entry to or exit from a system call.
// Signals are held back on the way, and delivered when it is released.
func (t *tracee) toSyscallStop() error {
	for !t.gone {
		if err := ptrace(unix.PTRACE_SYSCALL, t.pid, 0); err != nil {
			return err
		}
		switch status := t.wait(); unix.Signal(status) {
		case unix.Signal(syscallStop):
			return nil
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL:
			return errors.New("it cannot be made to make a system call") // resuming would only fault again
		}
	}
	return unix.ESRCH
}
