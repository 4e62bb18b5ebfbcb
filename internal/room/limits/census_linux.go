package limits

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

// process is one sample of a process.
type process struct {
	pid, parent, threads int
	session              *session.Session
	label                uint64
	// thread is one that lives, if any does.
	thread int
	// born, and the time that it and its reaped children have used, are in the kernel's ticks.
	born, ticks int64
	// resident is its private and shared memory, without the pages of files. What it shares with others is counted in full.
	resident, virtual int64

	isRunning, isZombie, isDying bool
	// isNew and hasGrown compare it, and its threads, with the last sample.
	isNew, hasGrown bool
}

type census map[int]*process

func takeCensus(pids []int, sessionOf func(pid int) *session.Session, last census) census {
	now := census{}
	for _, pid := range pids {
		p := &process{pid: pid, thread: pid, session: sessionOf(pid)}
		if p.session == nil || !p.look() {
			continue
		}
		before := last[pid]
		if p.isNew = before == nil || before.born != p.born; !p.isNew {
			p.isDying = before.isDying
		}
		p.hasGrown, now[pid] = p.isNew || p.threads > before.threads, p
	}
	return now
}

// look reports false if the process has gone.
func (p *process) look() bool {
	text, _ := procfs.Read(p.pid, "stat")
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	const state, parent, firstTime, threads, born = 0, 1, 11, 17, 19 // after the name
	if len(fields) <= born {
		return false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(fields[i], 10, 64)
		return n
	}
	p.parent, p.threads, p.born = int(number(parent)), int(number(threads)), number(born)
	p.ticks = number(firstTime) + number(firstTime+1) + number(firstTime+2) + number(firstTime+3)
	p.isRunning, p.isZombie = fields[state] != "T" && fields[state] != "t", fields[state] == "Z" && p.threads <= 1
	if fields[state] == "Z" && !p.isZombie { // only its first thread has exited
		p.thread = slices.Max(append(procfs.Threads(p.pid), 0))
	}
	status := procfs.Status(p.thread)
	p.resident, p.virtual = kilobytes(status, "RssAnon", "RssShmem", "VmSwap"), kilobytes(status, "VmSize")
	p.label, _ = spawn.LabelOf(p.pid)
	return true
}

// kilobytes returns the sum of some fields, in bytes.
func kilobytes(fields procfs.Fields, names ...string) (sum int64) {
	for _, name := range names {
		n, _ := strconv.ParseInt(strings.TrimSuffix(fields.Get(name), " kB"), 10, 64)
		sum += n << 10
	}
	return sum
}

// within returns the processes of a session and of its descendants, the oldest first.
func (c census) within(s *session.Session) []*process {
	members := slices.DeleteFunc(slices.Collect(maps.Values(c)), func(p *process) bool { return !s.Contains(p.session) })
	slices.SortFunc(members, func(a, b *process) int { return cmp.Or(cmp.Compare(a.born, b.born), a.pid-b.pid) })
	return members
}

// signal checks that the id has not gone to a process outside the tree.
func (p *process) signal(sig unix.Signal) {
	if spawn.IsLabel(p.label) {
		spawn.SignalListed([]int{p.pid}, spawn.LabelsOf(p.label).Has, sig)
	}
}
