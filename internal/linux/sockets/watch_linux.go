package sockets

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/procfs"
)

// watchSize weighs the supervisor's descriptors, which all of a session's processes
// draw on, against the length of the list that each look has to read.
const watchSize = 32

// watch follows some listening sockets through an epoll descriptor, which does not keep them open.
type watch struct {
	epoll        int
	added, inUse int
}

func newWatch() (*watch, error) {
	if err := descriptors.Sockets.Take(1); err != nil {
		return nil, err
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		descriptors.Sockets.Release(1)
		descriptors.NoteError(err)
		return nil, err
	}
	return &watch{epoll: epoll}, nil
}

func (w *watch) hasRoom() bool { return w != nil && w.inUse > 0 && w.added < watchSize }

// add cannot be undone, since that would take the socket's descriptor. If it fails, the socket counts as closed.
func (w *watch) add(socket int, cookie uint64) {
	w.added++
	w.inUse++
	event := unix.EpollEvent{Events: unix.EPOLLOUT, Fd: int32(cookie), Pad: int32(cookie >> 32)}
	_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, socket, &event)
}

// drop gives up one socket's share.
func (w *watch) drop() {
	w.inUse--
	if w.inUse == 0 {
		_ = unix.Close(w.epoll)
		descriptors.Sockets.Release(1)
	}
}

// isListening relies on a closed socket leaving the set. A socket that was shut down stays, and
// reports a hang-up.
func (w *watch) isListening(cookie uint64) bool {
	info, _ := procfs.DescriptorInfo(os.Getpid(), w.epoll)
	events := make([]unix.EpollEvent, watchSize)
	count, err := unix.EpollWait(w.epoll, events, 0)
	isHangUp := func(e unix.EpollEvent) bool { return e.Fd == int32(cookie) }
	if err != nil || slices.ContainsFunc(events[:count], isHangUp) {
		return false
	}
	words, wanted := strings.Fields(string(info)), strconv.FormatUint(cookie, 16)
	for i := 1; i < len(words); i++ {
		if words[i-1] == "data:" && words[i] == wanted {
			return true
		}
	}
	return false
}
