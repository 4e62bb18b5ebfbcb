// Package spawn starts processes that must set themselves up between clone and exec, which package os/exec
// cannot do and a second Go runtime would do slowly. It also labels the processes of a session.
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
	"github.com/contain/contain/internal/linux/script"
	"github.com/contain/contain/internal/linux/spawn/filelimit"
	"github.com/contain/contain/internal/linux/waitid"
)

// fileCapabilities are all that a command started by root keeps.
const fileCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID

// ListenerFlags ask for a seccomp listener. Once a call has been received from it, only a fatal signal ends the call.
const ListenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// Names of the steps whose failure callers tell apart.
const (
	StepChdir    = "enter the working directory"
	StepLandlock = "apply the Landlock rules"
	StepFilter   = "install the seccomp filter"
	StepExec     = "start the program"
)

// Root is a root directory other than this process's, in other namespaces.
type Root interface {
	// Enter writes the steps that take a process there. They may give the process every capability.
	Enter(*script.Script)
}

// Command is a program, and the confinement that it enters before it starts.
type Command struct {
	Path      string
	Argv, Env []string
	Dir       string
	Streams   [3]int
	Extra     []int // more descriptors that the command inherits, under the numbers that they have here
	Terminal  int   // becomes the controlling terminal; -1 for none

	Cgroup     int   // if not zero, the cgroup.procs file of a control group to join
	Processors []int // if not empty, the only processors on which the command may run

	// Root, if not nil, replaces the root directory. RootDir is then a handle on the working directory there.
	Root    Root
	RootDir int

	Ruleset int // a Landlock ruleset; -1 for none
	Filter  []unix.SockFilter
	// Listen is given the filter's listener, and must have it served, since the
	// exec is its first notification. If nil, no listener is made.
	Listen func(listener int)

	Label  uint64     // marks the process tree; 0 keeps the inherited label
	Join   [3]uintptr // arguments of a prctl that enters a child session, if not zero
	Cookie uint64     // passed to execve as a fourth argument, for the filter to recognise
}

// Process is a started command.
//
// Its parent is a leader process that does nothing but wait for it. A process group whose parent is in another session
// counts as orphaned, and the kernel would drop the SIGTSTP of a Ctrl-Z.
type Process struct {
	pid               int
	pidfd             int
	leader, leaderPID int
	reports           *os.File
	script            *script.Script
}

// Start starts the command. The command and its leader die if the calling thread does.
func Start(c *Command) (*Process, error) {
	var progress, reports [2]int
	if err := unix.Pipe2(progress[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer unix.Close(progress[0])
	if err := unix.Pipe2(reports[:], unix.O_CLOEXEC); err != nil {
		_ = unix.Close(progress[1])
		return nil, err
	}

	// So that Next waits in Go's poller, and takes no thread of its own.
	_ = unix.SetNonblock(reports[0], true)

	s := new(script.Script)
	pidfd := new(int32)
	fork := lead(s, c, reports[1], pidfd)
	fork.IfZero = prepare(s, c)
	filter := confine(s, c)
	launch(s, c, progress[1])
	onFailure := s.Try(unix.SYS_WRITE, uintptr(progress[1]), s.Text("!"), 1)
	s.Exit(127)

	p := &Process{script: s, pidfd: -1, reports: os.NewFile(uintptr(reports[0]), "reports")}
	leader, err := s.Start(unix.CLONE_FILES|uintptr(unix.SIGCHLD), onFailure)
	if err == nil {
		p.leaderPID = leader
		p.leader, err = unix.PidfdOpen(leader, 0)
	}
	if err == nil {
		// The leader writes a byte once it has a descriptor table of its own, and so does the command.
		// After both bytes, neither process shares this process's table.
		err = errors.Join(p.awaitByte(reports[0]), p.awaitByte(progress[0]))
	}
	_ = unix.Close(progress[1])
	_ = unix.Close(reports[1])
	p.pid = int(fork.Outcome())
	if p.pid > 0 {
		p.pidfd = int(*pidfd)
	}
	if err == nil && s.Failure() == nil {
		if c.Listen != nil {
			c.Listen(int(filter.Outcome()))
		}
		_ = p.awaitByte(progress[0]) // closed by a successful exec
	}
	if err = cmp.Or(s.Failure(), err); err != nil {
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

// lead writes the leader's steps, and returns the step that clones the command.
func lead(s *script.Script, c *Command, reports int, pidfd *int32) *script.Step {
	s.Try(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.Try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.Text("(leader)"))
	// A new session cuts the tie to the user's terminal, and to /dev/tty with it.
	s.Must("start a session", unix.SYS_SETSID)
	if c.Terminal >= 0 {
		s.Must("take the terminal", unix.SYS_IOCTL, uintptr(c.Terminal), unix.TIOCSCTTY, 0)
	}
	// The descriptor table is shared so that this process gets the pidfd, and later the listener.
	flags := unix.CLONE_VM | unix.CLONE_FILES | unix.CLONE_PIDFD | uintptr(unix.SIGCHLD)
	fork := s.Must("start a process", unix.SYS_CLONE, flags, 0, script.Pointer(s, pidfd))
	s.CloseAllBut(reports)
	s.Try(unix.SYS_WRITE, uintptr(reports), s.Text("."), 1)

	info := new(waitid.Info)
	wait := s.Try(unix.SYS_WAITID, unix.P_ALL, 0, script.Pointer(s, info), unix.WEXITED|unix.WSTOPPED|unix.WALL)
	report := s.Try(unix.SYS_WRITE, uintptr(reports), script.Pointer(s, info), uintptr(len(info.Bytes())))
	report.IfPositive = wait
	wait.IfError = s.Exit(0)
	return fork
}

// prepare writes the steps that need the launcher's own rights, and returns the first of them.
func prepare(s *script.Script, c *Command) (first *script.Step) {
	first = s.Try(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.Try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.Text("contain"))
	s.Must("start a process group", unix.SYS_SETPGID, 0, 0)
	if c.Terminal >= 0 {
		group := s.Try(unix.SYS_GETPID)
		s.Must("take the terminal", unix.SYS_IOCTL, uintptr(c.Terminal), unix.TIOCSPGRP, group.ResultAddress())
	}
	if c.Cgroup != 0 {
		s.Must("join the control group", unix.SYS_WRITE, uintptr(c.Cgroup), s.Text("0"), 1)
	}
	if len(c.Processors) > 0 {
		set := SetOf(c.Processors)
		size := uintptr(binary.Size(set))
		s.Must("choose the processors", unix.SYS_SCHED_SETAFFINITY, 0, size, script.Pointer(s, set))
	}
	if c.Root != nil {
		c.Root.Enter(s)
	} else if c.Dir != "" {
		s.Must(StepChdir, unix.SYS_CHDIR, s.Text(c.Dir))
	}
	// Go's handlers must be gone before signals are unblocked. What our own parent
	// ignored, as nohup does, stays ignored.
	defaultAction := script.Pointer(s, new([4]uint64))
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !signal.Ignored(sig) {
			s.Try(unix.SYS_RT_SIGACTION, uintptr(sig), defaultAction, 0, 8)
		}
	}
	return first
}

// SetOf returns some processors as the kernel takes them.
func SetOf(processors []int) *unix.CPUSet {
	set := new(unix.CPUSet)
	for _, i := range processors {
		set.Set(i)
	}
	return set
}

// confine writes the steps that cannot be undone, and returns the step that installs the filter.
func confine(s *script.Script, c *Command) (filter *script.Step) {
	if c.Label != 0 {
		limit := labelLimit(c.Label)
		s.Must("label the session", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, script.Pointer(s, &limit))
	}
	// Disarms setuid programs, and keeps root from regaining capabilities at exec.
	s.Must("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	dropCapabilities(s, c.Root != nil)
	if c.Ruleset >= 0 {
		s.Must(StepLandlock, unix.SYS_LANDLOCK_RESTRICT_SELF, landlock.Ours<<32|uintptr(c.Ruleset))
	}
	if c.Join[0] != 0 {
		s.Must("join the child session", unix.SYS_PRCTL, c.Join[:]...)
	}
	if c.Filter == nil {
		return nil
	}
	// Last, since nobody serves the listener yet: no call from here to the exec may be one that the filter traps.
	var flags uintptr
	if c.Listen != nil {
		flags = ListenerFlags
	}
	program := &unix.SockFprog{Len: uint16(len(c.Filter)), Filter: &c.Filter[0]}
	return s.Must(StepFilter, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, script.Pointer(s, program))
}

// dropCapabilities leaves the command only the fileCapabilities that this process has. mayHaveMore says that the
// command may have gained capabilities that this process lacks, by entering a Root.
func dropCapabilities(s *script.Script, mayHaveMore bool) {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	held, err := procfs.Capabilities(0)
	if err == nil && held == [2]unix.CapUserData{} && !mayHaveMore {
		return
	}
	if held[0].Effective&(1<<unix.CAP_SETPCAP) != 0 {
		for capability := range uintptr(64) {
			if fileCapabilities&(uint64(1)<<capability) == 0 {
				s.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
			}
		}
	}
	kept := new([2]unix.CapUserData)
	kept[0].Effective = held[0].Effective & fileCapabilities
	kept[0].Permitted = held[0].Permitted & fileCapabilities
	s.Must("drop capabilities", unix.SYS_CAPSET, script.Pointer(s, header), script.Pointer(s, kept))
}

func launch(s *script.Script, c *Command, progress int) {
	const unshareAndMark = unix.CLOSE_RANGE_UNSHARE | unix.CLOSE_RANGE_CLOEXEC
	s.Must("close descriptors", unix.SYS_CLOSE_RANGE, 3, script.LastDescriptor, unshareAndMark)
	for target, source := range c.Streams {
		if source != target {
			s.Must("set up the standard streams", unix.SYS_DUP3, uintptr(source), uintptr(target))
		}
	}
	// Closing is not left to the exec, which waits for the supervisor. If the supervisor died then, the command
	// would keep the listener and the guardian's pipe open, and wait for ever.
	first, needed := 3, append([]int{progress}, c.Extra...)
	if c.Root != nil {
		needed = append(needed, c.RootDir)
	}
	for _, kept := range slices.Sorted(slices.Values(needed)) {
		s.Try(unix.SYS_CLOSE_RANGE, uintptr(first), uintptr(kept-1), 0)
		first = kept + 1
	}
	s.Try(unix.SYS_CLOSE_RANGE, uintptr(first), script.LastDescriptor, 0)
	if c.Root != nil {
		s.Must(StepChdir, unix.SYS_FCHDIR, uintptr(c.RootDir)) // this can wait for the supervisor too
	}
	for _, fd := range c.Extra {
		s.Must("pass a descriptor", unix.SYS_FCNTL, uintptr(fd), unix.F_SETFD, 0)
	}
	if original := filelimit.Original; original[1] != 0 {
		s.Try(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, script.Pointer(s, &original))
	}
	s.Try(unix.SYS_WRITE, uintptr(progress), s.Text("."), 1)
	s.Try(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, script.Pointer(s, new(uint64)), 0, 8)
	s.Must(StepExec, unix.SYS_EXECVE, s.Text(c.Path), s.Texts(c.Argv), s.Texts(c.Env), uintptr(c.Cookie))
}

func (p *Process) ID() int { return p.pid }

// Next waits until the command stops or ends. The signal, if not zero, is what stopped or killed the command.
func (p *Process) Next() (stopped bool, code int, sig syscall.Signal) {
	for {
		var info waitid.Info
		if _, err := io.ReadFull(p.reports, info.Bytes()); err != nil {
			return false, 0, unix.SIGKILL // the command dies with its leader
		}
		switch {
		case int(info.PID) != p.pid:
		case info.Code == waitid.Exited:
			return false, int(info.Status), 0
		case info.Code != waitid.Trapped:
			return info.Code == waitid.Stopped, 0, syscall.Signal(info.Status)
		}
	}
}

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

// sendByNumber signals by pid, which cannot be reused while the process behind the pidfd lives.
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

// Close kills the command and its leader, and waits for the leader.
func (p *Process) Close() {
	p.Kill()
	if p.leader > 0 {
		_, _ = waitid.Wait(unix.P_PIDFD, p.leader, unix.WEXITED)
		_ = unix.Close(p.leader)
	}
	_ = unix.Close(p.pidfd)
	_ = p.reports.Close()
	runtime.KeepAlive(p.script)
}

func hasExited(pidfd int, wait time.Duration) bool {
	return blocking.Ready(pidfd, unix.POLLIN, wait) != 0
}
