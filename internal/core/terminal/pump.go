package terminal

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

const (
	forever = -1
	// backgroundPoll is how often, in milliseconds, a background job looks whether
	// it has been brought to the foreground. A job that was running gets no signal for that.
	backgroundPoll = 100
	// maxDrain bounds a drain, in reads, against a writer that never stops. It
	// is more than a pipe or a pty holds.
	maxDrain = 1024
)

// await waits for fd to be ready, and reports whether stop was closed instead.
func await(fd int, events int16, stop, timeout int) (ready, stopped bool) {
	if runtime.GOOS == "darwin" && max(fd, stop) < selectLimit {
		return awaitBySelect(fd, events, stop, timeout)
	}
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(stop), Events: unix.POLLIN}}
	_, _ = blocking.Poll(fds, timeout)
	return fds[0].Revents != 0, fds[1].Revents != 0
}

// selectLimit is FD_SETSIZE.
const selectLimit = 1024

// awaitBySelect is await for a system whose poll does not work on /dev/tty.
func awaitBySelect(fd int, events int16, stop, timeout int) (ready, stopped bool) {
	var readable, writable unix.FdSet
	watched := &readable
	if events == unix.POLLOUT {
		watched = &writable
	}
	_, err := blocking.Call(func() (int, error) {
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
		return unix.Select(max(fd, stop)+1, &readable, &writable, nil, limit)
	})
	if err != nil {
		return false, true // a descriptor has been closed, so the relay is over
	}
	return fd != none && watched.IsSet(fd), stop != none && readable.IsSet(stop)
}

// transfer reads or writes a descriptor that may wait, as the user's terminal does after Ctrl-S.
func transfer(call func(int, []byte) (int, error), fd int, data []byte) (int, error) {
	return blocking.Call(func() (int, error) { return call(fd, data) })
}

func writeAll(fd int, data []byte, stop int) error {
	for len(data) > 0 {
		n, err := transfer(unix.Write, fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN):
			if _, stopped := await(fd, unix.POLLOUT, stop, forever); stopped {
				return err
			}
		case err != nil:
			return err
		default:
			data = data[n:]
		}
	}
	return nil
}

// output copies one of the command's streams to the user's terminal.
type output struct {
	from, to int
	watcher  Interceptor // or nil

	mu  sync.Mutex
	buf [16 << 10]byte
}

func (o *output) pump(stop int) {
	for {
		_, stopped := await(o.from, unix.POLLIN, stop, forever)
		if !o.drain() || stopped {
			return
		}
	}
}

// drain copies what has been written so far, and reports whether more can come.
func (o *output) drain() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for range maxDrain {
		if ready, _ := await(o.from, unix.POLLIN, none, 0); !ready {
			break
		}
		n, err := unix.Read(o.from, o.buf[:])
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if n <= 0 {
			return false
		}
		if o.watcher != nil {
			o.watcher.WatchOutput(o.buf[:n])
		}
		_ = writeAll(o.to, o.buf[:n], none) // a terminal that is gone must not block the command
	}
	return true
}

// pumpInput copies typed bytes to the command, but only while they are meant for it.
func (r *Relay) pumpInput() {
	buf := make([]byte, 4096)
	for watched := r.user.fd; ; {
		timeout := forever
		if !r.user.hasKeyboard() {
			watched, timeout = none, backgroundPoll
		} else if watched == none {
			watched = r.user.fd
			r.Resize() // a background job is not told of a new size
		}
		if r.user.isBorrowed() {
			timeout = backgroundPoll
		}
		ready, stopped := await(watched, unix.POLLIN, r.stop[0], timeout)
		if stopped {
			return
		}
		if !ready || !r.user.hasKeyboard() {
			continue
		}
		n, err := transfer(unix.Read, r.user.fd, buf)
		switch {
		case errors.Is(err, unix.EAGAIN):
		case n > 0 && r.interceptor != nil && r.interceptor.TakeInput(buf[:n]):
		case n > 0:
			r.noteKeys(buf[:n])
			if writeAll(r.input, buf[:n], r.stop[0]) != nil {
				return
			}
		case r.master == nil:
			_ = unix.Close(r.input) // Ctrl-D
			return
		case errors.Is(err, unix.EBADF):
			return // the terminal is open for writing only
		default:
			close(r.Hangup)
			return
		}
	}
}

func (r *Relay) noteKeys(keys []byte) {
	modes, err := unix.IoctlGetTermios(r.Controlling, getModes)
	if err == nil && modes.Lflag&unix.ISIG != 0 && slices.Contains(keys, modes.Cc[unix.VINTR]) {
		r.sawInterruptKey.Store(true)
	}
}
