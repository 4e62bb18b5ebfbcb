// Package blocking makes the system calls that can wait without limit.
//
// Go 1.26 and 1.27 overlook a goroutine that enters a call just as the world is being stopped, as it is for a
// collection. The whole process then stands still until that call returns or the runtime's monitor wakes: at the next
// timer, or else after a minute. A supervisor's calls wait on the command, which waits on the supervisor.
package blocking

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// longestStall is how long the process can stand still. An idle process wakes only once for it.
const longestStall = 100 * time.Millisecond

var alarm = sync.OnceValue(func() *time.Timer { return time.AfterFunc(longestStall, func() {}) })

// Call makes a system call with a timer pending, and repeats it if a signal interrupts it.
func Call(call func() (int, error)) (int, error) {
	for {
		alarm().Reset(longestStall)
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// Poll is poll, with a timeout in milliseconds that starts again after a signal.
func Poll(fds []unix.PollFd, timeout int) (int, error) {
	return Call(func() (int, error) { return unix.Poll(fds, timeout) })
}

// Ready returns the events of one descriptor, for which it waits a short time at most.
func Ready(fd int, events int16, wait time.Duration) int16 {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: events}}
	_, _ = unix.Poll(fds[:], int(wait.Milliseconds()))
	return fds[0].Revents
}

// AtMost runs a function that waits, and returns when that function does or the timeout passes.
func AtMost(timeout time.Duration, wait func()) {
	done := make(chan struct{})
	go func() {
		wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(timeout):
	}
}
