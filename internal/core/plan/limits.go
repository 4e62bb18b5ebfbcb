package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// SamplingInterval is how often the supervisor looks at a session whose limits it holds itself.
const SamplingInterval = 20 * time.Millisecond

// SamplingWarning starts the warning that says so.
const SamplingWarning = "limits are held by sampling"

// Cgroup is the control group that a run has, or would get.
type Cgroup struct {
	Dir string
	// Holds names the limits that it has controllers for, and WhyNot says why it lacks the others.
	Holds  []string
	WhyNot string
}

func (p *Plan) planLimits(group Cgroup, own *policy.Policy) {
	if group.Dir != "" && !p.Learning && (own.CanWrite(group.Dir) || writesBeneath(own, "/sys/fs/cgroup")) {
		group = Cgroup{WhyNot: "the command could change its own control group"}
	}
	p.Sampled = own.Limits.Only(func(name string) bool { return !slices.Contains(group.Holds, name) })
	var lapses []string
	for name := range p.Sampled.All {
		lapses = append(lapses, p.overshoot(name))
	}
	if lapses != nil {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s every %v, since %s: %s", SamplingWarning, SamplingInterval, group.WhyNot, strings.Join(lapses, "; ")))
	}
}

func writesBeneath(own *policy.Policy, dir string) bool {
	return slices.ContainsFunc(own.Roots, func(r *policy.Root) bool { return r.Access == policy.WriteAccess && resolve.Within(r.Path, dir) })
}

func (p *Plan) overshoot(name string) string {
	switch {
	case name == policy.MemoryLimit:
		return "memory can overshoot by about 100 MB for each busy processor"
	case name == policy.ProcessesLimit:
		return "processes can overshoot by about 100 for each busy processor"
	case !p.MayPause() && p.Sampled.CPUs != math.Ceil(p.Sampled.CPUs):
		return fmt.Sprintf("with a terminal, cpus is rounded up to %v", math.Ceil(p.Sampled.CPUs))
	}
	return "cpus can overshoot for about a tenth of a second"
}

// MayPause reports whether the session's processes may be stopped for a moment. A shell on a terminal would take that for Ctrl-Z.
func (p *Plan) MayPause() bool { return !p.Terminal }

// LimitHolder says who holds one of the session's limits.
func (p *Plan) LimitHolder(name string) string {
	if p.Sampled.Only(func(other string) bool { return other == name }) != (policy.Limits{}) {
		return "sampled: " + p.overshoot(name)
	}
	return "held by the kernel"
}
