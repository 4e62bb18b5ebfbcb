package recorder

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

// IsToldOutcomes says that a witness hears whether a call was made, before the caller goes on.
const IsToldOutcomes = true

// watcher reads inotify's events on the files that are open. All its methods but wait need the recorder's mu.
type watcher struct {
	// descriptor is one more than inotify's, or zero while there is none.
	descriptor atomic.Int32
	byWatch    map[int32]*unsettled
	events     []byte
}

func (w *watcher) fd() int { return int(w.descriptor.Load()) - 1 }

// add leaves the file unwatched if the user has used up inotify's instances or watches.
func (w *watcher) add(u *unsettled) {
	if w.fd() < 0 {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return
		}
		w.byWatch, w.events = map[int32]*unsettled{}, make([]byte, 16<<10)
		w.descriptor.Store(int32(fd) + 1)
	}
	const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_DONT_FOLLOW | unix.IN_MASK_CREATE
	if watch, err := unix.InotifyAddWatch(w.fd(), u.names[0].Name, events); err == nil {
		u.watch, w.byWatch[int32(watch)] = int32(watch), u
	}
}

func (w *watcher) remove(u *unsettled) {
	if u.watch != 0 {
		_, _ = unix.InotifyRmWatch(w.fd(), uint32(u.watch)) // the kernel has removed the watch of a deleted file
		delete(w.byWatch, u.watch)
		u.watch = 0
	}
}

// drain counts the events so far. An event on a watched file has no name, so all have one size.
func (w *watcher) drain() {
	for n := len(w.events); n > 0 && n == len(w.events); {
		n, _ = unix.Read(w.fd(), w.events)
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			watch, mask := binary.NativeEndian.Uint32(w.events[at:]), binary.NativeEndian.Uint32(w.events[at+4:])
			w.count(w.byWatch[int32(watch)], mask)
		}
	}
}

func (w *watcher) count(u *unsettled, mask uint32) {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		for _, u := range w.byWatch {
			w.remove(u)
		}
	case u == nil:
	case mask&unix.IN_MODIFY != 0 && u.closes < u.opens:
		u.isModified = true
	case mask&unix.IN_MODIFY != 0:
		u.isDisturbed = true
	case mask&unix.IN_CLOSE_WRITE != 0:
		u.hasNewClose, u.isDisturbed = true, u.isDisturbed || u.closes >= u.opens
		u.closes++
	}
}

// wait reports whether there are events.
func (w *watcher) wait(limit time.Duration) bool {
	n, _ := blocking.Poll([]unix.PollFd{{Fd: int32(w.fd()), Events: unix.POLLIN}}, int(limit.Milliseconds()))
	return n > 0
}

// close does not wait, since the kernel can take some milliseconds to free the watches.
func (w *watcher) close() {
	if fd := int(w.descriptor.Swap(0)) - 1; fd >= 0 {
		w.events = nil
		go unix.Close(fd) //nolint:errcheck // nothing was written to it
	}
}
