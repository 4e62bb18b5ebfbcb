package spawn

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/script"
	"github.com/contain/contain/internal/linux/waitid"
)

// Guardian is a process that sleeps until its parent dies, and then runs this
// same program again to clean up. Until then it costs one clone.
type Guardian struct {
	pid        int
	parentPipe int // the write end of a pipe, whose closing wakes the guardian
	script     *script.Script
}

const firstRealtimeSignal = 32

// StartGuardian starts a guardian that would run with this argv and environment.
func StartGuardian(argv, env []string) (*Guardian, error) {
	var parentPipe [2]int
	if err := unix.Pipe2(parentPipe[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer unix.Close(parentPipe[0])

	s := new(script.Script)
	// A new session and name keep away a signal sent to our process group, or to every "contain".
	s.Try(unix.SYS_SETSID)
	s.Try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.Text("(guardian)"))
	s.CloseAllBut(parentPipe[0])
	s.Must("wait", unix.SYS_READ, uintptr(parentPipe[0]), script.Pointer(s, new(byte)), 1)
	// Signals have been blocked so far. Ignoring them drops any that are pending, which would end the new program.
	ignore := script.Pointer(s, &[4]uint64{1})
	for sig := uintptr(1); sig < firstRealtimeSignal; sig++ {
		s.Try(unix.SYS_RT_SIGACTION, sig, ignore, 0, 8)
	}
	s.Try(unix.SYS_EXECVE, s.Text("/proc/self/exe"), s.Texts(argv), s.Texts(env))
	// With no exit signal, the guardian is hidden from a wait for ordinary children.
	pid, err := s.Start(0, s.Exit(1))
	if err != nil {
		_ = unix.Close(parentPipe[1])
		return nil, err
	}
	// The guardian may not have run yet, and must leave our process group before there is anything to clean up.
	_ = unix.Setpgid(pid, pid)
	return &Guardian{pid: pid, parentPipe: parentPipe[1], script: s}, nil
}

// Dismiss ends the guardian before it can clean up. It does nothing if g is nil.
func (g *Guardian) Dismiss() {
	if g == nil {
		return
	}
	_ = unix.Kill(g.pid, unix.SIGKILL) // an unreaped child: the pid is still its own
	_, _ = waitid.Wait(unix.P_PID, g.pid, unix.WEXITED|unix.WALL)
	_ = unix.Close(g.parentPipe)
	runtime.KeepAlive(g.script)
}

// AdoptOrphans makes this process the parent of its descendants' orphans. Under
// Yama, only an ancestor may read a process's memory.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// ReapDead reaps the children that have died, and reports whether any still live.
func ReapDead() (living bool) {
	for {
		info, err := waitid.Wait(unix.P_ALL, 0, unix.WEXITED|unix.WNOHANG)
		if err != nil || info.PID == 0 {
			return err == nil
		}
	}
}
