package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/script"
	"github.com/contain/contain/internal/linux/spawn"
)

func openHost(req *job.Request, client Client) (host, error) {
	connection, isNested, err := nest.Dial()
	switch {
	case errors.Is(err, unix.EPERM):
		return nil, option.Errorf("the enclosing session runs with %s, "+
			"so it has no supervisor to make a child session", option.KernelOnly)
	case err != nil:
		return nil, fmt.Errorf("the enclosing session cannot take another child session; run fewer at once: %w", err)
	case isNested:
		return openNested(connection, req, client)
	}
	return openOutermost(req, client)
}

// reapingDelay spares a short command the thread that waits for orphans. Finish reaps that command's orphans.
const reapingDelay = 10 * time.Millisecond

// outermost is the supervisor of a whole tree of sessions.
type outermost struct {
	*service
	root    *member
	process *spawn.Process
	umask   int // this process's, or -1 if it has not been changed
	meter   job.Meter

	hasStarted bool
	awaitSweep func()
}

func openOutermost(req *job.Request, client Client) (host, error) {
	v := &service{authorizer: esauth.NewAuthorizer(string(req.Home)), rooms: req.Rooms}
	v.authorizer.IsProbe = client.IsProbe
	labels := spawn.NewLabels()
	site := job.Site{Host: Probe(), Find: resolve.Find, Authorizer: v.authorizer}
	site.Streams, site.Warn, site.Ask = client.Streams[:], client.Warn, client.Ask
	site.Host.OnTerminal = slices.ContainsFunc(client.Streams[:], term.IsTerminal)
	site.StartGuardian = func(id string, dirs []string) (dismiss func(), err error) {
		name := []string{"contain (guardian)", strconv.FormatUint(uint64(labels), 10)}
		argv := append(slices.Concat(name, dirs), seccomp.SharedMemoryOf(id))
		guardian, err := spawn.StartGuardian(argv, []string{wire.RoleVariable + "=" + wire.GuardianRole})
		if err != nil {
			return nil, fmt.Errorf("cannot start a process: %w", err)
		}
		return guardian.Dismiss, nil
	}
	j, err := job.Prepare(req, site)
	if err != nil {
		return nil, err
	}
	v.source = seccomp.New(seccomp.Config{
		Authorizer: v.authorizer, Plan: j.Plan, Labels: labels, Nest: v.accept, Hooks: *seccomp.HooksOf(j.Session),
	})
	for _, warning := range j.Warnings {
		client.Warn(warning)
	}
	root, err := v.add(j, client.Record)
	if err != nil {
		return nil, err
	}
	return &outermost{service: v, root: root, umask: -1, awaitSweep: func() {}}, nil
}

func (h *outermost) Preview() job.Preview { return h.root.job.Preview() }

func (h *outermost) Change(c job.Change) (esauth.Change, error) { return h.root.job.Widen(c) }

func (h *outermost) whileIdle(stop func()) {
	if mounts := seccomp.HooksOf(h.root.job.Session).Mounts; mounts != nil {
		mounts.WhileIdle(stop)
	} else {
		stop()
	}
}

func (h *outermost) Plan() *plan.Plan { return h.root.job.Plan }

func (h *outermost) start(streams *terminal.Relay) (_ process, err error) {
	j, sandbox := h.root.job, h.root.sandbox
	if err := spawn.AdoptOrphans(); err != nil {
		return nil, err
	}
	h.hasStarted = true
	reserveThreads()
	sandbox.AdoptStreams(append(streams.Streams[:], j.Request.Descriptors...), streams.Controlling)

	c := newCommand(j.Request, j.Program, j.Env, streams)
	if err := h.source.Confine(c); err != nil {
		return nil, err
	}
	if err := h.root.adjust(c); err != nil {
		return nil, err
	}
	h.meter = job.NewMeter()
	if j.Plan.Traps.Any {
		c.Listen = func(listener int) {
			// The command has its umask by now. No other umask may apply to the files that are made for it.
			h.umask = unix.Umask(0)
			h.source.Serve(listener)
		}
	}
	if h.process, err = startCommand(c); err != nil {
		return nil, err
	}
	h.awaitSweep = scratch.Sweep(resolve.SharedMemory, resolve.Dir(cmp.Or(j.TempDir, sandbox.SharedMemoryPath())))
	time.AfterFunc(reapingDelay, h.source.ReapOrphans)
	return h.process, nil
}

func (h *outermost) Terminate() { h.root.terminate() }

func (h *outermost) Finish(result *job.Result) {
	if h.process != nil {
		h.process.Close()
	}
	// Whatever is left of the tree now descends from this process.
	if h.hasStarted && spawn.ReapDead() {
		h.killSurvivors(h.root, spawn.LabelsOf(h.root.sandbox.Label()).Has)
		spawn.ReapDead()
	}
	if h.process != nil {
		result.Usage = h.meter.Read()
	}
	h.root.sandbox.Settle()
	h.source.Server().TryDeferred()
	h.root.job.Stop()
	for _, shortage := range descriptors.Shortages() {
		h.root.job.Warn(option.Sprintf("%s", shortage))
	}
	result.Terminal = h.source.TerminalNeed()
	h.end(h.root, result)
	h.awaitSweep()
	if h.umask >= 0 {
		unix.Umask(h.umask)
	}
}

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
	case step.Step == spawn.StepLandlock && step.Errno == unix.E2BIG:
		return nil, errors.New("sandboxes are nested too deep: Landlock allows 16 layers")
	case step.Step == spawn.StepFilter && step.Errno == unix.EBUSY:
		return nil, option.Errorf("the authorizer cannot run: another seccomp listener is installed, "+
			"as in WSL2's mirrored network mode; %s runs without it, and enforces less", option.KernelOnly)
	}
	return nil, err
}

// ServeAsGuardian runs once the supervisor has died. The arguments are a label, and directories to remove.
func ServeAsGuardian(args []string) {
	if len(args) == 0 {
		return
	}
	if label, err := strconv.ParseUint(args[0], 10, 64); err == nil && spawn.IsLabel(label) {
		spawn.KillLabelled(spawn.LabelsOf(label).Has)
	}
	scratch.RemoveAll(args[1:])
}
