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

// group is the control group that an outermost session has, or would get. The supervisor is not in the group.
type group struct {
	dir string // "" unless the group has been made
	// enforces names the limits that the group has controllers for, and whyNot says why it lacks the others.
	enforces []string
	whyNot   string
	entrance *os.File // a process joins the group by writing "0" here
	// restore, if not nil, moves the supervisor back into the group that it had to leave.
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

// ownGroup returns "" unless the machine has cgroup v2 alone. Beside v1, v2 has no controllers.
func ownGroup() string {
	for line := range strings.Lines(read("/proc/self", "cgroup")) {
		name, isVersion2 := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if isVersion2 && read(cgroupRoot, "cgroup.controllers") != "" && !strings.Contains(name, "/..") {
			return path.Join(cgroupRoot, name)
		}
	}
	return ""
}

// enforcedBy returns the names of the limits whose controllers are listed in a group's file.
func enforcedBy(dir, file string, limits Limits) (names []string) {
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

// isSystemds reports whether systemd manages a group, and has not delegated the group.
func isSystemds(dir string) bool {
	_, err := unix.Getxattr(dir, "user.delegate", nil)
	return err != nil && resolve.Within(dir, cgroupRoot) && unix.Access("/run/systemd/system", unix.F_OK) == nil
}

// site is where a group can be made.
type site struct {
	parent   string
	enforces []string
	// mustLeave says that this process is in the parent. A group with processes cannot hand controllers down.
	mustLeave bool
}

// findSite looks only inside this process's own group. Anywhere else the session would escape that group's limits,
// which a copy would double, and its BPF programs, timeout and kill, which cannot even be seen.
func findSite(own string, limits Limits) site {
	// Root may write anywhere, but what systemd manages is not ours.
	if own == "" || !isOurs(own) || os.Getuid() == 0 && isSystemds(own) {
		return site{}
	}
	if enforces := enforcedBy(own, "cgroup.subtree_control", limits); enforces != nil {
		return site{parent: own, enforces: enforces}
	}
	if read(own, "cgroup.procs") == strconv.Itoa(os.Getpid()) {
		return site{parent: own, enforces: enforcedBy(own, "cgroup.controllers", limits), mustLeave: true}
	}
	return site{}
}

// claim makes a group with some limits, or says why it cannot. It must come before this process has any child.
func claim(limits Limits, isDryRun bool) group {
	s := findSite(ownGroup(), limits)
	if s.enforces == nil {
		return group{whyNot: "no control group can be had inside the caller's own"}
	}
	g := group{enforces: s.enforces, whyNot: "the control group lacks that controller"}
	if isDryRun {
		return g
	}
	g.dir = s.parent + "/" + scratch.Name(session.NewID())
	if err := g.make(s, limits); err != nil {
		g.remove()
		return group{whyNot: "no control group can be made (" + err.Error() + ")"}
	}
	return g
}

func (g *group) make(s site, limits Limits) (err error) {
	if s.mustLeave {
		if err := g.leave(s); err != nil {
			return err
		}
	}
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return err
	}
	enforced := limits.Only(func(name string) bool { return slices.Contains(s.enforces, name) })
	if enforced.Memory != 0 {
		err = write(g.dir, "memory.max", enforced.Memory)
		_ = write(g.dir, "memory.swap.max", 0) // absent where there is no swap
	}
	if enforced.Processes != 0 {
		err = errors.Join(err, write(g.dir, "pids.max", enforced.Processes))
	}
	if enforced.CPUs != 0 {
		const period = 100_000 // µs
		err = errors.Join(err, write(g.dir, "cpu.max", fmt.Sprint(int64(enforced.CPUs*period), period)))
	}
	if err == nil {
		g.entrance, err = os.OpenFile(g.dir+"/cgroup.procs", os.O_WRONLY, 0)
	}
	return err
}

// leave moves this process to a group beside the session's, so that the parent can hand its controllers down.
func (g *group) leave(s site) error {
	aside := g.dir + "-supervisor"
	change := func(sign string) (err error) {
		for _, name := range s.enforces {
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

// counts returns how often the memory and the processes have run out.
func (g *group) counts() (memory, processes int) {
	if g.dir == "" {
		return 0, 0
	}
	count := func(file, name string) int {
		return max(0, procfs.Fields(strings.ReplaceAll(read(g.dir, file), " ", ":")).Int(name))
	}
	return count("memory.events", "oom"), count("pids.events", "max")
}

func (g *group) peak() int64 {
	if !slices.Contains(g.enforces, MemoryLimit) {
		return 0
	}
	bytes, _ := strconv.ParseInt(read(g.dir, "memory.peak"), 10, 64)
	return bytes
}

// remove comes once the session's processes are dead, and this process has no other child.
func (g *group) remove() {
	if g.dir == "" {
		return
	}
	_ = g.entrance.Close()
	for tries := 0; tries < 100 && errors.Is(unix.Rmdir(g.dir), unix.EBUSY); tries++ {
		time.Sleep(time.Millisecond) // the kernel is still clearing a process away
	}
	if g.restore != nil {
		g.restore()
	}
}
