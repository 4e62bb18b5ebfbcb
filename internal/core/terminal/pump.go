package terminal

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

const (
	// None is the descriptor that is never ready, and forever is the timeout that never ends.
	None, forever = -1, -1
	// backgroundPoll is how often, in milliseconds, a background job looks whether it has been brought to the
	// foreground. A job that was running gets no signal for that.
	backgroundPoll = 100
	// maxDrain bounds a drain, in reads, against a writer that never stops. It is more than a pipe or a pty holds.
	maxDrain = 1024
	// selectLimit is FD_SETSIZE.
	selectLimit = 1024
)

// Await waits for fd to be ready or for stop to be readable. The timeout is in milliseconds.
func Await(fd int, events int16, stop, timeout int) (ready, stopped bool) {
	if runtime.GOOS == "darwin" && max(fd, stop) < selectLimit {
		return awaitBySelect(fd, events, stop, timeout)
	}
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(stop), Events: unix.POLLIN}}
	_, _ = blocking.Poll(fds, timeout)
	return fds[0].Revents != 0, fds[1].Revents != 0
}

// awaitBySelect is Await for a system whose poll does not work on /dev/tty.
func awaitBySelect(fd int, events int16, stop, timeout int) (ready, stopped bool) {
	var readable, writable unix.FdSet
	watched := &readable
	if events == unix.POLLOUT {
		watched = &writable
	}
	_, err := blocking.Call(func() (int, error) {
		if fd != None {
			watched.Set(fd)
		}
		if stop != None {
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
	return fd != None && watched.IsSet(fd), stop != None && readable.IsSet(stop)
}

// Transfer reads or writes a descriptor that may wait, as the user's terminal does after Ctrl-S.
func Transfer(call func(int, []byte) (int, error), fd int, data []byte) (int, error) {
	return blocking.Call(func() (int, error) { return call(fd, data) })
}

// WriteAll writes data, unless stop becomes readable while fd is full.
func WriteAll(fd int, data []byte, stop int) error {
	for len(data) > 0 {
		n, err := Transfer(unix.Write, fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN):
			if _, stopped := Await(fd, unix.POLLOUT, stop, forever); stopped {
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

// Output copies one of the command's streams to the user's terminal.
type Output struct {
	From, To int
	Watcher  Interceptor // or nil

	// The lock is held while bytes are copied. The locks of the Watcher are taken after it.
	sync.Mutex
	buf [16 << 10]byte
}

func (o *Output) pump(stop int) {
	for {
		_, stopped := Await(o.From, unix.POLLIN, stop, forever)
		if !o.drain() || stopped {
			return
		}
	}
}

// drain copies what has been written so far, and reports whether more can come.
func (o *Output) drain() bool {
	o.Lock()
	defer o.Unlock()
	for range maxDrain {
		if ready, _ := Await(o.From, unix.POLLIN, None, 0); !ready {
			break
		}
		n, err := unix.Read(o.From, o.buf[:])
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if n <= 0 {
			return false
		}
		if o.Watcher != nil {
			o.Watcher.WatchOutput(o.buf[:n])
		}
		_ = WriteAll(o.To, o.buf[:n], None) // a terminal that is gone must not block the command
	}
	return true
}

// ReadTyped waits for typed bytes, and reads them only while isOurs says that they are meant for the command.
// isOurs also says whether it must be asked again at intervals. The error is ErrStopped once stop is readable.
func ReadTyped(fd, stop int, buf []byte, isOurs func() (ours, mustPoll bool)) (int, error) {
	for {
		watched, timeout := fd, forever
		if ours, mustPoll := isOurs(); !ours {
			watched, timeout = None, backgroundPoll
		} else if mustPoll {
			timeout = backgroundPoll
		}
		ready, stopped := Await(watched, unix.POLLIN, stop, timeout)
		if stopped {
			return 0, ErrStopped
		} else if !ready {
			continue
		}
		if ours, _ := isOurs(); ours {
			if n, err := Transfer(unix.Read, fd, buf); !errors.Is(err, unix.EAGAIN) {
				return n, err
			}
		}
	}
}

var ErrStopped = errors.New("the relay has ended")

// InForeground reports whether using a terminal would not stop this job. A terminal that is not our controlling
// terminal has no job control.
func InForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

// pipedKeyboard is the Keyboard of a command that has no pty. It leaves the modes of the user's terminal alone.
type pipedKeyboard struct {
	relay    *Relay
	from, to int  // the user's terminal and the command's standard input, or None if that input is not relayed
	isShared bool // other programs of a pipeline may be using the terminal
}

func (*pipedKeyboard) Resize()               {}
func (*pipedKeyboard) Pause() bool           { return false }
func (*pipedKeyboard) Resume()               {}
func (*pipedKeyboard) SawInterruptKey() bool { return false }
func (*pipedKeyboard) Close()                {}

func (k *pipedKeyboard) Begin(interceptor Interceptor, stop int) {
	if interceptor != nil {
		interceptor.Attach(nil, k.relay.HasTerminal)
	}
	if k.to != None {
		go k.pump(stop)
	}
}

func (k *pipedKeyboard) pump(stop int) {
	buf := make([]byte, 4096)
	for {
		n, err := ReadTyped(k.from, stop, buf, k.isOurs)
		if n <= 0 && !errors.Is(err, ErrStopped) {
			_ = unix.Close(k.to) // Ctrl-D
		}
		if n <= 0 || WriteAll(k.to, buf[:n], stop) != nil {
			return
		}
	}
}

func (k *pipedKeyboard) isOurs() (ours, mustPoll bool) {
	modes, err := unix.IoctlGetTermios(k.from, GetModes)
	isTakenByPager := err == nil && k.isShared && modes.Lflag&unix.ICANON == 0
	return !isTakenByPager && InForeground(k.from), false
}
