package seccomp

import (
	"path"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
)

// sharedMemory is the directory that a session has in the place of /dev/shm. It lies in the host's /dev/shm, or in the
// parent session's, and is made on first use. No Landlock rule covers it, so the supervisor performs every operation in
// it.
type sharedMemory struct {
	path string

	mu      sync.Mutex // guards the rest
	dir     *scratch.Dir
	removed bool
}

// SharedMemoryOf returns where an outermost session's /dev/shm is kept.
func SharedMemoryOf(sessionID string) string {
	return path.Join(resolve.SharedMemory, scratch.Name(sessionID))
}

func (b *Sandbox) planSharedMemory() {
	b.shm.path = SharedMemoryOf(b.session.ID)
	if b.session.Parent != nil {
		b.shm.path = path.Join(SandboxOf(b.session.Parent).shm.path, scratch.Name(b.session.ID))
	}
	b.session.Policy.AddPrivate(b.shm.path)
}

// SharedMemoryPath returns where the session's /dev/shm is, or would be.
func (b *Sandbox) SharedMemoryPath() string { return b.shm.path }

// PrivateShm returns where a path in /dev/shm is looked up, or "" if the path was granted there by name.
func (b *Sandbox) PrivateShm(rest string) string {
	if b.session.Learning || b.session.Policy.ShowsThrough(resolve.SharedMemory, rest) {
		return ""
	}
	b.makeSharedMemory()
	return b.shm.path
}

// makeSharedMemory ignores a failure: the lookup that follows then fails.
func (b *Sandbox) makeSharedMemory() {
	if b.session.Parent != nil {
		SandboxOf(b.session.Parent).makeSharedMemory()
	}
	m := &b.shm
	m.mu.Lock()
	defer m.mu.Unlock()
	isMounted := b.session.Parent == nil && b.source.mounts != nil && b.source.mounts.HasSharedMemory()
	if m.dir == nil && !m.removed && !isMounted {
		m.dir, _ = scratch.Make(m.path)
	}
}

func (m *sharedMemory) remove() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removed = true
	if m.dir != nil {
		_ = m.dir.Remove()
		m.dir = nil
	}
}
