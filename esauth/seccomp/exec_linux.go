package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// hop is the one exec that env may make, having been started by a "#!" line.
type hop struct {
	argv   []string
	launch event.Launch
}

// maxHops bounds the hops of scripts whose env died before it made them.
const maxHops = 4096

func execute(p place, argvArg int) handler {
	return func(c *call) error {
		if err := c.resolve(p); err != nil {
			return err
		}
		e, file := &c.event, &c.object
		if !file.Exists() {
			return c.authorize(esauth.Execute, nil)
		}
		var err error
		if e.Argv, err = c.memory().Strings(c.Args[argvArg]); err != nil {
			return unreadable(err)
		}
		e.Image = exec.Predict(file, e.Argv, c.view().Find)
		defer e.Image.Close()
		e.Launch = c.sandbox.launchOf(c.tid(), e.Argv)

		narrowTo := c.narrowing()
		if !c.mustVerify() && narrowTo == nil {
			return c.authorize(esauth.Execute, func(c *call, _ event.Verdict) reply {
				c.sandbox.noteExec(c.tid(), e)
				return passOn
			})
		}
		return c.superviseExec(narrowTo)
	}
}

// launchOf says whether an exec is part of starting something already admitted.
func (b *Sandbox) launchOf(pid int, argv []string) event.Launch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.commandPID == 0 {
		b.commandPID = pid
		return event.Command
	}
	if h, ok := b.hops[pid]; ok && slices.Equal(h.argv, argv) {
		return h.launch
	}
	return event.Ordinary
}

// noteExec remembers the hop that a new image is entitled to, if any.
func (b *Sandbox) noteExec(pid int, e *event.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.hops, pid)
	if e.Image.Hop == nil || b.parent == nil && b.session.Programs.Full() {
		return
	}
	if len(b.hops) >= maxHops {
		clear(b.hops)
	}
	launch := event.Hop
	if e.Launch == event.Command || e.Launch == event.CommandHop {
		launch = event.CommandHop
	}
	b.hops[pid] = hop{e.Image.Hop, launch}
}

// mustVerify reports whether it would matter if the kernel started something
// other than what was checked. Landlock holds all that exec:full asks.
func (c *call) mustVerify() bool {
	s := c.sandbox.session
	if c.event.Launch == event.Command {
		s = s.Parent // the session's own policy waives it
	}
	for ; s != nil; s = s.Parent {
		if !s.Programs.Full() && !s.Advisory {
			return true
		}
	}
	return false
}

// narrowing returns the session that the new image moves to, if it does.
func (c *call) narrowing() *Sandbox {
	b := c.sandbox
	if b.children == nil {
		return nil
	}
	b.mu.Lock()
	command := b.commandPID
	b.mu.Unlock()
	if c.tid() == command || procfs.Status(c.tid()).Int("Tgid") == command {
		return nil
	}
	return b.children
}

// superviseExec lets an admitted exec go ahead under ptrace, and looks at the
// new image before its first instruction.
func (c *call) superviseExec(narrowTo *Sandbox) error {
	e := c.event
	var refusal *event.Event
	var victim *tracee
	_ = c.authorize(esauth.Execute, func(c *call, _ event.Verdict) reply {
		c.stepAside()
		r := reply{outcome: esauth.Allowed, sent: true}
		onTracerThread(func() {
			t, err := c.seize()
			if err == restartAlways || err == unix.ESRCH {
				r = failure(err)
				r.outcome = esauth.NoOutcome
				return
			}
			if err != nil {
				refusal = refused(e, "the exec cannot be verified while the process is being traced")
				r.outcome = esauth.NoOutcome
				return
			}
			if !c.source.listener.Continue(c.ID) || !t.awaitExec() {
				r.outcome = esauth.Passed // and the kernel refused it
				t.release()
				return
			}
			if refusal = c.inspectImage(t, narrowTo); refusal != nil {
				victim, r.outcome = t, esauth.NoOutcome
				t.kill()
				return
			}
			t.release()
		})
		return r
	})
	if refusal != nil {
		c.recordRefusal(refusal, victim)
	}
	return nil
}

func refused(e event.Event, reason string) *event.Event {
	e.Refusal = reason
	return &e
}

// inspectImage returns nil if the stopped process may run, and otherwise the
// exec that it really made.
func (c *call) inspectImage(t *tracee, narrowTo *Sandbox) *event.Event {
	e := &c.event
	if c.mustVerify() {
		st, argv, err := t.image()
		if err != nil {
			return refused(*e, "the new image cannot be read, so it cannot be verified")
		}
		if st.ID != e.Image.Program.Stat().ID || !slices.Equal(argv, e.Image.Argv) || !t.findsScript(e) {
			program := resolve.Known(procfs.Executable(t.pid), st)
			actual := event.Event{Call: e.Call, Object: program, Argv: argv, Image: &exec.Image{Program: program}}
			return refused(actual, "the program or its arguments changed after they were checked")
		}
	}
	home := c.sandbox
	if narrowTo != nil {
		if err := t.narrow(narrowTo); err != nil {
			return refused(*e, "the program cannot be narrowed: "+err.Error())
		}
		home = narrowTo
	}
	home.noteExec(t.pid, e)
	return nil
}

// recordRefusal reports an exec that policy admitted and that could not be held
// to it. Either the call still waits, or its new image has been killed.
func (c *call) recordRefusal(e *event.Event, victim *tracee) {
	var caller esauth.Caller = c
	if victim != nil {
		caller = victim
	}
	c.proceed = func(*call, event.Verdict) reply { return failure(unix.EACCES) }
	c.source.config.Authorizer.Authorize(c.sandbox.session, esauth.Execute, e, caller)
}
