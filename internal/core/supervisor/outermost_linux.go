package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/internal/room/loopback"
	"github.com/contain/contain/internal/room/relay"
)

func openHost(req *job.Request, client Client) (host, error) {
	connection, isNested, err := nest.Dial()
	switch {
	case errors.Is(err, unix.EPERM):
		return nil, errors.New("the enclosing session runs with --kernel-only, so it has no supervisor to make a child session")
	case err != nil:
		return nil, fmt.Errorf("the enclosing session cannot take another child session; run fewer at once: %w", err)
	case isNested:
		return openNested(connection, req, client)
	}
	return openOutermost(req, client)
}

// reapingDelay spares a short command the thread that waits for orphans. Any that
// it leaves are reaped when it ends.
const reapingDelay = 10 * time.Millisecond

// outermost is the supervisor of a whole tree of sessions.
type outermost struct {
	*service
	root     *member
	guardian *spawn.Guardian
	process  *spawn.Process
	umask    int
	meter    job.Meter
	changes  changes
	journal  *journal.Session
	relay    *relay.Client
	warn     func(string)

	hasStarted bool
	awaitSweep func()
}

func openOutermost(req *job.Request, client Client) (host, error) {
	machine := Probe()
	machine.OnTerminal = slices.ContainsFunc(client.Streams[:], term.IsTerminal)
	machine.View.InheritsDir = req.Mode == plan.Fast && slices.ContainsFunc(append(client.Streams[:], req.Descriptors...), isDirectory)
	var group *limits.Group
	if hasLimits := req.Limits != (policy.Limits{}) && req.Limits.Check() == nil; hasLimits && req.DryRun {
		machine.Cgroup = limits.Foresee(req.Limits)
	} else if hasLimits {
		group, machine.Cgroup = limits.Claim(req.Limits)
	}
	h, labels := &outermost{service: &service{cautioner: client.Cautioner}, umask: -1, warn: client.Warn, awaitSweep: func() {}}, spawn.NewLabels()
	setting := job.Setting{Host: machine, Find: resolve.Find}
	setting.Guard = func(id string, tempDirs []string) (err error) {
		h.guardian, err = startGuardian(uint64(labels), append([]string{sharedMemoryOf(id), machine.Cgroup.Dir}, tempDirs...)...)
		return err
	}
	setting.Mount = func(j *job.Job) (err error) {
		h.view, err = buildView(j)
		return err
	}
	j, err := job.Prepare(req, setting)
	if err == nil {
		h.authorizer = esauth.NewAuthorizer(string(req.Home))
		if h.relay, err = relay.Attach(j, h.authorizer); err != nil {
			j.Close()
		}
	}
	if err == nil {
		h.listenToUser(j, client)
		config := seccomp.Config{
			Authorizer: h.authorizer, Plan: j.Plan, Labels: labels,
			Nest: h.accept, Relay: h.relay, View: h.view, OnExec: h.keeper.NoteExec,
		}
		if j.Plan.Traps.Datagrams {
			config.Loopback = loopback.Room{}
		}
		h.source = seccomp.New(config)
		h.keeper.Group, h.keeper.SessionOf = group, h.source.SessionOf
		for _, warning := range j.Warnings {
			client.Warn(warning)
		}
		h.root, err = h.add(j, client.Record)
	}
	if err == nil {
		if h.journal, err = journal.Attach(j, h.authorizer, client.Streams[:]); err != nil {
			h.end(h.root, job.NotStarted(err))
		}
	}
	if err != nil {
		h.relay.Close()
		h.view.Close()
		h.guardian.Dismiss()
		group.Remove()
		return nil, err
	}
	return h, nil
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
	h.source.Confine(c)
	if h.view != nil {
		if c.RootDir, err = h.view.Open(resolve.Canonical(string(j.Request.Dir))); err != nil {
			return nil, fmt.Errorf("cannot enter %q in the mount view: %w", j.Request.Dir, err)
		}
		defer unix.Close(c.RootDir)
		c.Root = h.view.Root
	}
	c.Cgroup, c.Processors, h.meter = h.keeper.Group.Entrance(), h.root.processors, job.NewMeter()
	if j.Plan.Traps.Any {
		c.Listen = func(listener int) {
			// The command has its umask by now. Files made for it must get that one alone.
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
	h.changes.end()
	if h.process != nil {
		h.process.Close()
	}
	// Whatever is left of the tree now hangs from this process.
	if h.hasStarted && spawn.ReapDead() {
		h.killSurvivors(h.root, spawn.LabelsOf(h.root.sandbox.Label()).Has)
		spawn.ReapDead()
	}
	if h.process != nil {
		result.Usage = h.meter.Read()
	}
	h.root.sandbox.Settle()
	h.relay.Close()
	h.source.SettleDrafts()
	h.journal.End(h.warn)
	for _, shortage := range descriptors.Shortages() {
		h.warn(shortage)
	}
	result.Terminal = h.source.TerminalNeed()
	h.view.Close()
	h.end(h.root, result)
	h.guardian.Dismiss()
	h.keeper.Group.Remove()
	h.awaitSweep()
	if h.umask >= 0 {
		unix.Umask(h.umask)
	}
}
