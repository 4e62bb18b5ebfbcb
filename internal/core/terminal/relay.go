// Package terminal stands between the user's terminal and the command, which never gets a descriptor for that
// terminal. The command gets pipes, or a pty from a room, and bytes are relayed.
package terminal

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Relay connects a command's streams to the user's terminal.
type Relay struct {
	// Streams are what the command gets. Each is its own number or above 2.
	Streams [3]int
	// Controlling is the command's controlling terminal, or None.
	Controlling int
	// HasTerminal says that the user has a terminal that is being relayed.
	HasTerminal bool
	// Hangup is closed if the user's terminal goes away under a pty.
	Hangup   chan struct{}
	Keyboard Keyboard
	Outputs  []*Output

	theirs   []int // the command's ends, closed once it has them
	ours     []int
	stop     [2]int // a pipe, closed to stop the copying
	draining sync.WaitGroup
}

// Attach replaces each stream that is a terminal: with a new pty, or with a pipe if maker is nil.
// Other streams are passed on as they are.
func Attach(streams [3]int, maker PTYMaker) (*Relay, error) {
	r := &Relay{Streams: streams, Controlling: None, stop: [2]int{None, None}}
	if err := r.connect(maker); err != nil {
		r.Close()
		return nil, fmt.Errorf("cannot set up the terminal: %w", err)
	}
	return r, nil
}

func (r *Relay) connect(maker PTYMaker) (err error) {
	var isTerminal [3]bool
	for i, fd := range r.Streams {
		isTerminal[i] = term.IsTerminal(fd)
	}
	keyboard := &pipedKeyboard{relay: r, from: r.Streams[0], to: None, isShared: !isTerminal[1]}
	r.Keyboard = keyboard
	if maker != nil {
		err = maker.ConnectPTY(r, isTerminal)
	} else {
		err = r.connectPipes(keyboard, isTerminal)
	}
	if err == nil && r.HasTerminal {
		r.stop, err = pipe()
	}
	for i, fd := range r.Streams {
		if err == nil && fd != i && fd <= 2 {
			r.Streams[i], err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
			r.theirs = append(r.theirs, r.Streams[i])
		}
	}
	return err
}

func (r *Relay) connectPipes(keyboard *pipedKeyboard, isTerminal [3]bool) error {
	user := r.Streams
	for i, fd := range user {
		if !isTerminal[i] {
			continue
		}
		r.HasTerminal = true
		if i == 2 && isTerminal[1] && sameDevice(user[1], fd) {
			r.Streams[2] = r.Streams[1] // one pipe keeps the two in order
			continue
		}
		ends, err := pipe()
		if err != nil {
			return err
		}
		if i == 0 {
			r.Streams[i], keyboard.to = ends[0], ends[1]
		} else {
			r.Streams[i] = ends[1]
			r.Outputs = append(r.Outputs, &Output{From: ends[0], To: fd})
			r.ours = append(r.ours, ends[0])
		}
		r.theirs = append(r.theirs, r.Streams[i])
	}
	return nil
}

// Begin starts the copying. The interceptor may be nil.
func (r *Relay) Begin(interceptor Interceptor) {
	r.Keyboard.Begin(interceptor, r.stop[0])
	for _, o := range r.Outputs {
		r.draining.Go(func() { o.pump(r.stop[0]) })
	}
}

// Started lets go of the command's ends of the streams.
func (r *Relay) Started() {
	for _, fd := range r.theirs {
		_ = unix.Close(fd)
	}
	r.theirs = nil
}

// Pause delivers what the command has written, and then pauses the Keyboard.
func (r *Relay) Pause() (wasRaw bool) {
	for _, o := range r.Outputs {
		unlessStalled(func() { o.drain() })
	}
	return r.Keyboard.Pause()
}

// Close delivers the rest of the output and restores the terminal's modes.
func (r *Relay) Close() {
	r.Started()
	_ = unix.Close(r.stop[1])
	if r.HasTerminal {
		unlessStalled(r.draining.Wait)
	}
	r.Keyboard.Close()
	for _, fd := range r.ours {
		_ = unix.Close(fd)
	}
}

func pipe() (ends [2]int, err error) {
	if err := unix.Pipe(ends[:]); err != nil {
		return [2]int{None, None}, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends, nil
}

func sameDevice(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Rdev == second.Rdev
}
