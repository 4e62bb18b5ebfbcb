package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// plan returns the plan, or the one that the deprecated fields describe.
func (c Config) plan() *plan.Plan {
	if c.Plan != nil {
		return c.Plan
	}
	floor := c.ABI.Scope()
	return &plan.Plan{Floor: floor, Traps: plan.Traps{
		Any: true, Reads: !c.SkipOpens, Stat: !c.SkipStat, OpenHow: floor.DeviceIoctls,
		Sockets: !procfs.CanCopyDescriptors(), TerminalModes: c.WatchTerminal,
	}}
}

// KernelOnly is what a filter with no supervisor behind it leaves open.
//
// Deprecated: use launcher.ModeKernelOnly.
type KernelOnly struct {
	ABI             landlock.ABI
	Cookie          uint64
	Connect, Listen bool
}

// Filter returns the usual filter, with each notification decided beforehand.
func (k KernelOnly) Filter() []unix.SockFilter {
	p := &plan.Plan{Floor: k.ABI.Scope()}
	p.Open.Connect, p.Open.Listen = k.Connect, k.Listen
	s := New(Config{Plan: p})
	s.cookie = k.Cookie
	return s.Filter()
}

// Dial connects to the supervisor of the calling process, if it has one.
//
// Deprecated: package launcher does so by itself.
func Dial() (connection int, nested bool, err error) { return nest.Dial() }

// IsLabel reports whether a value could be a session's label.
//
// Deprecated: labels are internal.
func IsLabel(label uint64) bool { return spawn.IsLabel(label) }

// SameTree returns a test for the labels that share a supervisor with the given one.
//
// Deprecated: labels are internal.
func SameTree(label uint64) func(uint64) bool { return spawn.LabelsOf(label).Has }
