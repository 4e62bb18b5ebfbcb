package seccomp

import (
	"cmp"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

func execute(p place) handler {
	return func(c *call) error {
		name, err := c.name(p)
		if err != nil {
			return err
		}
		if err := c.BuildExec(c, name); err != nil {
			return err
		} else if !c.Object.Exists() {
			return c.run(p.path, nil)
		}
		c.OwnRules.NoteExec(c.Thread())
		argv, err := c.Memory().Strings(c.Args[p.path+1])
		if err != nil {
			return trap.Unreadable(err)
		}
		e := &c.Event
		c.Predict(argv, c.View().Find)
		defer e.Image.Close()
		e.Launch = c.sandbox.launchOf(c.Thread(), argv)
		x := trace.Exec{Call: c.Call, Tracer: c.source.tracer, Verify: c.mustVerify()}
		narrowTo := c.narrowing()
		if narrowTo != nil {
			x.Prepare = HooksOf(c.Session).Narrower.Step(narrowTo, c.Labels.Of(narrowTo))
		}
		switch c.Decide(c.means()) {
		case operation.Never:
			return c.refuseForObstacle()
		case operation.Repeat:
			x.Respell, x.Allow = c.respellExec(p.path), c.mayLoad
		}
		x.Started = func(pid int) {
			SandboxOf(cmp.Or(narrowTo, c.Session)).noteExec(pid, e)
			if c.source.onExec != nil {
				c.source.onExec(pid)
			}
		}
		if x.Verify || x.Prepare != nil || x.Respell != nil {
			return x.Run()
		}
		return c.Authorize(esauth.Execute, func() trap.Reply {
			x.Started(c.Thread())
			return trap.PassOn
		})
	}
}

// launchOf says whether an exec is part of starting something already admitted.
func (b *Sandbox) launchOf(pid int, argv []string) event.Launch {
	if b.commandPID.CompareAndSwap(0, int64(pid)) {
		return event.Command
	}
	next, _ := b.hops.Get(pid)
	return next.LaunchOf(argv)
}

// Command returns the pid of the session's first process.
func (b *Sandbox) Command() int { return int(b.commandPID.Load()) }

// noteExec remembers the exec that a new image may make with no facet, if the image is the env of a "#!" line.
func (b *Sandbox) noteExec(pid int, e *event.Event) {
	mayRunAnything := b.session.Parent == nil && b.session.Programs.Full()
	if e.Image.Hop == nil || mayRunAnything {
		b.hops.Delete(pid)
	} else {
		b.hops.Set(pid, e.NextExec())
	}
}

// mustVerify reports whether it would matter if the kernel started something
// other than what was checked. Landlock enforces all that exec:full asks.
func (c *call) mustVerify() bool {
	s := c.Session
	if s.Policy.Performs.Listings && !s.Learning && c.Event.Launch != event.Command {
		return true // a program may be hidden, and if it ran it could be read from its memory
	}
	if c.Event.Launch == event.Command {
		s = s.Parent // a session's own exec facets do not apply to its command
	}
	for ; s != nil; s = s.Parent {
		if !s.Programs.Full() && !s.Learning {
			return true
		}
	}
	return false
}

// narrowing returns the session that the new image moves to, or nil if the image stays.
func (c *call) narrowing() *session.Session {
	if c.Session.Children == nil || procfs.Leader(c.Thread()) == c.sandbox.Command() {
		return nil
	}
	return c.Session.Children
}
