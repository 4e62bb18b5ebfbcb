package children

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/linux/waitid"
	"github.com/contain/contain/session"
)

func (r *room) Attach(s *session.Session) error {
	if !s.IsChildren() {
		hooks := seccomp.HooksOf(s)
		hooks.Narrower, hooks.Calls = r, append(hooks.Calls, r.addCalls)
	}
	return nil
}

// Step implements seccomp.Narrower.
func (r *room) Step(to *session.Session, label uint64) trace.Step {
	editEnv := r.editEnv
	if len(r.ChildrenEnv) == 0 {
		editEnv = nil
	}
	return func(i *trace.Image) error {
		if err := narrow(i, to, label, editEnv); err != nil {
			return fmt.Errorf("the program cannot be narrowed: %w", err)
		}
		return nil
	}
}

func narrow(i *trace.Image, to *session.Session, label uint64, editEnv func([]string) []string) error {
	// The first stop is the end of the exec itself, which sets registers.
	if err := runToSyscallStop(i); err != nil {
		return err
	}
	var saved trace.Registers
	if err := saved.Load(i.PID); err != nil {
		return err
	}
	start, original := uintptr(saved.PC()), make([]byte, len(trace.SyscallInstruction))
	if _, err := unix.PtracePeekText(i.PID, start, original); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(i.PID, start, trace.SyscallInstruction); err != nil {
		return err
	}
	if err := takeLayer(i, saved, to); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(i.PID, start, original); err != nil {
		return err
	}
	if editEnv != nil {
		stack, err := editEnvironment(filter.Memory(i.PID), saved.Stack(), editEnv)
		if err != nil {
			return err
		}
		saved.SetStack(stack)
	}
	if err := saved.Store(i.PID); err != nil {
		return err
	}
	return spawn.Relabel(i.PID, label)
}

// offers has the pids that may ask for a session's Landlock layer.
type offers struct{ sync.Map }

// GiveLayer answers a prctl with nest.Layer. Only an image that is being narrowed gets the layer.
func (*room) GiveLayer(c *trap.Call) error {
	children := c.Session.Children
	if children == nil {
		return unix.EPERM
	}
	if _, isOffered := session.State[offers](children).Load(c.Thread()); !isOffered {
		return unix.EPERM
	}
	return landlock.Lend(children, func(ruleset int) error {
		return c.Reply(trap.Result(c.Listener.Install(c.ID, ruleset, true)))
	})
}

// takeLayer has the image itself ask for the ruleset. So a failed exec is left with no descriptor, and no thread of
// the old image can swap the descriptor.
func takeLayer(i *trace.Image, at trace.Registers, to *session.Session) error {
	offered := session.State[offers](to)
	offered.Store(i.PID, true)
	defer offered.Delete(i.PID)
	ruleset, err := inject(i, at, unix.SYS_PRCTL, nest.Option, nest.Layer)
	if err != nil {
		return err
	}
	if _, err := inject(i, at, unix.SYS_LANDLOCK_RESTRICT_SELF, landlock.Ours<<32|ruleset, 0); err != nil {
		return err
	}
	_, err = inject(i, at, unix.SYS_CLOSE, ruleset, 0)
	return err
}

// inject makes one system call in the image, and returns its result.
func inject(i *trace.Image, at trace.Registers, number int, first, second uint64) (uint64, error) {
	for {
		regs := at
		regs.SetCall(trap.Syscall{Number: number, Args: [6]uint64{first, second}})
		if err := regs.Store(i.PID); err != nil {
			return 0, err
		}
		for range 2 { // the call's entry, and its exit
			if err := runToSyscallStop(i); err != nil {
				return 0, err
			}
		}
		if err := regs.Load(i.PID); err != nil {
			return 0, err
		}
		switch value := int64(regs.Result()); {
		case value >= 0:
			return uint64(value), nil
		case unix.Errno(-value) != trap.RestartCall:
			return 0, unix.Errno(-value)
		}
	}
}

// runToSyscallStop runs the image to the next entry to or exit from a system call, and defers any signal.
func runToSyscallStop(i *trace.Image) error {
	const maxSignal = 64 // a higher status is a system call stop or a ptrace event
	for {
		if err := unix.PtraceSyscall(i.PID, 0); err != nil {
			return err
		}
		info, err := waitid.Wait(unix.P_PID, i.PID, unix.WEXITED|unix.WALL)
		if err != nil || info.Code != waitid.Trapped {
			i.IsGone = true
			return unix.ESRCH
		}
		status := unix.Signal(info.Status)
		if status <= maxSignal {
			i.Deferred = append(i.Deferred, status)
		}
		switch status {
		case trace.SyscallStop:
			return nil
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL:
			return errors.New("it cannot be made to make a system call") // resuming would only fault again
		}
	}
}
