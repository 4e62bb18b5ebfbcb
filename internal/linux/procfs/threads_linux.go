package procfs

import (
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Exists reports whether a thread or process has this id.
func Exists(tid int) bool { return tid > 0 && unix.Kill(tid, 0) != unix.ESRCH }

// Threads lists the threads of the process that a thread belongs to.
func Threads(tid int) (tids []int) {
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(tid) + "/task")
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			tids = append(tids, id)
		}
	}
	return tids
}

// ByThread keeps a value for some threads, and in time forgets the threads that have ended.
// While it is empty, a lookup takes no lock.
type ByThread[V any] struct {
	size atomic.Int32

	mu      sync.Mutex
	values  map[int]V
	pruneAt int
}

func (b *ByThread[V]) Set(tid int, value V) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.values == nil {
		b.values = map[int]V{}
	}
	if len(b.values) >= b.pruneAt {
		maps.DeleteFunc(b.values, func(tid int, _ V) bool { return !Exists(tid) })
		b.pruneAt = 2*len(b.values) + 64
	}
	b.values[tid] = value
	b.size.Store(int32(len(b.values)))
}

func (b *ByThread[V]) Get(tid int) (value V, ok bool) {
	if b.size.Load() == 0 {
		return value, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	value, ok = b.values[tid]
	return value, ok
}

func (b *ByThread[V]) Delete(tid int) {
	if b.size.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.values, tid)
	b.size.Store(int32(len(b.values)))
}

// maxLooks bounds the wait for a thread to fall asleep, which it does just after it has sent its request.
const maxLooks = 200

// WaitingCall returns the system call in which a thread waits for this process.
func WaitingCall(tid int) (number int, args [6]uint64, isWaiting bool) {
	text, _ := Read(tid, "syscall")
	for looks := 1; strings.HasPrefix(text, "running") && looks < maxLooks; looks++ {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(looks) * 1000}, nil) // it may need this very processor
		text, _ = Read(tid, "syscall")
	}
	_, err := fmt.Sscan(text, &number, &args[0], &args[1], &args[2], &args[3], &args[4], &args[5])
	return number, args, err == nil
}
