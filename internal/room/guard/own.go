package guard

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/resolve"
)

var ownFileBudget = &descriptors.Use{Name: "files that the session made under hidden names", Percent: 10}

// ownership is the files that the session made under hidden names.
type ownership struct {
	mu sync.Mutex // protects the fields below; takeDescriptor, drop and has require it
	// kept are the files under hidden names. Each is kept open, because otherwise its inode
	// could be freed, and its number given to the user's next secret.
	kept map[resolve.ID]int
	// watched are the files under hidden names for which there was no descriptor to spare.
	watched watched
	// dropAt is how many more files may come before kept is next searched for deleted files.
	dropAt   int
	isClosed bool
}

// keep makes the file at a path the session's own, if the file still has the ID that was judged.
func (o *ownership) keep(canonical string, id resolve.ID) {
	handle, err := resolve.Pin(canonical)
	if err != nil {
		descriptors.NoteError(err)
		return
	}
	st, err := resolve.Fstat(handle)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil || st.ID != id || o.isClosed || o.has(id):
	case o.takeDescriptor():
		if o.kept == nil {
			o.kept = map[resolve.ID]int{}
		}
		o.kept[id] = handle
		return
	case !o.watched.add(handle, id):
		ownFileBudget.NoteShortage() // the file is hidden, as if someone else had made it
	}
	_ = unix.Close(handle)
}

func (o *ownership) takeDescriptor() bool {
	if o.dropAt--; o.dropAt < 0 {
		for id, handle := range o.kept {
			if st, err := resolve.Fstat(handle); err != nil || st.Links == 0 {
				o.drop(id)
			}
		}
		o.dropAt = len(o.kept)
	}
	return ownFileBudget.TryTake(1)
}

func (o *ownership) drop(id resolve.ID) {
	if handle, isKept := o.kept[id]; isKept {
		_ = unix.Close(handle)
		ownFileBudget.Release(1)
		delete(o.kept, id)
	}
}

func (o *ownership) has(id resolve.ID) bool {
	_, isKept := o.kept[id]
	return isKept || o.watched.has(id)
}

func (o *ownership) hasKept(id resolve.ID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.has(id)
}

func (o *ownership) forget(id resolve.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drop(id)
	o.watched.forget(id)
}

func (o *ownership) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.kept {
		o.drop(id)
	}
	o.watched.close()
	o.isClosed = true
}
