package view

import (
	"slices"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
)

// maxMoved is how many of the latest moves are remembered.
const maxMoved = 256

// moved are the files that have been renamed from one mount into another. The kernel
// has no path for a descriptor that was opened on such a file before.
type moved struct {
	mu     sync.Mutex
	latest []movedFile
}

type movedFile struct {
	id resolve.ID
	to string
}

// NoteMove takes a file that is about to leave its mount.
func (v *View) NoteMove(id resolve.ID, canonical string) {
	m := &v.moved
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = append(m.latest[max(0, len(m.latest)+1-maxMoved):], movedFile{id, canonical})
}

// Moved implements resolve.Mounts.
func (v *View) Moved(id resolve.ID) string {
	m := &v.moved
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range slices.Backward(m.latest) {
		if file.id == id {
			return file.to
		}
	}
	return ""
}
