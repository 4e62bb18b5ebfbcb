// Package kernelonly runs a command with no authorizer behind its seccomp filter. Each call that would have been
// trapped is decided in the filter: it is left to Landlock, or else it fails.
package kernelonly

import (
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
)

// Settings are empty, since the request's mode asks for the room.
type Settings struct{}

type room struct{ job.Base }

// Open implements job.Settings.
func (*Settings) Open(j *job.Job) (job.Room, error) {
	if j.Request.Mode != plan.KernelOnly || j.IsChild() || j.IsOnMac() {
		return nil, nil
	}
	return room{job.Base{Job: j}}, nil
}

// Complete implements plan.Completer. It refuses a grant that cannot be enforced without the authorizer, and warns of
// what is closed or is not enforced.
func (room) Complete(p *plan.Plan, r plan.Request) error {
	if err := refusal(r); err != nil {
		return err
	}
	p.Open.Programs = r.Own.Grant.Covers(grant.MustParse("exec:full"))
	p.Open.Connect, p.Open.Listen = r.Own.OpenNetwork(), r.Own.Listens()
	p.Floor.TCP = p.Floor.TCP && !p.Open.Connect && !p.Open.Listen // the command dials for itself

	unenforced := "metadata reads, changes of mode and times, hard links that were already there, " +
		"the other end of a pipe, reads of /proc (what ps shows)"
	if !p.Floor.Signals {
		unenforced += ", signals to your other processes"
	}
	closed := "Unix sockets, /dev/shm, new ptys, System V objects, changes of owner or attributes, " +
		"other processes' priorities and limits, reopening a stream that is an ungranted file"
	if !p.Open.Programs {
		closed += ", the env of a #! line"
	}
	if !p.Floor.Truncation {
		closed += ", truncate by path"
	}
	p.Warnf("%s does not enforce: %s", option.KernelOnly, unenforced)
	p.Warnf("%s closes outright: %s; denials are neither explained nor recorded", option.KernelOnly, closed)
	return nil
}

func refusal(r plan.Request) error {
	const cannotGo = " needs the authorizer, so it cannot go with %s"
	if r.Children != nil {
		return option.Errorf("%s"+cannotGo, option.Children, option.KernelOnly)
	}
	for _, root := range r.Own.Roots {
		if root.Access == policy.WriteAccess && root.Anchor.Stat().Is(syscall.S_IFSOCK) {
			return option.Errorf("granting the Unix socket %q"+cannotGo, root.Path, option.KernelOnly)
		}
	}
	for _, whole := range grant.MustParse("exec:full", "net:connect:*", "net:listen:*").Facets() {
		isPart := func(f grant.Facet) bool { return f != whole && whole.Covers(f) }
		if part, found := plan.Uncovered(r.Own.Grant, isPart); found {
			const format = "%q needs the authorizer; %s can grant %s or none of it"
			return option.Errorf(format, part, option.KernelOnly, whole)
		}
	}
	return nil
}
