package seccomp

import (
	"path"
	"strings"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
)

// sharedMemory is the directory that stands in for /dev/shm. It lies in the
// real one, or in the parent session's, and is made on first use. No Landlock
// rule covers it: every operation in it is performed by the supervisor.
type sharedMemory struct {
	path string

	mu      sync.Mutex
	dir     *scratch.Dir
	removed bool
}

func (b *Sandbox) planSharedMemory() {
	parent := resolve.SharedMemory
	if b.parent != nil {
		parent = b.parent.shm.path
	}
	b.shm.path = path.Join(parent, scratch.Name(b.session.ID))
	b.session.Policy.AddPrivate(b.shm.path)
}

// SharedMemoryPath returns where the private /dev/shm is, or would be.
func (b *Sandbox) SharedMemoryPath() string { return b.shm.path }

// PrivateShm redirects all of /dev/shm but what was granted there by name.
func (b *Sandbox) PrivateShm(rest string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
	reach := b.session.Policy.Reach(path.Join(resolve.SharedMemory, name))
	isGranted := reach.Root != nil && resolve.Within(reach.Root.Path, resolve.SharedMemory)
	if isGranted || reach.Ancestor && name != "" && name != "." || b.session.Advisory {
		return ""
	}
	b.makeSharedMemory()
	return b.shm.path
}

// makeSharedMemory leaves a failure for the lookup to meet.
func (b *Sandbox) makeSharedMemory() {
	if b.parent != nil {
		b.parent.makeSharedMemory()
	}
	m := &b.shm
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir == nil && !m.removed {
		m.dir, _ = scratch.Make(m.path)
	}
}

func (m *sharedMemory) remove() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.removed = true; m.dir != nil {
		_ = m.dir.Remove()
		m.dir = nil
	}
}
