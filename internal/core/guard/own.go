package guard

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// Past these bounds, a file is guarded as if someone else had made it.
const (
	maxKept = 2048
	maxMade = 1 << 16
)

// ownership is the guarded files that the session made.
type ownership struct {
	mu sync.Mutex
	// kept are those under hidden names. Each is held open: otherwise its inode
	// could be freed, and its number given to the user's next secret.
	kept map[resolve.ID]int
	// made are git's files, which the session may remove again.
	made     map[resolve.ID]bool
	isClosed bool
}

// keep makes the file at a path the session's own, if it is the one that was judged.
func (o *ownership) keep(canonical string, id resolve.ID) {
	handle, err := resolve.Pin(canonical)
	if err != nil {
		return
	}
	st, err := resolve.Fstat(handle)
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.kept) >= maxKept {
		o.dropRemoved()
	}
	if _, isKept := o.kept[id]; isKept || err != nil || st.ID != id || len(o.kept) >= maxKept || o.isClosed {
		_ = unix.Close(handle)
		return
	}
	if o.kept == nil {
		o.kept = map[resolve.ID]int{}
	}
	o.kept[id] = handle
}

func (o *ownership) dropRemoved() {
	for id, handle := range o.kept {
		if st, err := resolve.Fstat(handle); err != nil || st.Links == 0 {
			_ = unix.Close(handle)
			delete(o.kept, id)
		}
	}
}

func (o *ownership) hasKept(id resolve.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, isKept := o.kept[id]
	return isKept
}

func (o *ownership) hasMade(id resolve.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.made[id]
}

func (o *ownership) noteMade(id resolve.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.made == nil || len(o.made) >= maxMade {
		o.made = map[resolve.ID]bool{}
	}
	o.made[id] = true
}

func (o *ownership) forget(id resolve.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.made, id)
	if handle, isKept := o.kept[id]; isKept {
		_ = unix.Close(handle)
		delete(o.kept, id)
	}
}

func (o *ownership) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, handle := range o.kept {
		_ = unix.Close(handle)
	}
	o.kept, o.isClosed = nil, true
}
