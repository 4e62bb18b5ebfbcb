package plan

import (
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
)

// NoViewSetting is the kind of the setting in which a start record says why --fast has no view.
const NoViewSetting = "no-view"

// View is what bears on the mount view of a run, beside its policy.
type View struct {
	// MayWork says that it is to be tried. If it is not, WhyNot is the reason.
	MayWork bool
	WhyNot  string
	// These say that the run has --ask, that it is live, and that it is given a descriptor of a directory.
	Asks, IsLive, InheritsDir bool
	// HasSeeds says that it has some, and ListsSeeds that one of them is filled when a directory is listed.
	HasSeeds, ListsSeeds bool
}

// planView puts the view under --fast where it can, and then traps only the reads that the view would get wrong.
func (p *Plan) planView(v View, own, children *policy.Policy) {
	if p.Mode != Fast {
		return
	}
	isKeptFromChildren := func(root *policy.Root) bool {
		isAround := func(in policy.StandIn) bool { return resolve.Within(root.Path, in.Dir) }
		return slices.ContainsFunc(own.StandIns, isAround) && !children.Reach(root.Path).Allows(root.Access)
	}
	switch {
	case !v.MayWork:
		p.NoView = v.WhyNot
		return
	case own.Reach("/dev/pts").Root != nil:
		p.NoView = "the grant covers /dev/pts, and only Landlock can leave the terminals out of it"
		return
	case slices.ContainsFunc(policy.ResolverFiles, own.CanWrite):
		p.NoView = "the grant can change the resolver's files in /etc, which the view would serve"
		return
	case children != nil && slices.ContainsFunc(own.Roots, isKeptFromChildren), children != nil && own.HasStandIns() && v.IsLive && !own.AllGuards.Hides():
		p.NoView = "the command's programs share its private directory, and could read all that is mounted in it"
		return
	}
	p.View = true
	// A caller that the view kept waiting could not be killed, and the view knows nothing of what is hidden in a mount.
	// From an inherited directory, ".." leads among the host's mounts.
	p.Traps.Stat = v.Asks || own.AllGuards.Has(guard.Hide) || v.InheritsDir
	// A mount would go on showing a file that has been replaced, and a seed is fetched when it is looked for.
	isChanging := own.HasStandIns() && (v.IsLive || v.HasSeeds) || own.ShowsFilesThrough()
	p.Traps.FollowingStat = !p.Traps.Stat && (own.AllGuards.Hides() || isChanging)
	// The layer of a child session has no rule for an addition.
	p.Traps.Reads = p.Traps.SeesFiles() || v.IsLive
	p.Traps.PassesDirectories = p.Traps.Reads && !p.Traps.Stat && !v.ListsSeeds && children == nil
}

// SeesFiles reports whether each stat that would find a file's contents waits for the authorizer, if not each lstat.
func (t Traps) SeesFiles() bool { return t.Stat || t.FollowingStat }

// SeesReads reports whether a read outside the grant comes to the authorizer, by a trap or by the view.
func (p *Plan) SeesReads() bool { return p.Traps.Reads || p.View }

func (p *Plan) describeView() {
	if !p.View {
		return
	}
	const shown = "what /proc has, and under pty:on /dev/pts, is not hidden"
	unexplained := pick(p.isChild, "denials within the outermost grant are not explained; ", "")
	if !p.Traps.Reads {
		p.hold(Kernel, unexplained+unheldReads, esauth.Read)
	}
	if !p.Asks(esauth.DirectoryEnumerate) {
		p.hold(Kernel, unexplained+"/proc can be listed", esauth.DirectoryEnumerate)
	}
	if !p.isChild {
		p.hold(Kernel, pick(p.Traps.Stat, "", shown), esauth.MetadataRead)
		p.hold(Kernel, pick(p.Asks(esauth.DirectoryEnumerate), "", shown), esauth.Open)
	}
}
