// Package plan chooses how a policy is enforced, from the mode, what the rooms need and what the host can do.
// The package makes no system call. The floor, the filter and the handlers obey the plan. The commands check and
// doctor, --dry-run and the guarantee table in the docs describe the plan.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/landlock"
)

// Mode is how much the authorizer sees.
type Mode string

// The modes.
const (
	Default    Mode = "default"
	Fast       Mode = "fast"
	KernelOnly Mode = "kernel-only"
	Learn      Mode = "learn"
)

// Host is what a machine can enforce.
type Host struct {
	OS       string
	Landlock landlock.ABI
	// ClaimedLandlock is the version that the kernel reports, if that is higher than the one that works.
	ClaimedLandlock landlock.ABI
	// NoLandlock is why the host has no Landlock, if the cause is known.
	NoLandlock Gap
	// NoLabels says that RLIMIT_LOCKS, which labels a session's processes, cannot be set.
	NoLabels bool
	// NoAuthorizer is why the authorizer cannot run, or "" if it can. AuthorizerFix is the remedy, if known.
	NoAuthorizer, AuthorizerFix string
	// NoDescriptorCopies says that pidfd_getfd is refused, as in Docker.
	NoDescriptorCopies bool
	// OnTerminal says that one of the launcher's streams is a terminal.
	OnTerminal bool
	// Other plans for a host that is not Linux, in place of the fields that are Linux's.
	Other Completer
}

// Completer finishes a plan. For a host that is not Linux, it fills in a plan that has only its mode. A room that is a
// Completer finishes a Linux plan with no authorizer, which otherwise leaves nothing Open.
type Completer interface{ Complete(*Plan, Request) error }

// Request is what a plan is made for.
type Request struct {
	Mode Mode
	// Own is the command's policy. Children is that of the programs which the command starts, or nil.
	Own, Children *policy.Policy
	Rooms         []Needer
	// IsMounted says that the sessions live in a mount namespace that has the grant and nothing else.
	IsMounted bool
}

// Plan is how one session is enforced.
type Plan struct {
	Mode Mode
	// Learning says that the session has no floor, and that no denial is enforced.
	Learning bool
	// Terminal says that the command gets a pty.
	Terminal bool
	// Unhidden says that files outside the grant are refused, but do not look absent.
	Unhidden bool
	// Floor is what Landlock governs.
	Floor landlock.Scope
	// IsMounted is as in Request.
	IsMounted bool `json:",omitempty"`
	// Performs adds up what the session's own rooms and those of its ancestors need.
	Performs policy.Performs
	// Traps are the same for a whole tree of sessions, which has one filter.
	Traps Traps
	// Open is what the filter leaves open to everyone, where there is no authorizer.
	Open struct{ Programs, Connect, Listen bool }
	// HoldsCallers says that a caller must stay blocked while its call is performed, or a signal could repeat the call.
	HoldsCallers bool
	// WhyFixed says why the user cannot add to the grant, or is nil if they can.
	WhyFixed *option.Message `json:",omitempty"`
	// NeedsProxy says that the floor cannot tell hosts apart, so that a proxy on a loopback port must enforce them.
	NeedsProxy bool `json:",omitempty"`
	// Rows follow from the fields above.
	Rows []Row
	// Warnings must be shown before the command starts.
	Warnings []option.Message

	// Lacks has a few words for each warning on macOS.
	Lacks []option.Message `json:"-"`

	isChild bool
}

// Asks reports whether every call that comes to an operation waits for the authorizer.
func (p *Plan) Asks(op esauth.Operation) bool {
	switch op {
	case esauth.Read, esauth.Open:
		return p.Traps.Reads
	case esauth.DirectoryEnumerate:
		return p.Traps.Reads && !p.Traps.PassesDirectories
	case esauth.MetadataRead:
		return p.Traps.Stat
	}
	return p.Traps.Any
}

// SeesReads reports whether a read outside the grant comes to the authorizer, by a trap or through the mounts.
func (p *Plan) SeesReads() bool { return p.Traps.Reads || p.IsMounted }

// Lack names something that is not enforced: in a few words, and in a warning.
func (p *Plan) Lack(words, format string, args ...any) {
	p.Lacks = append(p.Lacks, option.Sprintf("%s", words))
	p.Warnf(format, args...)
}

// Warnf adds a warning. An option in it is an argument of type option.Name.
func (p *Plan) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, option.Sprintf(format, args...))
}

// Make plans an outermost session, or says why the host cannot enforce its policy.
func Make(host Host, r Request) (*Plan, error) {
	if !slices.Contains([]Mode{Default, Fast, KernelOnly, Learn}, r.Mode) {
		return nil, fmt.Errorf("unknown mode %q", r.Mode)
	}
	p := &Plan{Mode: r.Mode, Learning: r.Mode == Learn, Terminal: r.Own.PTY() || r.Mode == Learn}
	if p.Learning {
		p.Warnf("nothing is enforced while learning; run only a command that you trust")
		p.WhyFixed = new(option.Sprintf("nothing is enforced while learning"))
	}
	if host.Other != nil {
		return p, host.Other.Complete(p, r)
	}
	return p, p.planLinux(host, r)
}

// Child plans a session inside p's. The child has the same traps, and is enforced even if its parent is being learnt.
func (p Plan) Child(r Request) (*Plan, error) {
	p.isChild, p.Learning, p.Terminal, p.Rows, p.Warnings = true, false, r.Own.PTY(), nil, nil
	if !p.SeesReads() && (r.Own.NeedsResolver() || r.Children.NeedsResolver()) {
		p.Warnf("host names will not resolve in this session, since the outermost one runs with %s "+
			"and names no host; leave out %[1]s there, or grant addresses here", option.Fast)
	}
	r.IsMounted = p.IsMounted
	err := p.Meet(r, p.Traps.canMeet())
	p.describeLinux()
	return &p, err
}

// Uncovered returns a facet that is hard to enforce and that no easy facet covers, if there is one.
func Uncovered(g grant.Grant, isHard func(grant.Facet) bool) (grant.Facet, bool) {
	rest := grant.New(slices.DeleteFunc(g.Facets(), isHard)...)
	for _, facet := range g.Facets() {
		if isHard(facet) && !rest.Covers(grant.New(facet)) {
			return facet, true
		}
	}
	return grant.Facet{}, false
}

// Gap is something that a host lacks, and what to do about it.
type Gap struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// Obstacle returns why nothing can be contained on a Linux host, or the zero Gap.
func (h Host) Obstacle() Gap {
	const upgrade = "use Linux 5.19 or later"
	switch {
	case h.NoLabels:
		const places = "ulimit -Hx as root, locks in limits.conf, LimitLOCKS= in systemd or --ulimit locks=-1 in Docker"
		const problem = "the hard RLIMIT_LOCKS is finite, and contain labels processes with that limit"
		return Gap{problem, "make it unlimited: " + places}
	case h.Landlock == 0:
		absent := Gap{"this kernel has no Landlock", upgrade + ", built with CONFIG_SECURITY_LANDLOCK"}
		return cmp.Or(h.NoLandlock, absent)
	case h.Landlock < landlock.Refer:
		return Gap{"this kernel's Landlock is too old to let files be renamed", upgrade}
	}
	return Gap{}
}

func (p *Plan) planLinux(host Host, r Request) error {
	switch gap := host.Obstacle(); {
	case gap.Problem != "" && !p.Learning || host.NoLabels:
		return errors.New(gap.Problem + "; " + gap.Fix)
	case host.NoAuthorizer != "" && p.Mode != KernelOnly:
		return option.Errorf("the authorizer cannot run: %s; %s runs without it, and enforces less",
			host.NoAuthorizer, option.KernelOnly)
	}
	p.Floor, p.HoldsCallers, p.IsMounted = host.Landlock.Scope(), host.Landlock < landlock.KeepsReplies, r.IsMounted
	if p.Mode == KernelOnly {
		p.Unhidden = true
		p.WhyFixed = new(option.Sprintf("with %s the kernel's rules are all there is, "+
			"and they are fixed when the command starts", option.KernelOnly))
	} else {
		p.chooseTraps(host, r)
	}
	if err := p.Meet(r, p.Traps.canMeet()); err != nil {
		return err
	}
	p.describeLinux()
	for _, room := range r.Rooms {
		if completer, ok := room.(Completer); ok && p.Mode == KernelOnly {
			return completer.Complete(p, r)
		}
	}
	return nil
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
