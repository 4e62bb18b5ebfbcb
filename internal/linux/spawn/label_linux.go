package spawn

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

// A label marks a process as part of a session. It is kept in the soft RLIMIT_LOCKS, which the kernel does not use,
// which fork and exec preserve, and which the filter forbids the process to change. So membership needs no tracking of
// forks, and a reused pid inherits nothing.

// Labels are the labels of one supervisor: a random base, to which a session's number is added.
type Labels uint64

// NewLabels returns labels that no other supervisor has.
func NewLabels() Labels { return LabelsOf(1<<62 | rand.Uint64()>>2) }

// LabelsOf returns the set to which a label belongs.
func LabelsOf(label uint64) Labels { return Labels(label >> session.NumberBits << session.NumberBits) }

func (l Labels) Of(s *session.Session) uint64 { return uint64(l) | s.Number() }

func (l Labels) Has(label uint64) bool { return LabelsOf(label) == l }

// IsLabel reports whether a value could be a session's label. A process outside
// any session has the label "unlimited", or a small number.
func IsLabel(label uint64) bool { return label>>62 == 1 }

func labelLimit(label uint64) unix.Rlimit { return unix.Rlimit{Cur: label, Max: unix.RLIM_INFINITY} }

// CanLabel reports whether this process has a label already, or its children could be given one.
func CanLabel() bool {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit)
	if err != nil || limit.Max == unix.RLIM_INFINITY || IsLabel(limit.Cur) {
		return true
	}
	limit.Max = unix.RLIM_INFINITY
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) == nil
}

// LabelOf returns the label of a process or thread.
func LabelOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	if pid <= 0 {
		return 0, unix.ESRCH
	}
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return limit.Cur, err
}

// InSession reports whether this process has a session's label.
func InSession() bool {
	label, err := LabelOf(unix.Getpid())
	return err == nil && IsLabel(label)
}

// Relabel moves a process to another session.
func Relabel(pid int, label uint64) error {
	return changeLimit(pid, func(limit *unix.Rlimit) { limit.Cur = label })
}

// A mark is a second number that a process's children inherit. It is kept in the hard RLIMIT_LOCKS,
// as its distance from "unlimited", so it starts at zero and can only grow.

// MarkOf returns the mark of a process or thread.
func MarkOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return unix.RLIM_INFINITY - limit.Max, err
}

// Mark gives a process a higher mark.
func Mark(pid int, mark uint64) error {
	return changeLimit(pid, func(limit *unix.Rlimit) { limit.Max = unix.RLIM_INFINITY - mark })
}

// limitChanges keeps a change of mark from putting an earlier label back. No other lock is taken under it.
var limitChanges sync.Mutex

func changeLimit(pid int, change func(*unix.Rlimit)) error {
	limitChanges.Lock()
	defer limitChanges.Unlock()
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit); err != nil {
		return err
	}
	change(&limit)
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &limit, nil)
}

// SignalListed signals each listed process whose label matches.
func SignalListed(pids []int, matches func(label uint64) bool, sig unix.Signal) {
	for _, pid := range pids {
		if pidfd, _, _ := signalIfLabelled(pid, matches, sig); pidfd >= 0 {
			_ = unix.Close(pidfd)
		}
	}
}

// signalIfLabelled signals a process if its label matches, and returns a pidfd for it or -1.
func signalIfLabelled(pid int, matches func(uint64) bool, sig unix.Signal) (pidfd int, sent, vanished bool) {
	if label, err := LabelOf(pid); err != nil || !matches(label) {
		return -1, false, err == unix.ESRCH //nolint:errorlint // a bare errno
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err == unix.EMFILE || err == unix.ENFILE {
		// A session can use up our descriptors, and must not survive by that: signal it by pid.
		err = unix.Kill(pid, sig)
		return -1, err == nil, err != nil
	} else if err != nil {
		return -1, false, true
	}
	// The pid may have been reused since. If it is reused after this second
	// look, the pidfd refers to a process that is gone.
	if label, err := LabelOf(pid); err != nil || !matches(label) {
		_ = unix.Close(pidfd)
		return -1, false, true
	}
	_ = unix.PidfdSendSignal(pidfd, sig, nil, 0)
	return pidfd, true, false
}

// maxQuietPasses ends a sweep on a machine so busy that some unrelated process
// vanishes during every pass, or where a killed one is stuck in the kernel.
const maxQuietPasses = 50

// KillLabelled kills every process whose label matches, and waits until they are dead. A process that forks and exits
// can dodge one pass, but leaves a pid that is gone or newly dead; so passes go on until one finds no such trace.
func KillLabelled(matches func(label uint64) bool) {
	seen := map[int]bool{}
	for quiet := 0; quiet < maxQuietPasses; quiet++ {
		pids, err := procfs.Processes()
		settled, dying := err == nil, -1
		for _, pid := range slices.Backward(pids) { // newest first
			pidfd, sent, vanished := signalIfLabelled(pid, matches, unix.SIGKILL)
			settled = settled && !vanished
			if !sent {
				continue
			}
			if !seen[pid] {
				seen[pid], settled, quiet = true, false, 0
			}
			if pidfd >= 0 && !hasExited(pidfd, 0) {
				settled = false
				dying, pidfd = pidfd, dying // one dying process is enough to wait for
			}
			if pidfd >= 0 {
				_ = unix.Close(pidfd)
			}
		}
		if dying >= 0 {
			hasExited(dying, 100*time.Millisecond)
			_ = unix.Close(dying)
		}
		if settled {
			return
		}
	}
}
