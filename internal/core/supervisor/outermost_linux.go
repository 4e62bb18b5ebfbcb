package supervisor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

func openHost(req *job.Request, client Client) (host, error) {
	connection, isNested, err := seccomp.Dial()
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
	tree     *tree
	root     *member
	guardian *spawn.Guardian
	process  *spawn.Process
	umask    int
}

func openOutermost(req *job.Request, client Client) (host, error) {
	machine := Probe()
	j, err := job.Prepare(req, job.Setting{Host: machine, Find: resolve.Find})
	if err != nil {
		return nil, err
	}
	t := &tree{host: machine, authorizer: esauth.NewAuthorizer(string(req.Home)), members: map[*seccomp.Sandbox]*member{}}
	policy := j.Session.Policy
	t.skipsOpens = j.Plan.Mode == plan.Fast && !needsResolver(j.Session)
	t.source = seccomp.New(seccomp.Config{
		Authorizer:    t.authorizer,
		ABI:           machine.Landlock,
		SkipStat:      j.Plan.Mode == plan.Fast,
		SkipOpens:     t.skipsOpens,
		Nest:          t.accept,
		WatchTerminal: !policy.PTY() && slices.ContainsFunc(client.Streams[:], term.IsTerminal),
	})
	for _, warning := range j.Warnings {
		client.Warn(warning)
	}
	root, err := t.add(j, nil, client.Record)
	if err != nil {
		return nil, err
	}
	return &outermost{tree: t, root: root, umask: -1}, nil
}

func needsResolver(s *session.Session) bool {
	return s != nil && (s.Policy.NeedsResolver() || needsResolver(s.Children))
}

func (h *outermost) grantsPTY() bool {
	return h.root.job.Session.Policy.PTY() || h.root.job.Session.Advisory
}

func (h *outermost) start(relay *terminal.Relay) (_ process, err error) {
	j, sandbox := h.root.job, h.root.sandbox
	if err := spawn.AdoptOrphans(); err != nil {
		return nil, err
	}
	if h.guardian, err = startGuardian(sandbox.Label(), j.TempDir, sandbox.SharedMemoryPath()); err != nil {
		return nil, err
	}
	sandbox.AdoptStreams(relay.Streams[:], relay.Controlling)

	c := newCommand(j.Request, j.Program, j.Env, relay)
	h.confine(c)
	if h.process, err = startCommand(c); err != nil {
		return nil, err
	}
	time.AfterFunc(reapingDelay, spawn.ReapOrphans)
	return h.process, nil
}

func (h *outermost) confine(c *spawn.Command) {
	s := h.root.job.Session
	c.Ruleset, c.Label = h.root.sandbox.Ruleset(), h.root.sandbox.Label()
	if h.root.job.Plan.Mode == plan.KernelOnly {
		if !s.Programs.Full() {
			c.Cookie = rand.Uint64() | 1
		}
		c.Filter = seccomp.KernelOnly{ABI: h.tree.host.Landlock, Cookie: c.Cookie, Connect: s.Policy.OpenNetwork(), Listen: s.Policy.Listens()}.Filter()
		return
	}
	c.Filter = h.tree.source.Filter()
	c.Listen = func(listener int) {
		// The command has its umask by now. Files made for it must get that one alone.
		h.umask = unix.Umask(0)
		h.tree.source.Serve(listener)
	}
}

func (h *outermost) terminate() { h.root.terminate() }

func (h *outermost) finish(result *job.Result) {
	if h.process != nil {
		h.process.Close()
	}
	// Whatever is left of the tree now hangs from this process.
	if h.guardian != nil && spawn.ReapDead() {
		spawn.KillLabelled(seccomp.SameTree(h.root.sandbox.Label()))
		spawn.ReapDead()
	}
	h.root.sandbox.Settle()
	result.Terminal = h.tree.source.TerminalNeed()
	h.tree.end(h.root, result.Status())
	if h.guardian != nil {
		h.guardian.Dismiss()
	}
	if h.umask >= 0 {
		unix.Umask(h.umask)
	}
}
