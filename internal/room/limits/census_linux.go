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
	// thread is the id of a thread that is alive, if any is.
	thread int
	// born is its start time, and ticks the processor time that it and its reaped children have used, in clock ticks.
	born, ticks int64
	// resident counts private and shared memory, without the pages of files. A shared page is counted in full.
	resident, virtual int64

	isRunning, isZombie, isDying bool
	// isNew says that the last sample lacked the process, and hasGrown that it is new or has more threads.
	isNew, hasGrown bool
}

type census map[int]*process

func takeCensus(pids []int, sessionOf func(pid int) *session.Session, last census) census {
	now := census{}
	for _, pid := range pids {
		p := &process{pid: pid, thread: pid, session: sessionOf(pid)}
		if p.session == nil || !p.readStatus() {
			continue
		}
		before := last[pid]
		p.isNew = before == nil || before.born != p.born
		p.isDying = !p.isNew && before.isDying
		p.hasGrown = p.isNew || p.threads > before.threads
		now[pid] = p
	}
	return now
}

// readStatus fills the sample in from /proc, and reports false if the process has gone.
func (p *process) readStatus() bool {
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
	isOutside := func(p *process) bool { return !s.Contains(p.session) }
	members := slices.DeleteFunc(slices.Collect(maps.Values(c)), isOutside)
	slices.SortFunc(members, func(a, b *process) int { return cmp.Or(cmp.Compare(a.born, b.born), a.pid-b.pid) })
	return members
}

// signal sends a signal, unless the pid has been reused by a process outside the tree.
func (p *process) signal(sig unix.Signal) {
	if spawn.IsLabel(p.label) {
		spawn.SignalListed([]int{p.pid}, spawn.LabelsOf(p.label).Has, sig)
	}
}
