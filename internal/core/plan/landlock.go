package plan

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
)

func (p *Plan) planLinux(host Host, own, children *policy.Policy) error {
	switch gap := host.obstacle(); {
	case gap.Problem != "" && !p.Learning || host.NoLabels:
		return errors.New(gap.Problem + "; " + gap.Fix)
	case host.NoAuthorizer != "" && p.Mode != KernelOnly:
		return fmt.Errorf("the authorizer cannot run: %s; --kernel-only runs without it, and enforces less", host.NoAuthorizer)
	}
	p.Floor, p.HoldsCallers = host.Landlock.Scope(), host.Landlock < landlock.KeepsReplies
	if p.Mode == KernelOnly {
		return cmp.Or(p.planGuards(own), p.planSettings(own), p.planKernelOnly(own, children))
	}
	p.CanWiden = !p.Learning
	seesAll := p.Mode != Fast || own.AllGuards.Hides() || own.HasStandIns()
	p.Traps = Traps{
		Any: true,
		// The session's own hosts file is served in answer to an open.
		Reads:         seesAll || own.NeedsResolver() || children.NeedsResolver(),
		Stat:          seesAll,
		OpenHow:       p.Floor.DeviceIoctls,
		Sockets:       host.NoDescriptorCopies,
		TerminalModes: host.OnTerminal && !own.PTY(),
		Names:         own.HasStandIns(),
		Datagrams:     own.Loopback,
		Siblings:      children != nil && p.Floor.Signals,
	}
	p.planView(host.View, own, children)
	err := p.planGuards(own)
	p.describeLinux()
	return err
}

// planKernelOnly closes or names all that only the authorizer holds, and refuses
// a grant that cannot be had without it.
func (p *Plan) planKernelOnly(own, children *policy.Policy) error {
	if children != nil {
		return errors.New("--children needs the authorizer, so it cannot go with --kernel-only")
	}
	for _, root := range own.Roots {
		if root.Access == policy.WriteAccess && root.Anchor.Stat().Is(syscall.S_IFSOCK) {
			return fmt.Errorf("granting the Unix socket %q needs the authorizer, so it cannot go with --kernel-only", root.Path)
		}
	}
	for _, whole := range grant.MustParse("exec:full", "net:connect:*", "net:listen:*").Facets() {
		if part, found := uncovered(own.Grant, func(f grant.Facet) bool { return f != whole && whole.Covers(f) }); found {
			return fmt.Errorf("%q needs the authorizer; --kernel-only can grant %s or none of it", part, whole)
		}
	}
	p.Unhidden = true
	p.Open.Programs, p.Open.Connect, p.Open.Listen = own.Grant.Covers(grant.MustParse("exec:full")), own.OpenNetwork(), own.Listens()
	p.Floor.TCP = p.Floor.TCP && !p.Open.Connect && !p.Open.Listen // the command dials for itself
	p.describeLinux()

	unheld := "metadata reads, changes of mode and times, hard links that were already there, the other end of a pipe, " +
		"reads of /proc (what ps shows)" + pick(p.Floor.Signals, "", ", signals to your other processes")
	closed := "Unix sockets, /dev/shm, new ptys, System V objects, changes of owner or attributes, " +
		"other processes' priorities and limits, reopening a stream that is an ungranted file" +
		pick(p.Open.Programs, "", ", the env of a #! line") + pick(p.Floor.Truncation, "", ", truncate by path")
	p.Warnings = []string{
		"--kernel-only does not enforce: " + unheld,
		"--kernel-only closes outright: " + closed + "; denials are neither explained nor recorded",
	}
	return nil
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

const unheldReads = "hard links that were already there and the other end of a pipe are not held, " +
	"nor is /proc, beyond other processes' memory, environment and descriptors"

// describeLinux works the rows out from the floor and the traps. It never looks at the mode.
func (p *Plan) describeLinux() {
	const (
		raced       = "a hard link that was already there and the other end of a pipe are held by the authorizer, and can be raced"
		unheld      = "denials are not explained; hard links that were already there and the other end of a pipe are not held"
		memoryFiles = "; an unsealed memory file can be reopened for writing" // Landlock does not govern them
		metadata    = "a racing program can learn metadata, never contents"
	)
	t := p.Traps
	p.hold(Kernel, pick(t.Reads, raced+"; so are the machine-wide files of /proc and what ps shows",
		"denials are not explained; "+unheldReads), esauth.Read)
	p.hold(Kernel, pick(t.Reads, "the top of /proc can be listed, and shows every process id; the rest of /proc by a race",
		"denials are not explained; /proc can be listed"), esauth.DirectoryEnumerate)
	p.hold(Kernel, pick(t.Any, raced, unheld)+memoryFiles+
		pick(p.Floor.Truncation, "", pick(t.Any, "; the authorizer performs truncation", "; truncate by path is closed")), esauth.Write)
	p.hold(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link)
	p.hold(pick(t.Any, Authorizer, Nobody),
		pick(t.Any, "", "modes and times; changing owners, attributes, flags and set-id bits is closed"), esauth.MetadataWrite)
	p.hold(pick(t.Stat, Authorizer, Nobody),
		pick(t.Stat, metadata, pick(t.Any, "stat is not held; access, readlink, statfs, attributes and watches still are", "")), esauth.MetadataRead)
	p.hold(pick(t.Reads, Authorizer, Nobody), pick(t.Reads, metadata, pick(t.Any, "O_PATH is not held; chdir still is", "")), esauth.Open)
	gate := pick(t.Any, Authorizer, Kernel)
	p.hold(gate, pick(t.Any, "says which programs start, not what an allowed one loads", "all programs or none"), esauth.Execute)
	p.hold(Kernel, "", esauth.Unknown)
	p.hold(gate, pick(t.Any, "", "all hosts or none; Unix sockets are closed"), esauth.Connect)
	p.hold(gate, pick(t.Any, "", "all addresses or none; net:connect:* lets UDP ports be bound"), esauth.Listen)
	p.hold(Kernel, pick(t.Any, "", "no new ptys"), esauth.PTY)
	p.hold(pick(p.Floor.Signals, Kernel, pick(t.Any, Authorizer, Nobody)), "", esauth.Signal)
	p.describeView()
	p.describeGuards()
}
