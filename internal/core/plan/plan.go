// Package plan chooses how a policy is enforced, from the mode and what the host
// can do. It is pure. The floor, the filter and
// the handlers obey the plan, and check, --dry-run, doctor and the guarantee table
// in the docs describe it.
package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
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
	// NoLandlock is why there is none, if that is known.
	NoLandlock Gap
	// NoLabels says that RLIMIT_LOCKS, which tells a session's processes, cannot be set.
	NoLabels bool
	// NoAuthorizer is why the authorizer cannot run, or "" if it can. AuthorizerFix, if known, is the way out.
	NoAuthorizer, AuthorizerFix string
	// NoDescriptorCopies says that pidfd_getfd is refused, as in Docker.
	NoDescriptorCopies bool
	// OnTerminal says that one of the launcher's streams is a terminal.
	OnTerminal bool
	// Cgroup is looked for only if the run has a limit.
	Cgroup Cgroup
	View   View
	Darwin Darwin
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
	// View says that the tree of sessions lives in a mount view. NoView is why one under --fast does not.
	View   bool   `json:",omitempty"`
	NoView string `json:",omitempty"`
	// Traps are the same for a whole tree of sessions, which has one filter.
	Traps Traps
	// Open is what the filter leaves open to everyone, where there is no authorizer.
	Open struct{ Programs, Connect, Listen bool }
	// HoldsCallers says that a caller must be kept waiting while its call is performed,
	// or a signal could make it ask again.
	HoldsCallers bool
	// CanWiden says that the supervisor can make a call which the floor would refuse, and so that the user can add to the grant.
	CanWiden bool `json:",omitempty"`

	// RelayListens says that hosts are held by the relay, as a proxy on a loopback port.
	RelayListens bool `json:",omitempty"`
	// Sampled are the session's limits that no control group holds.
	Sampled policy.Limits `json:",omitzero"`
	// Rows follow from the fields above.
	Rows []Row
	// Warnings must be shown before the command starts.
	Warnings []string

	// Lacks has a few words for each warning on macOS.
	Lacks []string `json:"-"`

	isSeatbelt, isChild bool
}

// Traps say which calls wait for the authorizer.
type Traps struct {
	// Any is false if there is no authorizer. The other fields each add a group of calls to those that it always sees.
	Any   bool
	Reads bool // opens that change nothing
	Stat  bool
	// PassesDirectories leaves the opens with O_DIRECTORY out of Reads.
	PassesDirectories bool `json:",omitempty"`
	// FollowingStat is only the stats that follow a symlink.
	FollowingStat bool `json:",omitempty"`
	// OpenHow is openat2, which is otherwise absent. Its flags are in memory, so
	// the floor must hold every flag that a racing thread could set.
	OpenHow bool
	// Sockets has the supervisor make each one, since it cannot copy the caller's descriptors.
	// For the same reason a program gets no Landlock rules of its own.
	Sockets bool
	// TerminalModes shows whether the command misses a terminal that it was not given.
	TerminalModes bool
	// Names are getcwd and getsockname, which would give the real path of a private directory.
	Names bool `json:",omitempty"`
	// Datagrams are the calls that a UDP socket of the session's own loopback would answer otherwise than outside.
	Datagrams bool `json:",omitempty"`
	// Siblings is pidfd_send_signal, which Landlock would refuse between the programs of a command.
	Siblings bool `json:",omitempty"`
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

// WhyFixed says why a plan cannot be widened.
func (p *Plan) WhyFixed() string {
	switch {
	case p.Learning:
		return "nothing is enforced while learning"
	case p.isSeatbelt:
		return "Seatbelt's profile is fixed when the command starts"
	}
	return "with --kernel-only the kernel's rules are all there is, and they are fixed when the command starts"
}

// Make plans an outermost session, or says why the host cannot hold its policy.
// Children is the policy of the programs that the command starts, or nil.
func Make(host Host, mode Mode, own, children *policy.Policy) (*Plan, error) {
	if !slices.Contains([]Mode{Default, Fast, KernelOnly, Learn}, mode) {
		return nil, fmt.Errorf("unknown mode %q", mode)
	}
	p := &Plan{Mode: mode, Learning: mode == Learn, Terminal: own.PTY() || mode == Learn}
	if p.Learning {
		p.Warnings = []string{"nothing is enforced while learning; run only a command that you trust"}
	}
	switch host.OS {
	case "darwin":
		p.isSeatbelt = true
		return p, p.planDarwin(host, own, children)
	case "linux":
		err := p.planLinux(host, own, children)
		p.planLimits(host.Cgroup, own)
		return p, err
	}
	return nil, fmt.Errorf("%s is not supported", host.OS)
}

// Child plans a session inside this one. It is enforced even if its parent is being learnt.
func (p Plan) Child(own, children *policy.Policy) (*Plan, error) {
	p.Learning, p.Terminal, p.Rows, p.Warnings = false, own.PTY(), nil, nil
	if p.isChild = true; !p.SeesReads() && (own.NeedsResolver() || children.NeedsResolver()) {
		p.Warnings = []string{"host names will not resolve in this session, since the outermost one runs with --fast " +
			"and names no host; leave out --fast there, or grant addresses here"}
	}
	err := cmp.Or(p.planGuards(own), p.planSettings(own))
	p.planLimits(Cgroup{WhyNot: "a child session has no control group of its own"}, own)
	p.describeLinux()
	return &p, err
}

// Holder is who refuses an operation that is not granted.
type Holder string

// The holders.
const (
	// Kernel holds even if the authorizer is raced, wrong or dead.
	Kernel     Holder = "kernel"
	Authorizer Holder = "authorizer"
	Nobody     Holder = "nobody"
)

// Row is the guarantee for one operation.
type Row struct {
	Operation esauth.Operation `json:"operation"`
	Holder    Holder           `json:"held_by"`
	// Limit is what the holder does not cover, if anything.
	Limit string `json:"limit,omitempty"`
}

// HeldBy returns the holders as a start record has them.
func (p *Plan) HeldBy() map[esauth.Operation]string {
	holders := make(map[esauth.Operation]string, len(p.Rows))
	for _, row := range p.Rows {
		holders[row.Operation] = string(row.Holder)
	}
	return holders
}

// hold sets the rows of some operations. Nobody holds any while learning.
func (p *Plan) hold(holder Holder, limit string, operations ...esauth.Operation) {
	if p.Learning {
		holder, limit = Nobody, ""
	}
	for _, op := range operations {
		*p.Row(op) = Row{op, holder, limit}
	}
}

// Row returns the row of an operation, which it adds if there is none yet.
func (p *Plan) Row(op esauth.Operation) *Row {
	if i := slices.IndexFunc(p.Rows, func(row Row) bool { return row.Operation == op }); i >= 0 {
		return &p.Rows[i]
	}
	p.Rows = append(p.Rows, Row{Operation: op})
	return &p.Rows[len(p.Rows)-1]
}
