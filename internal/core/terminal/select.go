package terminal

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

// selectLimit is FD_SETSIZE.
const selectLimit = 1024

// awaitBySelect is await for a system whose poll does not work on /dev/tty.
func awaitBySelect(fd int, events int16, stop, timeout int) (ready, stopped bool) {
	var readable, writable unix.FdSet
	watched := &readable
	if events == unix.POLLOUT {
		watched = &writable
	}
	err := blocking.Call(func() error {
		if fd != none {
			watched.Set(fd)
		}
		if stop != none {
			readable.Set(stop)
		}
		var limit *unix.Timeval
		if timeout != forever {
			limit = new(unix.NsecToTimeval(int64(timeout) * int64(time.Millisecond)))
		}
		_, err := unix.Select(max(fd, stop)+1, &readable, &writable, nil, limit)
		return err
	})
	if err != nil {
		return false, true // a descriptor has been closed, so the relay is over
	}
	return fd != none && watched.IsSet(fd), stop != none && readable.IsSet(stop)
}
