package sockets

import (
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// keptSockets serves where pidfd_getfd is refused, as in Docker. The supervisor makes each socket, and keeps a copy
// until the socket connects or listens. From then on a copy would keep the socket open after the caller has closed it.
type keptSockets struct {
	isMember func(label uint64) bool

	mu       sync.Mutex             // also guards each keptSocket; see Network for the lock order
	sockets  map[uint64]*keptSocket // by inode
	sweepAt  int
	sweeping *time.Timer // nil unless a sweep is planned
	dials    int         // an epoll descriptor for the connects in progress, or -1
}

type keptSocket struct {
	table     *keptSockets
	inode     uint64
	fd        int // -1 once let go
	listening bool
	// engaged says that the socket has a port or is connecting, which other processes can notice.
	engaged bool
	// uncollected says that the socket connected in the background, so the next connect succeeds.
	uncollected bool
}

// settled is a socket that is connected or listening, and that the supervisor does not have.
type settled struct {
	listening bool
	kept      *keptSocket // nil if the supervisor never had it
}

func (settled) Error() string { return unix.EISCONN.Error() }

func (settled) Unwrap() error { return unix.EISCONN }

// collect reports, once, that a connect which was left in progress has succeeded.
func (s settled) collect() bool {
	if s.kept == nil {
		return false
	}
	s.kept.table.mu.Lock()
	defer s.kept.table.mu.Unlock()
	was := s.kept.uncollected
	s.kept.uncollected = false
	return was
}

const (
	firstSweep = 256
	// An engaged socket that the caller has closed lasts until the next sweep,
	// which comes soon after it was engaged and then at intervals.
	soonSweep, laterSweep = 100 * time.Millisecond, time.Second
)

func newKeptSockets(isMember func(uint64) bool) *keptSockets {
	return &keptSockets{isMember: isMember, sockets: map[uint64]*keptSocket{}, sweepAt: firstSweep, dials: -1}
}

// makeRoom counts one more copy. The sockets that callers have closed may be what uses up the descriptors.
func (k *keptSockets) makeRoom() error {
	if descriptors.Sockets.TryTake(1) {
		return nil
	}
	k.sweep()
	return descriptors.Sockets.Take(1)
}

// add takes over a socket that the caller now has too, and for which room has been made.
func (k *keptSockets) add(fd int) {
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

func (k *keptSockets) borrow(tid, fd int) (socket, error) {
	name, err := procfs.DescriptorPath(tid, fd)
	if err != nil || fd < 0 {
		return socket{}, unix.EBADF
	}
	inode, isSocket := procfs.SocketInode(name)
	if !isSocket {
		return socket{}, unix.ENOTSOCK
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := k.sockets[inode]
	switch {
	case kept == nil:
		return socket{}, settled{} // accepted, inherited or one of a pair
	case kept.fd < 0:
		return socket{}, settled{kept.listening, kept}
	}
	copied, err := procfs.Dup(kept.fd)
	return socket{fd: copied, kept: kept}, err
}

// letGo closes the kept copy, if there is one.
func (s socket) letGo(listening bool) {
	if s.kept == nil {
		return
	}
	s.kept.table.mu.Lock()
	defer s.kept.table.mu.Unlock()
	_ = unix.Close(s.kept.release())
	s.kept.listening, s.kept.uncollected = listening, false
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

// letGoWhenConnected watches, off the answering path, a connect in progress.
func (s socket) letGoWhenConnected() {
	if s.kept == nil {
		return
	}
	k := s.kept.table
	k.mu.Lock()
	defer k.mu.Unlock()
	fd, isConnected := s.kept.releaseIfConnected()
	if isConnected || s.kept.fd < 0 {
		_ = unix.Close(fd)
		return
	}
	k.engage(s.kept)
	if k.dials < 0 {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return // a sweep will find the socket
		}
		k.dials = epoll
		go k.watchDials()
	}
	// A socket's inode number has 32 bits. A socket that is dialled again is in the set already.
	event := unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: int32(s.kept.inode)}
	if unix.EpollCtl(k.dials, unix.EPOLL_CTL_ADD, s.kept.fd, &event) != nil {
		_ = unix.EpollCtl(k.dials, unix.EPOLL_CTL_MOD, s.kept.fd, &event)
	}
}

// watchDials takes one thread, however many connects are in progress.
func (k *keptSockets) watchDials() {
	events := make([]unix.EpollEvent, 64)
	for {
		n, _ := blocking.Call(func() (int, error) { return unix.EpollWait(k.dials, events, -1) })
		k.mu.Lock()
		for _, event := range events[:max(n, 0)] {
			if kept := k.sockets[uint64(uint32(event.Fd))]; kept != nil {
				if fd, isConnected := kept.releaseIfConnected(); isConnected {
					go socket{fd: fd}.close()
				}
			}
		}
		k.mu.Unlock()
	}
}

// noteBound sees to it that the port is freed if the caller closes the socket.
func (s socket) noteBound() {
	if s.kept == nil {
		return
	}
	s.kept.table.mu.Lock()
	defer s.kept.table.mu.Unlock()
	s.kept.table.engage(s.kept)
}

// engage must be called with the table's lock held. It does not postpone a planned sweep, since a stream of new
// sockets could then postpone the sweep for ever.
func (k *keptSockets) engage(kept *keptSocket) {
	kept.engaged = true
	if k.sweeping == nil {
		k.sweeping = time.AfterFunc(soonSweep, k.sweep)
	}
}

// sweep forgets the sockets that no process of the tree has any more. Closing is never trapped, so it must be polled.
func (k *keptSockets) sweep() {
	for _, fd := range k.releaseUnheld() {
		_ = unix.Close(fd)
	}
}

func (k *keptSockets) releaseUnheld() (fds []int) {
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

func (k *keptSockets) noteHeld(held map[uint64]bool) {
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
