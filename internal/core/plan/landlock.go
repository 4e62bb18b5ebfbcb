package plan

import (
	"errors"
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/landlock"
)

func (p *Plan) planLinux(host Host, r Request) error {
	switch gap := host.obstacle(); {
	case gap.Problem != "" && !p.Learning || host.NoLabels:
		return errors.New(gap.Problem + "; " + gap.Fix)
	case host.NoAuthorizer != "" && p.Mode != KernelOnly:
		return option.Errorf("the authorizer cannot run: %s; %s runs without it, and enforces less",
			host.NoAuthorizer, option.KernelOnly)
	}
	p.Floor, p.HoldsCallers, p.IsMounted = host.Landlock.Scope(), host.Landlock < landlock.KeepsReplies, r.IsMounted
	if p.Mode != KernelOnly {
		p.chooseTraps(host, r)
	}
	if err := p.Meet(r, p.Traps.canMeet()); err != nil {
		return err
	}
	if p.Mode == KernelOnly {
		return p.planKernelOnly(r.Own, r.Children)
	}
	p.describeLinux()
	return nil
}

// planKernelOnly closes or names all that only the authorizer holds, and refuses
// a grant that cannot be had without it.
func (p *Plan) planKernelOnly(own, children *policy.Policy) error {
	if children != nil {
		return option.Errorf("%s needs the authorizer, so it cannot go with %s", option.Children, option.KernelOnly)
	}
	for _, root := range own.Roots {
		if root.Access == policy.WriteAccess && root.Anchor.Stat().Is(syscall.S_IFSOCK) {
			return option.Errorf("granting the Unix socket %q needs the authorizer, so it cannot go with %s",
				root.Path, option.KernelOnly)
		}
	}
	for _, whole := range grant.MustParse("exec:full", "net:connect:*", "net:listen:*").Facets() {
		if part, found := Uncovered(own.Grant, func(f grant.Facet) bool { return f != whole && whole.Covers(f) }); found {
			return option.Errorf("%q needs the authorizer; %s can grant %s or none of it",
				part, option.KernelOnly, whole)
		}
	}
	p.Unhidden = true
	p.WhyFixed = new(option.Sprintf("with %s the kernel's rules are all there is, "+
		"and they are fixed when the command starts", option.KernelOnly))
	p.Open.Programs, p.Open.Connect, p.Open.Listen = own.Grant.Covers(grant.MustParse("exec:full")), own.OpenNetwork(), own.Listens()
	p.Floor.TCP = p.Floor.TCP && !p.Open.Connect && !p.Open.Listen // the command dials for itself
	p.describeLinux()

	unheld := "metadata reads, changes of mode and times, hard links that were already there, the other end of a pipe, " +
		"reads of /proc (what ps shows)" + pick(p.Floor.Signals, "", ", signals to your other processes")
	closed := "Unix sockets, /dev/shm, new ptys, System V objects, changes of owner or attributes, " +
		"other processes' priorities and limits, reopening a stream that is an ungranted file" +
		pick(p.Open.Programs, "", ", the env of a #! line") + pick(p.Floor.Truncation, "", ", truncate by path")
	p.Warnf("%s does not enforce: %s", option.KernelOnly, unheld)
	p.Warnf("%s closes outright: %s; denials are neither explained nor recorded", option.KernelOnly, closed)
	return nil
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
