package spawn

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Guardian is a process that sleeps until this one dies, and then runs this
// same program again to clean up. Until then it costs one clone.
type Guardian struct {
	pid      int
	lifeline int
	script   *script
}

const firstRealtimeSignal = 32

// StartGuardian starts a guardian that would run with this argv and environment.
func StartGuardian(argv, env []string) (*Guardian, error) {
	var lifeline [2]int
	if err := unix.Pipe2(lifeline[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer unix.Close(lifeline[0])

	s := new(script)
	// Out of the way of a signal to our process group, or to every "contain".
	s.try(unix.SYS_SETSID)
	s.try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.text("(guardian)"))
	s.closeAllBut(lifeline[0])
	s.must("wait", unix.SYS_READ, uintptr(lifeline[0]), pointer(s, new(byte)), 1)
	// Signals have been blocked so far. Ignoring them drops any that are pending, which would end the new program.
	ignore := pointer(s, &[4]uint64{1})
	for sig := uintptr(1); sig < firstRealtimeSignal; sig++ {
		s.try(unix.SYS_RT_SIGACTION, sig, ignore, 0, 8)
	}
	s.try(unix.SYS_EXECVE, s.text("/proc/self/exe"), s.texts(argv), s.texts(env))
	// With no exit signal, it is hidden from a wait for ordinary children.
	pid, err := s.start(0, s.exit(1))
	if err != nil {
		_ = unix.Close(lifeline[1])
		return nil, err
	}
	_ = unix.Setpgid(pid, pid) // it may not have run yet, and must be out of our group before we make anything
	return &Guardian{pid: pid, lifeline: lifeline[1], script: s}, nil
}

// Dismiss ends the guardian without its acting, if there is one.
func (g *Guardian) Dismiss() {
	if g == nil {
		return
	}
	_ = unix.Kill(g.pid, unix.SIGKILL) // an unreaped child: the pid is still its own
	_, _ = Wait(unix.P_PID, g.pid, unix.WEXITED|unix.WALL)
	_ = unix.Close(g.lifeline)
	runtime.KeepAlive(g.script)
}
