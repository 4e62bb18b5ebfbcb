package procfs

import (
	"maps"
	"os"
	"strconv"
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
