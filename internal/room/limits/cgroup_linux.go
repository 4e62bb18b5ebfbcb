package limits

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

const cgroupRoot = "/sys/fs/cgroup"

func controllerOf(limit string) string {
	return map[string]string{MemoryLimit: "memory", ProcessesLimit: "pids", CPUsLimit: "cpu"}[limit]
}

// Group is the control group of an outermost session. The supervisor is not in it. Its methods take a nil one.
type Group struct {
	Cgroup
	entrance *os.File
	// restore undoes what it took to make room for the group.
	restore func()
}

func read(dir, name string) string {
	text, _ := os.ReadFile(dir + "/" + name)
	return strings.TrimSpace(string(text))
}

func write(dir, name string, value any) error {
	file, err := os.OpenFile(dir+"/"+name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// ownGroup returns "" unless the machine has version 2 alone. Beside version 1 it has no controllers.
func ownGroup() string {
	for line := range strings.Lines(read("/proc/self", "cgroup")) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok && read(cgroupRoot, "cgroup.controllers") != "" && !strings.Contains(name, "/..") {
			return path.Join(cgroupRoot, name)
		}
	}
	return ""
}

// heldBy returns those of the limits whose controllers are listed in a group's file.
func heldBy(dir, file string, limits Limits) (names []string) {
	for name := range limits.All {
		if slices.Contains(strings.Fields(read(dir, file)), controllerOf(name)) {
			names = append(names, name)
		}
	}
	return names
}

func isOurs(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil
}

// isSystemds reports whether systemd manages a group, and has not left it to those inside it.
func isSystemds(dir string) bool {
	_, err := unix.Getxattr(dir, "user.delegate", nil)
	return err != nil && resolve.Within(dir, cgroupRoot) && unix.Access("/run/systemd/system", unix.F_OK) == nil
}

// site is where a group can be made.
type site struct {
	parent string
	holds  []string
	// mustLeave says that this process is in the parent, which can have either processes or controllers for its children.
	mustLeave bool
}

func findSite(limits Limits) site { return findSiteIn(ownGroup(), limits) }

// findSiteIn looks only inside this process's own group. Anywhere else the session would escape what binds that one: its
// controllers' limits, which a copy would double, and its BPF programs, timeout and kill, which cannot even be seen.
func findSiteIn(own string, limits Limits) site {
	// Root may write anywhere, but what systemd manages is not ours.
	if own == "" || !isOurs(own) || os.Getuid() == 0 && isSystemds(own) {
		return site{}
	}
	if holds := heldBy(own, "cgroup.subtree_control", limits); holds != nil {
		return site{parent: own, holds: holds}
	}
	if read(own, "cgroup.procs") == strconv.Itoa(os.Getpid()) {
		return site{parent: own, holds: heldBy(own, "cgroup.controllers", limits), mustLeave: true}
	}
	return site{}
}

func (s site) describe() Cgroup {
	if s.holds == nil {
		return Cgroup{WhyNot: "no control group can be had inside the caller's own"}
	}
	return Cgroup{Holds: s.holds, WhyNot: "the control group lacks that controller"}
}

// Foresee says what Claim would get, and changes nothing.
func Foresee(limits Limits) Cgroup { return findSite(limits).describe() }

// Claim makes a group with some limits. If it cannot, the group is nil and the description says why.
// It must come before this process has any child.
func Claim(limits Limits) (*Group, Cgroup) {
	s := findSite(limits)
	if s.holds == nil {
		return nil, s.describe()
	}
	g := &Group{Cgroup: s.describe(), restore: func() {}}
	g.Dir = s.parent + "/" + scratch.Name(session.NewID())
	if err := g.make(s, limits); err != nil {
		g.Remove()
		return nil, Cgroup{WhyNot: "no control group can be made (" + err.Error() + ")"}
	}
	return g, g.Cgroup
}

func (g *Group) make(s site, limits Limits) (err error) {
	if s.mustLeave {
		if err := g.leave(s); err != nil {
			return err
		}
	}
	if err := os.Mkdir(g.Dir, 0o755); err != nil {
		return err
	}
	held := limits.Only(func(name string) bool { return slices.Contains(s.holds, name) })
	if held.Memory != 0 {
		err = write(g.Dir, "memory.max", held.Memory)
		_ = write(g.Dir, "memory.swap.max", 0) // absent where there is no swap
	}
	if held.Processes != 0 {
		err = errors.Join(err, write(g.Dir, "pids.max", held.Processes))
	}
	if held.CPUs != 0 {
		const period = 100_000 // µs
		err = errors.Join(err, write(g.Dir, "cpu.max", fmt.Sprint(int64(held.CPUs*period), period)))
	}
	if err == nil {
		g.entrance, err = os.OpenFile(g.Dir+"/cgroup.procs", os.O_WRONLY, 0)
	}
	return err
}

// leave moves this process to a group beside the session's, so that the parent can hand its controllers down.
func (g *Group) leave(s site) error {
	aside := g.Dir + "-supervisor"
	change := func(sign string) (err error) {
		for _, name := range s.holds {
			err = errors.Join(err, write(s.parent, "cgroup.subtree_control", sign+controllerOf(name)))
		}
		return err
	}
	if err := os.Mkdir(aside, 0o755); err != nil {
		return err
	}
	g.restore = func() { _, _, _ = change("-"), write(s.parent, "cgroup.procs", 0), os.Remove(aside) }
	if err := write(aside, "cgroup.procs", 0); err != nil {
		return err
	}
	return change("+")
}

// Entrance returns a descriptor to which a process writes "0" in order to join, or zero.
func (g *Group) Entrance() int {
	if g == nil {
		return 0
	}
	return int(g.entrance.Fd())
}

// counts returns how often the memory and the processes have run out.
func (g *Group) counts() (memory, processes int) {
	if g == nil {
		return 0, 0
	}
	count := func(file, name string) int {
		return max(0, procfs.Fields(strings.ReplaceAll(read(g.Dir, file), " ", ":")).Int(name))
	}
	return count("memory.events", "oom"), count("pids.events", "max")
}

func (g *Group) peak() int64 {
	if g == nil || !slices.Contains(g.Holds, MemoryLimit) {
		return 0
	}
	bytes, _ := strconv.ParseInt(read(g.Dir, "memory.peak"), 10, 64)
	return bytes
}

// Remove comes once the session's processes are dead, and this process has no other child.
func (g *Group) Remove() {
	if g == nil {
		return
	}
	_ = g.entrance.Close()
	for tries := 0; tries < 100 && errors.Is(unix.Rmdir(g.Dir), unix.EBUSY); tries++ {
		time.Sleep(time.Millisecond) // the kernel is still clearing one away
	}
	g.restore()
}
