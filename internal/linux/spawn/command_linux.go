package spawn

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn/filelimit"
)

// fileCapabilities are all that a command started by root keeps.
const fileCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID

// ListenerFlags ask for a listener, whose calls only a fatal signal can end once they are received.
const ListenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// Names of the steps whose failure callers tell apart.
const (
	StepChdir    = "enter the working directory"
	StepLandlock = "apply the Landlock rules"
	StepFilter   = "install the seccomp filter"
	StepExec     = "start the program"
)

// Command is a program, and the confinement that it enters before it starts.
type Command struct {
	Path      string
	Argv, Env []string
	Dir       string
	Streams   [3]int
	Extra     []int // more descriptors that it inherits, under the numbers that they have here
	Terminal  int   // becomes the controlling terminal; -1 for none

	// Cgroup, if not zero, is the cgroup.procs of a group to join. Processors, if any, are all that it may run on.
	Cgroup     int
	Processors []int

	// Root, if not nil, is where it lives. RootDir is then a handle on its working directory there.
	Root    *Root
	RootDir int

	Ruleset int // a Landlock ruleset; -1 for none
	Filter  []unix.SockFilter
	// Listen is given the filter's listener, and must have it served, since the
	// exec is its first notification. If nil, no listener is made.
	Listen func(listener int)

	Label  uint64     // marks the process tree; 0 keeps the inherited one
	Join   [3]uintptr // arguments of a prctl that enters a child session, if not zero
	Cookie uint64     // passed to execve as a fourth argument, for the filter to recognise
}

// Process is a started command.
//
// Its parent is a leader process that does nothing but wait for it. A process
// group whose parent is in another session counts as orphaned, and the kernel
// would drop the SIGTSTP of a Ctrl-Z.
type Process struct {
	pid               int
	pidfd             int
	leader, leaderPID int
	reports           *os.File
	script            *script
}

// Start starts the command. It and its leader die if the calling thread does.
func Start(c *Command) (*Process, error) {
	var progress, reports [2]int
	if err := errors.Join(unix.Pipe2(progress[:], unix.O_CLOEXEC), unix.Pipe2(reports[:], unix.O_CLOEXEC)); err != nil {
		return nil, err
	}
	defer unix.Close(progress[0])

	// So that Next waits in Go's poller, and takes no thread of its own.
	_ = unix.SetNonblock(reports[0], true)

	s := new(script)
	pidfd := new(int32)
	fork := s.lead(c, reports[1], pidfd)
	first := len(s.steps)
	s.prepare(c)
	filter := s.confine(c)
	s.launch(c, progress[1])
	fork.ifZero = s.steps[first]
	onFailure := s.try(unix.SYS_WRITE, uintptr(progress[1]), s.text("!"), 1)
	s.exit(127)

	p := &Process{script: s, pidfd: -1, reports: os.NewFile(uintptr(reports[0]), "reports")}
	leader, err := s.start(unix.CLONE_FILES|uintptr(unix.SIGCHLD), onFailure)
	if err == nil {
		p.leaderPID = leader
		p.leader, err = unix.PidfdOpen(leader, 0)
	}
	if err == nil {
		// The leader reports the command's pid once it has a descriptor table of its
		// own, and the command reports progress once it has. After that neither shares ours.
		err = errors.Join(p.awaitByte(reports[0]), p.awaitByte(progress[0]))
	}
	_ = unix.Close(progress[1])
	_ = unix.Close(reports[1])
	if p.pid = int(fork.outcome()); p.pid > 0 {
		p.pidfd = int(*pidfd)
	}
	if err == nil && s.failure() == nil {
		if c.Listen != nil {
			c.Listen(int(filter.outcome()))
		}
		_ = p.awaitByte(progress[0]) // closed by a successful exec
	}
	err = cmp.Or(s.failure(), err)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// awaitByte waits for a byte or the end of a pipe, or for the leader to die.
func (p *Process) awaitByte(pipe int) error {
	fds := []unix.PollFd{{Fd: int32(pipe), Events: unix.POLLIN}, {Fd: int32(p.leader), Events: unix.POLLIN}}
	_, _ = blocking.Poll(fds, -1)
	if fds[0].Revents == 0 {
		return errors.New("the new process was killed before it started")
	}
	_, err := unix.Read(pipe, make([]byte, 1))
	return err
}

// lead writes the leader's steps, and returns the one that clones the command.
func (s *script) lead(c *Command, reports int, pidfd *int32) *step {
	s.try(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.text("(leader)"))
	// A new session cuts the tie to the user's terminal, and to /dev/tty with it.
	s.must("start a session", unix.SYS_SETSID)
	if c.Terminal >= 0 {
		s.must("take the terminal", unix.SYS_IOCTL, uintptr(c.Terminal), unix.TIOCSCTTY, 0)
	}
	// The table is shared so that the pidfd, and later the listener, land in ours.
	flags := unix.CLONE_VM | unix.CLONE_FILES | unix.CLONE_PIDFD | uintptr(unix.SIGCHLD)
	fork := s.must("start a process", unix.SYS_CLONE, flags, 0, pointer(s, pidfd))
	s.closeAllBut(reports)
	s.try(unix.SYS_WRITE, uintptr(reports), s.text("."), 1)

	info := new(ChildInfo)
	wait := s.try(unix.SYS_WAITID, unix.P_ALL, 0, pointer(s, info), unix.WEXITED|unix.WSTOPPED|unix.WALL)
	s.try(unix.SYS_WRITE, uintptr(reports), pointer(s, info), uintptr(len(info.bytes()))).ifPositive = wait
	wait.ifError = s.exit(0)
	return fork
}

// prepare writes the steps that need the launcher's own rights.
func (s *script) prepare(c *Command) {
	s.try(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.text("contain"))
	s.must("start a process group", unix.SYS_SETPGID, 0, 0)
	if c.Terminal >= 0 {
		group := s.try(unix.SYS_GETPID)
		s.must("take the terminal", unix.SYS_IOCTL, uintptr(c.Terminal), unix.TIOCSPGRP, pointer(s, &group.result))
	}
	if c.Cgroup != 0 {
		s.must("join the control group", unix.SYS_WRITE, uintptr(c.Cgroup), s.text("0"), 1)
	}
	if len(c.Processors) > 0 {
		set := SetOf(c.Processors)
		s.must("choose the processors", unix.SYS_SCHED_SETAFFINITY, 0, uintptr(binary.Size(set)), pointer(s, set))
	}
	if c.Root != nil {
		s.enter(c.Root)
	} else if c.Dir != "" {
		s.must(StepChdir, unix.SYS_CHDIR, s.text(c.Dir))
	}
	// Go's handlers must be gone before signals are unblocked. What our own parent
	// ignored, as nohup does, stays ignored.
	defaultAction := pointer(s, new([4]uint64))
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !signal.Ignored(sig) {
			s.try(unix.SYS_RT_SIGACTION, uintptr(sig), defaultAction, 0, 8)
		}
	}
}

// SetOf returns some processors as the kernel takes them.
func SetOf(processors []int) *unix.CPUSet {
	set := new(unix.CPUSet)
	for _, i := range processors {
		set.Set(i)
	}
	return set
}

// confine writes the steps that cannot be undone, and returns the filter's.
func (s *script) confine(c *Command) (filter *step) {
	if c.Label != 0 {
		limit := labelLimit(c.Label)
		s.must("label the session", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, pointer(s, &limit))
	}
	// Disarms setuid programs, and keeps root from regaining capabilities at exec.
	s.must("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	s.dropCapabilities(c.Root != nil)
	if c.Ruleset >= 0 {
		s.must(StepLandlock, unix.SYS_LANDLOCK_RESTRICT_SELF, landlock.Ours<<32|uintptr(c.Ruleset))
	}
	if c.Join[0] != 0 {
		s.must("join the child session", unix.SYS_PRCTL, c.Join[:]...)
	}
	if c.Filter == nil {
		return nil
	}
	// Last, since nobody serves the listener yet: no call from here to the exec
	// may be one that the filter traps.
	var flags uintptr
	if c.Listen != nil {
		flags = ListenerFlags
	}
	program := &unix.SockFprog{Len: uint16(len(c.Filter)), Filter: &c.Filter[0]}
	return s.must(StepFilter, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, pointer(s, program))
}

// dropCapabilities goes by this process's own. Entering a Root may have given the new one all the others.
func (s *script) dropCapabilities(mayHaveMore bool) {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	held, err := procfs.Capabilities(0)
	if err == nil && held == [2]unix.CapUserData{} && !mayHaveMore {
		return
	}
	if held[0].Effective&(1<<unix.CAP_SETPCAP) != 0 {
		for capability := range uintptr(64) {
			if fileCapabilities&(uint64(1)<<capability) == 0 {
				s.try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
			}
		}
	}
	kept := &[2]unix.CapUserData{{Effective: held[0].Effective & fileCapabilities, Permitted: held[0].Permitted & fileCapabilities}}
	s.must("drop capabilities", unix.SYS_CAPSET, pointer(s, header), pointer(s, kept))
}

func (s *script) launch(c *Command, progress int) {
	s.must("close descriptors", unix.SYS_CLOSE_RANGE, 3, lastDescriptor, unix.CLOSE_RANGE_UNSHARE|unix.CLOSE_RANGE_CLOEXEC)
	for target, source := range c.Streams {
		if source != target {
			s.must("set up the standard streams", unix.SYS_DUP3, uintptr(source), uintptr(target))
		}
	}
	// Not left to the exec, which waits for the supervisor. Should that die, this process would hold
	// its listener and its guardian's lifeline open, and wait for ever.
	first, needed := 3, append([]int{progress}, c.Extra...)
	if c.Root != nil {
		needed = append(needed, c.RootDir)
	}
	for _, kept := range slices.Sorted(slices.Values(needed)) {
		s.try(unix.SYS_CLOSE_RANGE, uintptr(first), uintptr(kept-1), 0)
		first = kept + 1
	}
	s.try(unix.SYS_CLOSE_RANGE, uintptr(first), lastDescriptor, 0)
	if c.Root != nil {
		s.must(StepChdir, unix.SYS_FCHDIR, uintptr(c.RootDir)) // this can wait for the supervisor too
	}
	for _, fd := range c.Extra {
		s.must("pass a descriptor", unix.SYS_FCNTL, uintptr(fd), unix.F_SETFD, 0)
	}
	if original := filelimit.Original; original[1] != 0 {
		s.try(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, pointer(s, &original))
	}
	s.try(unix.SYS_WRITE, uintptr(progress), s.text("."), 1)
	s.try(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pointer(s, new(uint64)), 0, 8)
	s.must(StepExec, unix.SYS_EXECVE, s.text(c.Path), s.texts(c.Argv), s.texts(c.Env), uintptr(c.Cookie))
}

// ID returns the command's pid.
func (p *Process) ID() int { return p.pid }

// Next waits until the command stops or ends. If sig is not zero, it is what
// stopped or killed it.
func (p *Process) Next() (stopped bool, code int, sig syscall.Signal) {
	for {
		var info ChildInfo
		if _, err := io.ReadFull(p.reports, info.bytes()); err != nil {
			return false, 0, unix.SIGKILL // it dies with its leader
		}
		switch {
		case int(info.PID) != p.pid:
		case info.Code == childExited:
			return false, int(info.Status), 0
		case info.Code != ChildTrapped:
			return info.Code == childStopped, 0, syscall.Signal(info.Status)
		}
	}
}

// Signal signals the command.
func (p *Process) Signal(sig syscall.Signal) error { return send(p.pidfd, p.pid, sig) }

// SignalGroup signals the command's process group, as a terminal would.
func (p *Process) SignalGroup(sig syscall.Signal) error { return sendByNumber(p.pidfd, -p.pid, sig) }

func send(pidfd, pid int, sig syscall.Signal) error {
	err := unix.PidfdSendSignal(pidfd, sig, nil, 0)
	if errors.Is(err, unix.ENOSYS) {
		// A session refuses that call where Landlock cannot scope it.
		return sendByNumber(pidfd, pid, sig)
	}
	return err
}

// sendByNumber relies on a number staying a process's own while it lives.
func sendByNumber(pidfd, target int, sig syscall.Signal) error {
	if hasExited(pidfd, 0) {
		return unix.ESRCH
	}
	return unix.Kill(target, sig)
}

// Kill kills the command and its leader, if they still run.
func (p *Process) Kill() {
	if p.pidfd >= 0 {
		_ = p.Signal(unix.SIGKILL)
	}
	if p.leader > 0 {
		_ = send(p.leader, p.leaderPID, unix.SIGKILL)
	}
}

// Close kills them, and waits for the leader.
func (p *Process) Close() {
	p.Kill()
	if p.leader > 0 {
		_, _ = Wait(unix.P_PIDFD, p.leader, unix.WEXITED)
		_ = unix.Close(p.leader)
	}
	_ = unix.Close(p.pidfd)
	_ = p.reports.Close()
	runtime.KeepAlive(p.script)
}

func hasExited(pidfd int, wait time.Duration) bool {
	return blocking.Ready(pidfd, unix.POLLIN, wait) != 0
}
