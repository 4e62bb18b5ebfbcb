package keptsockets

import (
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// table implements sockets.Keeper, which describes its exported methods and those of keptSocket.
type table struct {
	isMember func(label uint64) bool

	mu       sync.Mutex             // also guards each keptSocket; no other lock is taken under mu
	sockets  map[uint64]*keptSocket // by inode
	sweepAt  int
	sweeping *time.Timer // nil unless a sweep is planned
	dials    int         // an epoll descriptor for the connects in progress, or -1
}

type keptSocket struct {
	table     *table
	inode     uint64
	fd        int // -1 once let go
	listening bool
	// engaged says that the socket has a port or is connecting, which other processes can notice.
	engaged bool
	// uncollected says that the socket connected in the background, so the next connect succeeds.
	uncollected bool
}

// collect reports, once, that a connect which was left in progress has succeeded.
func (s *keptSocket) collect() bool {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	was := s.uncollected
	s.uncollected = false
	return was
}

const (
	firstSweep = 256
	// An engaged socket that the caller has closed lasts until the next sweep,
	// which comes soon after it was engaged and then at intervals.
	soonSweep, laterSweep = 100 * time.Millisecond, time.Second
)

func (r room) Ready() error {
	if r.Plan.Traps.Sockets {
		seccomp.HooksOf(r.Session).NewKeeper = newTable
	}
	return nil
}

func newTable(server *trap.Server) sockets.Keeper {
	return &table{isMember: server.Labels.Has, sockets: map[uint64]*keptSocket{}, sweepAt: firstSweep, dials: -1}
}

func (k *table) Give(c *trap.Call, fd int, closeOnExec bool) trap.Reply {
	if err := k.makeRoom(); err != nil {
		_ = unix.Close(fd)
		return trap.Failure(err)
	}
	number, err := c.Listener.Install(c.ID, fd, closeOnExec)
	if err != nil {
		descriptors.Sockets.Release(1)
		_ = unix.Close(fd)
		return trap.Failure(err)
	}
	k.add(fd)
	return trap.Result(number, nil)
}

// makeRoom counts one more copy. The sockets that callers have closed may be what uses up the descriptors.
func (k *table) makeRoom() error {
	if descriptors.Sockets.TryTake(1) {
		return nil
	}
	k.sweep()
	return descriptors.Sockets.Take(1)
}

// add takes over a socket that the caller now has too, and for which room has been made.
func (k *table) add(fd int) {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)
	k.mu.Lock()
	k.sockets[st.Ino] = &keptSocket{table: k, inode: st.Ino, fd: fd}
	isDue := len(k.sockets) >= k.sweepAt
	k.mu.Unlock()
	if isDue {
		k.sweep()
	}
}

func (k *table) Borrow(tid, fd int) (int, sockets.Kept, error) {
	name, err := procfs.DescriptorPath(tid, fd)
	if err != nil || fd < 0 {
		return -1, nil, unix.EBADF
	}
	inode, isSocket := procfs.SocketInode(name)
	if !isSocket {
		return -1, nil, unix.ENOTSOCK
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := k.sockets[inode]
	switch {
	case kept == nil:
		return -1, nil, sockets.Settled{} // accepted, inherited or one of a pair
	case kept.fd < 0:
		return -1, nil, sockets.Settled{IsListening: kept.listening, Collect: kept.collect}
	}
	copied, err := procfs.Dup(kept.fd)
	return copied, kept, err
}

func (s *keptSocket) LetGo(listening bool) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	_ = unix.Close(s.release())
	s.listening, s.uncollected = listening, false
}

// release gives up the copy, or -1. The table's lock must be held. The last close
// of a socket must not be made under that lock, since SO_LINGER can make the close wait.
func (s *keptSocket) release() (fd int) {
	fd, s.fd = s.fd, -1
	if fd >= 0 {
		descriptors.Sockets.Release(1)
	}
	return fd
}

// releaseIfConnected must be called with the table's lock held. It leaves SO_ERROR for the caller to
// read, and keeps a socket that failed, which may be used again.
func (s *keptSocket) releaseIfConnected() (fd int, isConnected bool) {
	if _, err := unix.Getpeername(s.fd); err != nil {
		return -1, false
	}
	s.uncollected = true
	return s.release(), true
}

func (s *keptSocket) LetGoWhenConnected() {
	k := s.table
	k.mu.Lock()
	defer k.mu.Unlock()
	fd, isConnected := s.releaseIfConnected()
	if isConnected || s.fd < 0 {
		_ = unix.Close(fd)
		return
	}
	k.engage(s)
	if k.dials < 0 {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return // a sweep will find the socket
		}
		k.dials = epoll
		go k.watchDials()
	}
	// A socket's inode number has 32 bits. A socket that is dialled again is in the set already.
	event := unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: int32(s.inode)}
	if unix.EpollCtl(k.dials, unix.EPOLL_CTL_ADD, s.fd, &event) != nil {
		_ = unix.EpollCtl(k.dials, unix.EPOLL_CTL_MOD, s.fd, &event)
	}
}

// watchDials takes one thread, however many connects are in progress.
func (k *table) watchDials() {
	events := make([]unix.EpollEvent, 64)
	for {
		n, _ := blocking.Call(func() (int, error) { return unix.EpollWait(k.dials, events, -1) })
		k.mu.Lock()
		for _, event := range events[:max(n, 0)] {
			if kept := k.sockets[uint64(uint32(event.Fd))]; kept != nil {
				if fd, isConnected := kept.releaseIfConnected(); isConnected {
					go func() { _ = unix.Close(fd) }()
				}
			}
		}
		k.mu.Unlock()
	}
}

func (s *keptSocket) Sweep() { s.table.sweep() }

func (s *keptSocket) NoteBound() {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.table.engage(s)
}

// engage must be called with the table's lock held. It does not postpone a planned sweep, since a stream of new
// sockets could then postpone the sweep for ever.
func (k *table) engage(kept *keptSocket) {
	kept.engaged = true
	if k.sweeping == nil {
		k.sweeping = time.AfterFunc(soonSweep, k.sweep)
	}
}

// sweep forgets the sockets that no process of the tree has any more. Closing is never trapped, so it must be polled.
func (k *table) sweep() {
	for _, fd := range k.releaseUnheld() {
		_ = unix.Close(fd)
	}
}

func (k *table) releaseUnheld() (fds []int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Twice, so that a socket on its way from a parent to a child is seen in either process.
	held := map[uint64]bool{}
	k.noteHeld(held)
	k.noteHeld(held)
	anyEngaged := false
	for inode, kept := range k.sockets {
		if !held[inode] {
			fds = append(fds, kept.release())
			delete(k.sockets, inode)
		}
		anyEngaged = anyEngaged || kept.engaged && kept.fd >= 0
	}
	k.sweepAt = max(firstSweep, 2*len(k.sockets))
	if k.sweeping != nil {
		k.sweeping.Stop()
	}
	k.sweeping = nil
	if anyEngaged {
		k.sweeping = time.AfterFunc(laterSweep, k.sweep)
	}
	return fds
}

func (k *table) noteHeld(held map[uint64]bool) {
	pids, _ := procfs.Processes()
	for _, pid := range pids {
		if label, err := spawn.LabelOf(pid); err != nil || !k.isMember(label) {
			continue
		}
		entries, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/fd")
		for _, entry := range entries {
			fd, _ := strconv.Atoi(entry.Name())
			name, _ := procfs.DescriptorPath(pid, fd)
			if inode, isSocket := procfs.SocketInode(name); isSocket {
				held[inode] = true
			}
		}
	}
}
