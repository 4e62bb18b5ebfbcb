package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/scratch"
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

// Entry is a row of the process table.
type Entry struct {
	PID, Parent int
	// Session is the id of its terminal session.
	Session int
}

const (
	// maxRounds bounds the readings of the process table, for a tree that forks too fast or will not die.
	maxRounds = 200
	deathPoll = 5 * time.Millisecond
)

// tree finds a session's processes. Without an Endpoint Security client, it misses a process that has left the
// command's terminal session and lost its parent.
type tree struct {
	leader int
	list   func() ([]Entry, error)
	source Source // may be nil
}

func (t tree) members() (map[int]bool, error) {
	var pending []int
	if t.source != nil {
		pending = t.source.Members()
	}
	entries, err := t.list()
	children, live := map[int][]int{}, map[int]bool{}
	for _, e := range entries {
		children[e.Parent] = append(children[e.Parent], e.PID)
		live[e.PID] = true
		if e.Session == t.leader {
			pending = append(pending, e.PID)
		}
	}
	members := map[int]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		// A client hears of an exit late.
		if pid := pending[0]; !members[pid] && (live[pid] || err != nil) {
			members[pid], pending = true, append(pending, children[pid]...)
		}
	}
	return members, err
}

// signal falls back on the command's process group if the processes cannot be listed.
func (t tree) signal(signals ...syscall.Signal) (found int, err error) {
	members, err := t.members()
	if err != nil {
		members[-t.leader] = true
	}
	for _, sig := range signals {
		signalAll(members, sig)
	}
	return len(members), err
}

// kill stops the tree before it kills any of it: a parent's death would hide the children that have detached.
func (t tree) kill() error {
	stopped := map[int]bool{}
	for range maxRounds {
		members, _ := t.members()
		maps.DeleteFunc(members, func(pid int, _ bool) bool { return stopped[pid] })
		if len(members) == 0 {
			break
		}
		signalAll(members, syscall.SIGSTOP)
		maps.Copy(stopped, members)
	}
	signalAll(stopped, syscall.SIGKILL)
	for range maxRounds {
		if found, err := t.signal(syscall.SIGKILL); err != nil || found == 0 {
			return err
		}
		time.Sleep(deathPoll)
	}
	return errors.New("they outlived SIGKILL")
}

func signalAll(pids map[int]bool, sig syscall.Signal) {
	for pid := range pids {
		_ = syscall.Kill(pid, sig) // it may have exited
	}
}

// guardian is a process that cleans up if the supervisor is killed, which it learns from the end of its input.
type guardian struct {
	process *exec.Cmd
	input   io.WriteCloser
}

func startGuardian(env []string, tempDirs ...string) (*guardian, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := append([]string{"contain (guardian)"}, tempDirs...)
	g := &guardian{process: &exec.Cmd{Path: self, Args: args, Env: env, Dir: "/"}}
	g.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that a signal to our process group misses it
	if g.input, err = g.process.StdinPipe(); err != nil {
		return nil, err
	}
	if err := g.process.Start(); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *guardian) watch(command int) { _, _ = fmt.Fprint(g.input, command) }

// dismiss ends the guardian without its acting.
func (g *guardian) dismiss() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait()
}

// ServeAsGuardian waits until the supervisor has died, and then ends the session and removes dirs.
func ServeAsGuardian(processes func() ([]Entry, error), dirs []string) {
	told, _ := io.ReadAll(io.LimitReader(os.Stdin, 32))
	if command, err := strconv.Atoi(string(told)); err == nil && command > 1 {
		_ = tree{leader: command, list: processes}.kill()
	}
	scratch.RemoveAll(dirs)
}
