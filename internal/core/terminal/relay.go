// Package terminal stands between the user's terminal and the command, which
// never gets a descriptor for it. The command gets a fresh pty, or pipes, and bytes are relayed.
package terminal

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const none = -1

// Relay connects a command's streams to the user's terminal.
type Relay struct {
	// Streams are what the command gets. Each is its own number or above 2.
	Streams [3]int
	// Controlling is the command's controlling terminal, or -1.
	Controlling int
	// Hangup is closed if the user's terminal goes away under a pty.
	Hangup chan struct{}

	user     *userTerminal // nil if there is none
	master   *os.File
	input    int // where typed bytes go, or -1
	outputs  []*output
	theirs   []int // the command's ends, closed once it has them
	ours     []int
	stop     [2]int // a pipe, closed to stop the copying
	draining sync.WaitGroup

	sawInterruptKey atomic.Bool
	interceptor     Interceptor // or nil
}

// Attach replaces each stream that is a terminal: with a new pty if one is
// granted, and otherwise with a pipe. Other streams are passed on as they are.
func Attach(streams [3]int, withPTY bool) (*Relay, error) {
	r := &Relay{Streams: streams, Controlling: none, input: none, stop: [2]int{none, none}}
	r.Hangup = make(chan struct{})
	var isTerminal [3]bool
	for i, fd := range streams {
		isTerminal[i] = term.IsTerminal(fd)
	}
	var err error
	if withPTY {
		err = r.attachPTY(isTerminal)
	} else {
		err = r.attachPipes(isTerminal)
	}
	if err == nil && r.user != nil {
		r.stop, err = pipe()
	}
	for i, fd := range r.Streams {
		if err == nil && fd != i && fd <= 2 {
			r.Streams[i], err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
			r.theirs = append(r.theirs, r.Streams[i])
		}
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("cannot set up the terminal: %w", err)
	}
	return r, nil
}

// HasTerminal reports whether the user has a terminal that is being relayed.
func (r *Relay) HasTerminal() bool { return r.user != nil }

// SawInterruptKey reports whether Ctrl-C was typed, and the pty made a SIGINT of it.
func (r *Relay) SawInterruptKey() bool { return r.sawInterruptKey.Load() }

func (r *Relay) attachPipes(isTerminal [3]bool) error {
	user := r.Streams
	for i, fd := range user {
		if !isTerminal[i] {
			continue
		}
		if r.user == nil {
			r.user = &userTerminal{fd: fd, shared: !isTerminal[1]}
		}
		if i == 2 && isTerminal[1] && sameDevice(user[1], fd) {
			r.Streams[2] = r.Streams[1] // one pipe keeps the two in order
			continue
		}
		ends, err := pipe()
		if err != nil {
			return err
		}
		if i == 0 {
			r.Streams[i], r.input = ends[0], ends[1]
		} else {
			r.Streams[i] = ends[1]
			r.outputs = append(r.outputs, &output{from: ends[0], to: fd})
			r.ours = append(r.ours, ends[0])
		}
		r.theirs = append(r.theirs, r.Streams[i])
	}
	return nil
}

func (r *Relay) attachPTY(isTerminal [3]bool) error {
	keyboard, screen := r.findTerminal(isTerminal)
	if keyboard == none {
		return nil // the command has no terminal, as it would have none outside the sandbox
	}
	r.user = &userTerminal{fd: keyboard, relayed: true, shared: !isTerminal[1] || !isTerminal[2]}
	master, slave, err := OpenPTY()
	if err != nil {
		return err
	}
	defer slave.Close()
	r.master = master
	if r.Controlling, err = unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 3); err != nil {
		return err
	}
	// The slave stays open to the end: with no slave open the master reads as finished, though the
	// command may yet open /dev/tty.
	r.ours = append(r.ours, r.Controlling)
	for i := range r.Streams {
		if isTerminal[i] {
			r.Streams[i] = r.Controlling
		}
	}
	r.input = int(master.Fd())
	r.outputs = []*output{{from: r.input, to: screen}}
	r.Resize()
	return errors.Join(r.user.copyModesTo(r.Controlling), unix.SetNonblock(r.input, true))
}

// findTerminal returns where to read and write the user's terminal. A pager at
// the end of a pipeline has it only as /dev/tty.
func (r *Relay) findTerminal(isTerminal [3]bool) (keyboard, screen int) {
	keyboard, screen = none, none
	for _, i := range []int{2, 1} {
		if isTerminal[i] {
			screen = r.Streams[i]
		}
	}
	if isTerminal[0] {
		keyboard = r.Streams[0]
	}
	if keyboard != none && screen != none {
		return keyboard, screen
	}
	other, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		r.ours = append(r.ours, other)
	} else {
		other = max(keyboard, screen)
	}
	if keyboard == none {
		keyboard = other
	}
	if screen == none {
		screen = other
	}
	return keyboard, screen
}

// Begin starts the copying. Under a pty the user's terminal becomes raw, so that
// the command's own terminal interprets each key. The interceptor may be nil.
func (r *Relay) Begin(interceptor Interceptor) {
	if interceptor != nil {
		r.attachInterceptor(interceptor)
	}
	if r.user == nil {
		return
	}
	r.user.enterRaw()
	for _, o := range r.outputs {
		r.draining.Go(func() { o.pump(r.stop[0]) })
	}
	if r.input != none {
		go r.pumpInput()
	}
}

// Started lets go of the command's ends of the streams.
func (r *Relay) Started() {
	for _, fd := range r.theirs {
		_ = unix.Close(fd)
	}
	r.theirs = nil
}

// Resize gives the pty the size of the user's terminal.
func (r *Relay) Resize() {
	if r.master == nil {
		return
	}
	if size, err := unix.IoctlGetWinsize(r.user.fd, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(r.input, unix.TIOCSWINSZ, size)
	}
}

// Pause delivers what the command has written and gives the terminal back. It
// reports whether the terminal was raw, and so has not itself stopped the job.
func (r *Relay) Pause() (wasRaw bool) {
	if r.user == nil {
		return false
	}
	for _, o := range r.outputs {
		unlessStalled(func() { o.drain() })
	}
	return r.user.leaveRaw()
}

// Resume takes the terminal again, if the job is in the foreground.
func (r *Relay) Resume() {
	if r.user != nil {
		r.user.resume()
		r.Resize()
	}
}

// Close delivers the rest of the output and restores the terminal's modes.
func (r *Relay) Close() {
	r.Started()
	_ = unix.Close(r.stop[1])
	if r.user != nil {
		unlessStalled(r.draining.Wait)
		r.user.leaveRaw()
	}
	for _, fd := range r.ours {
		_ = unix.Close(fd)
	}
	if r.master != nil {
		_ = r.master.Close()
	}
}

func pipe() (ends [2]int, err error) {
	if err := unix.Pipe(ends[:]); err != nil {
		return [2]int{none, none}, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends, nil
}

func sameDevice(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Rdev == second.Rdev
}
