package view

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/contain/contain/internal/core/resolve"
)

// maxMoved is how many of the latest moves are remembered.
const maxMoved = 256

// moved has the paths of the files that have been renamed from one mount into another. The kernel has no path for a
// descriptor that was opened on such a file before.
type moved = *lru.Cache[resolve.ID, string]

func newMoved() moved {
	latest, _ := lru.New[resolve.ID, string](maxMoved) // it fails only for a size below one
	return latest
}

// noteMove records the new path of a file that is about to leave its mount.
func (v *View) noteMove(id resolve.ID, canonical string) { v.moved.Add(id, canonical) }

// Moved returns the path of a file that has been moved out of its mount, or "".
func (v *View) Moved(id resolve.ID) string {
	canonical, _ := v.moved.Peek(id)
	return canonical
}
