package trace

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/linux/waitid"
	"github.com/contain/contain/session"
)

// Only a process itself can take on a Landlock layer. So a new image is made to,
// before its first instruction: a system call instruction is put where it would
// start, stepped over, and taken away again.

// narrow puts an image in a child session. It runs on the tracer's thread.
func (i *image) narrow(to *session.Session, label uint64, editEnv func([]string) []string) error {
	// The first stop is the end of the exec itself, which sets registers.
	if err := i.toSyscallStop(); err != nil {
		return err
	}
	var saved registers
	if err := saved.load(i.pid); err != nil {
		return err
	}
	start, original := uintptr(saved.PC()), make([]byte, len(syscallInstruction))
	if _, err := unix.PtracePeekText(i.pid, start, original); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(i.pid, start, syscallInstruction); err != nil {
		return err
	}
	if err := i.takeLayer(saved, to); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(i.pid, start, original); err != nil {
		return err
	}
	if editEnv != nil {
		if err := i.editEnvironment(&saved, editEnv); err != nil {
			return err
		}
	}
	return errors.Join(saved.store(i.pid), spawn.Relabel(i.pid, label))
}

func (i *image) takeLayer(at registers, to *session.Session) error {
	// The image asks for the ruleset, so that a failed exec is left with nothing
	// and no thread of the old one can swap it.
	withdraw := nest.OfferLayer(to, i.pid)
	defer withdraw()
	ruleset, err := i.inject(at, unix.SYS_PRCTL, nest.Option, nest.Layer)
	if err != nil {
		return err
	}
	if _, err := i.inject(at, unix.SYS_LANDLOCK_RESTRICT_SELF, landlock.Ours<<32|ruleset, 0); err != nil {
		return err
	}
	_, err = i.inject(at, unix.SYS_CLOSE, ruleset, 0)
	return err
}

// inject makes one system call in the image, and returns its result.
func (i *image) inject(at registers, number int, first, second uint64) (uint64, error) {
	for {
		regs := at
		regs.setCall(trap.Syscall{Number: number, Args: [6]uint64{first, second}})
		if err := regs.store(i.pid); err != nil {
			return 0, err
		}
		// One stop on the way in, and one on the way out.
		if err := errors.Join(i.toSyscallStop(), i.toSyscallStop(), regs.load(i.pid)); err != nil {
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

// toSyscallStop runs the image to the next entry to or exit from a system call.
// Signals are held back on the way, and delivered when it is released.
func (i *image) toSyscallStop() error {
	for !i.gone {
		if err := ptrace(unix.PTRACE_SYSCALL, i.pid, 0); err != nil {
			return err
		}
		switch status := i.wait(); unix.Signal(status) {
		case unix.Signal(syscallStop):
			return nil
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL:
			return errors.New("it cannot be made to make a system call") // resuming would only fault again
		}
	}
	return unix.ESRCH
}

// A stop has a signal for its status, or one of these or an event above them.
const (
	maxSignal   = 64
	syscallStop = int32(unix.SIGTRAP | 0x80)
)

// wait returns the status of the next stop, or zero if the image is gone.
func (i *image) wait() int32 {
	info, err := waitid.Wait(unix.P_PID, i.pid, unix.WEXITED|unix.WALL)
	if err != nil || info.Code != waitid.Trapped {
		i.gone = true
		return 0
	}
	if info.Status <= maxSignal {
		i.signals = append(i.signals, unix.Signal(info.Status))
	}
	return info.Status
}
