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

// SamplingInterval is how often the supervisor looks at a session whose limits it enforces itself.
const SamplingInterval = 20 * time.Millisecond

// Cgroup is the control group that a run has, or would get.
type Cgroup struct {
	Dir string
	// Holds names the limits that the group has controllers for, and WhyNot says why it lacks the others.
	Holds  []string
	WhyNot string
}

type room struct {
	job.Base
	settings *Settings
	group    *Group // nil unless one was made for this job
	cgroup   Cgroup
	// own are the limits that are lower than the ancestors', and sampled those of them that no group enforces.
	own, sampled Limits
}

func open(s *Settings, j *job.Job) job.Room {
	r := &room{Base: job.Base{Job: j}, settings: s}
	switch {
	case j.IsChild():
		r.cgroup.WhyNot = "a child session has no control group of its own"
	case j.Request.DryRun:
		r.cgroup = Foresee(s.Limits)
	default:
		r.group, r.cgroup = Claim(s.Limits)
	}
	if dir := r.cgroup.Dir; dir != "" {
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
	if *session.State[Limits](s) = lowest; s.IsChildren() {
		return nil
	}
	if lowest != asked.Or(outer) {
		r.Warnf("a child session can only lower a limit, so the parent session's still applies")
	}
	r.own = asked.Only(func(name string) bool { return lowest.named(name) != outer.named(name) })
	if r.group != nil {
		keeperOf(s).Group, seccomp.HooksOf(s).OnExec = r.group, keeperOf(s).NoteExec
	}
	return nil
}

func (l Limits) named(name string) Limits {
	return l.Only(func(other string) bool { return other == name })
}

func keeperOf(s *session.Session) *Keeper { return session.State[Keeper](s.Outermost()) }

// Ready says which limits are sampled, and what that costs.
func (r *room) Ready() error {
	p, group := r.Session.Policy, r.cgroup
	writesGroups := func(root *policy.Root) bool {
		return root.Access == policy.WriteAccess && resolve.Within(root.Path, cgroupRoot)
	}
	if group.Dir != "" && !r.Plan.Learning && (p.CanWrite(group.Dir) || slices.ContainsFunc(p.Roots, writesGroups)) {
		group = Cgroup{WhyNot: "the command could change its own control group"}
	}
	r.sampled = r.own.Only(func(name string) bool { return !slices.Contains(group.Holds, name) })
	var lapses []string
	for name := range r.sampled.All {
		lapses = append(lapses, r.overshoot(name))
	}
	if lapses != nil {
		r.Warnf("%s every %v, since %s: %s", SamplingWarning, SamplingInterval, group.WhyNot, strings.Join(lapses, "; "))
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
	k, sandbox := keeperOf(s), seccomp.SandboxOf(s)
	k.connect.Do(func() { k.SessionOf = sandbox.Source().SessionOf })
	processors := k.Add(s, r.sampled, r.mayPause(), sandbox.SharedMemoryPath())
	hooks := seccomp.HooksOf(s)
	hooks.Launch = append(hooks.Launch, func(c *spawn.Command) error {
		c.Cgroup, c.Processors = r.group.Entrance(), processors
		return nil
	})
	return nil
}

func (r *room) End(s *session.Session, result *job.Result) { keeperOf(s).End(s, result) }

func (r *room) Close() { r.group.Remove() }
