package guard

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// maxWatched leaves most of the user's inotify watches to other programs, and lets two events a watch fit the queue.
const maxWatched = 4096

// watched tracks files without a descriptor for each. An inotify watch keeps its inode from being freed, and the kernel
// queues an event for the end of the watch before it frees the inode.
type watched struct {
	inotify int
	files   map[int]resolve.ID // by watch; nil until there is an inotify descriptor
	isKnown map[resolve.ID]bool
}

// add reports whether the file of a handle is watched from now on.
func (w *watched) add(handle int, id resolve.ID) bool {
	if w.files == nil {
		inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return false
		}
		*w = watched{inotify, map[int]resolve.ID{}, map[resolve.ID]bool{}}
	}
	w.dropEnded()
	if len(w.isKnown) >= maxWatched {
		return false
	}
	watch, err := unix.InotifyAddWatch(w.inotify, procfs.OwnDescriptor(handle), unix.IN_DELETE_SELF)
	if err == nil {
		w.files[watch], w.isKnown[id] = id, true
	}
	return err == nil
}

func (w *watched) has(id resolve.ID) bool {
	if w.isKnown[id] {
		w.dropEnded()
	}
	return w.isKnown[id]
}

// forget does not remove the watch, which ends when its file is deleted.
func (w *watched) forget(id resolve.ID) { delete(w.isKnown, id) }

func (w *watched) dropEnded() {
	var events [256 * unix.SizeofInotifyEvent]byte // none has a name
	for {
		n, err := unix.Read(w.inotify, events[:])
		if err == unix.EAGAIN {
			return
		} else if err != nil {
			w.close()
			return
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			watch := int(int32(binary.NativeEndian.Uint32(events[at:])))
			if watch < 0 {
				w.close() // the queue has overflowed, so any of the files may be gone
				return
			}
			if id, isThere := w.files[watch]; isThere {
				delete(w.isKnown, id)
				delete(w.files, watch)
			}
		}
	}
}

func (w *watched) close() {
	if w.files != nil {
		_ = unix.Close(w.inotify)
	}
	*w = watched{}
}
