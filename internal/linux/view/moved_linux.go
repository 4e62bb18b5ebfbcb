package view

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// maxMoved is how many of the latest moves are remembered.
const maxMoved = 32

// moved are the files that have been renamed from one mount into another. The kernel has no path for a descriptor
// that was opened on such a file before, so the host's handle is kept.
type moved struct {
	mu     sync.Mutex
	latest []movedFile
}

type movedFile struct {
	id     resolve.ID
	handle int
}

// NoteMove takes an object that is about to leave its mount.
func (v *View) NoteMove(o *resolve.Object) {
	handle, err := resolve.Pin(o.Path)
	if err != nil {
		return
	}
	m := &v.moved
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest = append(m.latest, movedFile{o.Stat().ID, handle}); len(m.latest) > maxMoved {
		_ = unix.Close(m.latest[0].handle)
		m.latest = m.latest[1:]
	}
}

// Moved implements resolve.Mounts.
func (v *View) Moved(id resolve.ID) (canonical string) {
	m := &v.moved
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range m.latest {
		if file.id == id {
			canonical, _ = procfs.OwnDescriptorPath(file.handle)
		}
	}
	return canonical
}

func (m *moved) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range m.latest {
		_ = unix.Close(file.handle)
	}
	m.latest = nil
}
