package supervisor

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/script"
	"github.com/contain/contain/internal/linux/spawn"
)

// newCommand returns the parts of a launch that every host has.
func newCommand(req *job.Request, program string, env []string, relay *terminal.Relay) *spawn.Command {
	c := &spawn.Command{Path: program, Argv: req.Argv, Env: env, Extra: req.Descriptors}
	c.Streams, c.Terminal = relay.Streams, relay.Controlling
	if req.Chdir {
		c.Dir = string(req.Dir)
	}
	return c
}

// startCommand starts a command, and puts a failure in the user's terms.
func startCommand(c *spawn.Command) (*spawn.Process, error) {
	p, err := spawn.Start(c)
	step, ok := errors.AsType[*script.StepError](err)
	switch {
	case !ok:
		return p, err
	case step.Step == spawn.StepExec:
		return nil, job.CannotRun(c.Argv[0], step.Errno)
	case step.Step == spawn.StepChdir:
		return nil, fmt.Errorf("cannot enter %q: %w", c.Dir, step.Errno)
	case step.Step == spawn.StepLandlock && step.Errno == syscall.E2BIG:
		return nil, errors.New("sandboxes are nested too deep: Landlock allows 16 layers")
	case step.Step == spawn.StepFilter && step.Errno == syscall.EBUSY:
		return nil, option.Errorf("the authorizer cannot run: another seccomp listener is installed, "+
			"as in WSL2's mirrored network mode; %s runs without it, and enforces less", option.KernelOnly)
	}
	return nil, err
}

// startGuardian starts the process that cleans up if this process is killed.
func startGuardian(label uint64, dirs ...string) (*spawn.Guardian, error) {
	argv := append([]string{"contain (guardian)", strconv.FormatUint(label, 10)}, dirs...)
	g, err := spawn.StartGuardian(argv, []string{wire.RoleVariable + "=" + wire.GuardianRole})
	if err != nil {
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	return g, nil
}

// Guard is what a guardian does once its supervisor has died.
func Guard(args []string) {
	if len(args) == 0 {
		return
	}
	if label, err := strconv.ParseUint(args[0], 10, 64); err == nil && spawn.IsLabel(label) {
		spawn.KillLabelled(spawn.LabelsOf(label).Has)
	}
	scratch.RemoveAll(args[1:])
}
