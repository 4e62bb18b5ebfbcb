package terminal

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Interceptor may take the user's terminal over from the command for a while.
type Interceptor interface {
	// Attach is called once, before any bytes are relayed. The console is nil unless the command has a pty, and the
	// other methods are called only if it has.
	Attach(console *Console, userHasTerminal bool)
	// WatchOutput is shown what the command writes, with the console's Output locked.
	WatchOutput([]byte)
	// TakeInput reports whether it has consumed the typed bytes. No input is relayed until it returns.
	TakeInput(typed []byte) bool
}

// Console is an Interceptor's access to the user's terminal.
type Console struct {
	// The descriptors of the user's terminal for reading and for writing, and the master of the command's pty.
	Keyboard, Screen, Master int
	// Stop becomes readable when the relay ends.
	Stop int
	// Output keeps the command's output off the screen while it is locked.
	Output sync.Locker
}

// Write writes to the screen. The caller must have locked Output.
func (c *Console) Write(text string) { _ = writeAll(c.Screen, []byte(text), c.Stop) }

// Read reads what is typed before a timeout, which may be nothing. It reports false once no more input can come.
func (c *Console) Read(buf []byte, timeout time.Duration) (n int, ok bool) {
	ready, stopped := await(c.Keyboard, unix.POLLIN, c.Stop, int(timeout.Milliseconds()))
	if stopped || !ready {
		return 0, !stopped
	}
	n, _ = transfer(unix.Read, c.Keyboard, buf)
	return max(n, 0), n > 0
}

// Sleep reports false if the relay ends first.
func (c *Console) Sleep(d time.Duration) bool {
	_, stopped := await(none, 0, c.Stop, int(d.Milliseconds()))
	return !stopped
}

func (r *Relay) attachInterceptor(i Interceptor) {
	var console *Console
	if r.master != nil {
		screen := r.outputs[0]
		r.interceptor, screen.watcher = i, i
		console = &Console{Keyboard: r.user.fd, Screen: screen.to, Master: r.input, Stop: r.stop[0], Output: &screen.mu}
	}
	i.Attach(console, r.user != nil)
}
