package limits

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

// samplingInterval is how often the supervisor looks at a session whose limits it enforces itself.
const samplingInterval = 20 * time.Millisecond

type room struct {
	job.Base
	settings *Settings
	group    group
	// own are the limits that are lower than the ancestors', and sampled are the own limits that no group enforces.
	own, sampled Limits
}

func open(s *Settings, j *job.Job) job.Room {
	r := &room{Base: job.Base{Job: j}, settings: s}
	if j.IsChild() {
		r.group.whyNot = "a child session has no control group of its own"
	} else {
		r.group = claim(s.Limits, j.Request.DryRun)
	}
	if dir := r.group.dir; dir != "" {
		j.GrantPath(policy.ReadAccess, dir, policy.RoleUser, Origin) // runtimes size themselves by it
		j.RemoveIfKilled(dir)
	}
	return r
}

// Attach keeps, for each session, the lowest of its own limits and its ancestors'.
func (r *room) Attach(s *session.Session) error {
	var outer Limits
	if s.Parent != nil {
		outer = *session.State[Limits](s.Parent)
	}
	asked := r.settings.Limits
	lowest := asked.Lower(outer)
	*session.State[Limits](s) = lowest
	if s.IsChildren() {
		return nil
	}
	if lowest != asked.Or(outer) {
		r.Warnf("a child session can only lower a limit, so the parent session's still applies")
	}
	r.own = asked.Only(func(name string) bool { return lowest.named(name) != outer.named(name) })
	if r.group.dir != "" {
		keeperOf(s).group, seccomp.HooksOf(s).OnExec = r.group, keeperOf(s).noteExec
	}
	return nil
}

func (l Limits) named(name string) Limits {
	return l.Only(func(other string) bool { return other == name })
}

func keeperOf(s *session.Session) *keeper { return session.State[keeper](s.Outermost()) }

// Ready says which limits are sampled, and what that costs.
func (r *room) Ready() error {
	p, g := r.Session.Policy, r.group
	writesGroups := func(root *policy.Root) bool {
		return root.Access == policy.WriteAccess && resolve.Within(root.Path, cgroupRoot)
	}
	if g.dir != "" && !r.Plan.Learning && (p.CanWrite(g.dir) || slices.ContainsFunc(p.Roots, writesGroups)) {
		g = group{whyNot: "the command could change its own control group"}
	}
	r.sampled = r.own.Only(func(name string) bool { return !slices.Contains(g.enforces, name) })
	var lapses []string
	for name := range r.sampled.All {
		lapses = append(lapses, r.overshoot(name))
	}
	if lapses != nil {
		r.Warnf("%s every %v, since %s: %s", SamplingWarning, samplingInterval, g.whyNot, strings.Join(lapses, "; "))
	}
	return nil
}

// mayPause reports whether processes may be stopped for a moment. A shell on a terminal would take that for Ctrl-Z.
func (r *room) mayPause() bool { return !r.Plan.Terminal }

func (r *room) overshoot(name string) string {
	switch wholeCPUs := math.Ceil(r.sampled.CPUs); {
	case name == MemoryLimit:
		return "memory can overshoot by about 100 MB for each busy processor"
	case name == ProcessesLimit:
		return "processes can overshoot by about 100 for each busy processor"
	case !r.mayPause() && r.sampled.CPUs != wholeCPUs:
		return fmt.Sprintf("with a terminal, cpus is rounded up to %v", wholeCPUs)
	}
	return "cpus can overshoot for about a tenth of a second"
}

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	if s.IsChildren() {
		return
	}
	for name, value := range r.own.All {
		enforcer := "held by the kernel"
		if r.sampled.named(name) != (Limits{}) {
			enforcer = "sampled: " + r.overshoot(name)
		}
		job.AddSetting(start, "limit", name+" "+value+" ("+enforcer+")", r.settings.Origins[name])
	}
}

func (r *room) Begin(s *session.Session) error {
	processors := keeperOf(s).add(s, r.sampled, r.mayPause())
	hooks := seccomp.HooksOf(s)
	hooks.Launch = append(hooks.Launch, func(c *spawn.Command) error {
		c.Processors = processors
		if r.group.dir != "" {
			c.Cgroup = int(r.group.entrance.Fd())
		}
		return nil
	})
	return nil
}

func (r *room) End(s *session.Session, result *job.Result) { keeperOf(s).end(s, result) }

func (r *room) Close() { r.group.remove() }
