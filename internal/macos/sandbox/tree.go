package sandbox

import (
	"errors"
	"maps"
	"syscall"
	"time"
)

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
		children[e.Parent], live[e.PID] = append(children[e.Parent], e.PID), true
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
