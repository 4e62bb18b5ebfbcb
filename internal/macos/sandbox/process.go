package sandbox

import (
	"os"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/job"
)

// Process is the running command, which leads a terminal session and a process group.
type Process struct {
	pid    int
	tree   tree
	reaped atomic.Bool
}

func (p *Process) ID() int { return p.pid }

// Next waits until the command stops or ends.
func (p *Process) Next() (stopped bool, code int, sig syscall.Signal) {
	var status syscall.WaitStatus
	_, err := blocking.Call(func() (int, error) { return syscall.Wait4(p.pid, &status, syscall.WUNTRACED, nil) })
	// On macOS, WaitStatus.Stopped takes a stop by SIGSTOP for a continue.
	const stopMark = 0x7f
	if err == nil && status&stopMark == stopMark {
		return true, 0, syscall.Signal(status >> 8 & 0xff)
	}
	p.reaped.Store(true)
	switch {
	case err != nil:
		return false, job.StatusFailure, 0
	case status.Signaled():
		return false, 0, status.Signal()
	}
	return false, status.ExitStatus(), 0
}

func (p *Process) Signal(sig syscall.Signal) error { return p.send(p.pid, sig) }

func (p *Process) SignalGroup(sig syscall.Signal) error {
	if sig == syscall.SIGTSTP {
		if p.tree.source != nil {
			return nil // the supervisor cannot stop with it
		}
		sig = syscall.SIGSTOP // the group is orphaned, so the kernel would discard SIGTSTP
	}
	return p.send(-p.pid, sig)
}

// Kill ends the command and, while their parentage still shows, its descendants.
func (p *Process) Kill() {
	_ = p.tree.kill()
	_ = p.Signal(syscall.SIGKILL)
}

func (p *Process) send(to int, sig syscall.Signal) error {
	if p.reaped.Load() {
		return os.ErrProcessDone
	}
	return syscall.Kill(to, sig)
}
