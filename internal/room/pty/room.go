// Package pty gives a command a terminal of its own, and lets a session make more. The core decides whether
// terminals are granted, and asks for this room only then, or while learning.
package pty

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/lib/openpty"
)

// Settings has no fields, since pty:on is a facet of the grant. It implements terminal.PTYMaker, which needs no job:
// a child session's command is started by its launcher.
type Settings struct{}

type room struct{ job.Base }

// Open implements job.Settings. The outermost session's room serves the whole tree.
func (*Settings) Open(j *job.Job) (job.Room, error) {
	if j.IsChild() {
		return nil, nil
	}
	return room{job.Base{Job: j}}, nil
}

// ConnectPTY implements terminal.PTYMaker.
func (*Settings) ConnectPTY(r *terminal.Relay, isTerminal [3]bool) (err error) {
	k := &keyboard{hangup: make(chan struct{})}
	k.fd, k.output.To = k.findTerminal(r.Streams, isTerminal)
	if k.fd == terminal.None {
		return nil // the command has no terminal, as it would have none outside the sandbox
	}
	k.shared = !isTerminal[1] || !isTerminal[2]
	r.Keyboard, r.HasTerminal, r.Hangup = k, true, k.hangup
	master, slave, err := openpty.New()
	if err != nil {
		return err
	}
	defer slave.Close()
	k.master, k.output.From = master, int(master.Fd())
	if k.slave, err = unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 3); err != nil {
		return err
	}
	// The slave stays open to the end: with no slave open the master reads as finished, though the command may yet
	// open /dev/tty.
	k.opened = append(k.opened, k.slave)
	for i := range r.Streams {
		if isTerminal[i] {
			r.Streams[i] = k.slave
		}
	}
	r.Controlling, r.Outputs = k.slave, []*terminal.Output{&k.output}
	k.Resize()
	return errors.Join(k.copyModesTo(k.slave), unix.SetNonblock(k.output.From, true))
}

// keyboard implements terminal.Keyboard for a pty. The user's terminal is raw, so that the pty interprets each key.
type keyboard struct {
	userTerminal
	master *os.File
	slave  int
	output terminal.Output // from the master
	opened []int           // the descriptors to close at the end
	hangup chan struct{}

	sawInterruptKey atomic.Bool
}

// findTerminal returns where to read and write the user's terminal. A pager at the end of a pipeline has that
// terminal only as /dev/tty.
func (k *keyboard) findTerminal(streams [3]int, isTerminal [3]bool) (keys, screen int) {
	keys, screen = terminal.None, terminal.None
	for _, i := range []int{2, 1} {
		if isTerminal[i] {
			screen = streams[i]
		}
	}
	if isTerminal[0] {
		keys = streams[0]
	}
	if keys != terminal.None && screen != terminal.None {
		return keys, screen
	}
	other, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		k.opened = append(k.opened, other)
	} else {
		other = max(keys, screen)
	}
	if keys == terminal.None {
		keys = other
	}
	if screen == terminal.None {
		screen = other
	}
	return keys, screen
}

func (k *keyboard) Begin(interceptor terminal.Interceptor, stop int) {
	if o := &k.output; interceptor != nil {
		o.Watcher = interceptor
		interceptor.Attach(&terminal.Console{Keyboard: k.fd, Screen: o.To, Master: o.From, Stop: stop, Output: o}, true)
	}
	k.enterRaw()
	go k.pump(interceptor, stop)
}

func (k *keyboard) pump(interceptor terminal.Interceptor, stop int) {
	buf, wasOurs := make([]byte, 4096), true
	isOurs := func() (ours, isBorrowed bool) {
		ours, isBorrowed = k.enterRaw()
		if ours && !wasOurs {
			k.Resize() // a background job is not told of a new size
		}
		wasOurs = ours
		return ours, isBorrowed // the run that keeps the terminal raw may end at any time
	}
	for {
		switch n, err := terminal.ReadTyped(k.fd, stop, buf, isOurs); {
		case errors.Is(err, terminal.ErrStopped), errors.Is(err, unix.EBADF): // EBADF: a write-only terminal
			return
		case n <= 0:
			close(k.hangup)
			return
		case interceptor == nil || !interceptor.TakeInput(buf[:n]):
			k.noteKeys(buf[:n])
			if terminal.WriteAll(k.output.From, buf[:n], stop) != nil {
				return
			}
		}
	}
}

// noteKeys counts Ctrl-C in raw mode too, since a program such as a nested contain makes a SIGINT of the key itself.
func (k *keyboard) noteKeys(keys []byte) {
	modes, err := unix.IoctlGetTermios(k.slave, terminal.GetModes)
	if err == nil && slices.Contains(keys, modes.Cc[unix.VINTR]) {
		k.sawInterruptKey.Store(true)
	}
}

func (k *keyboard) SawInterruptKey() bool { return k.sawInterruptKey.Load() }

func (k *keyboard) Resize() {
	if size, err := unix.IoctlGetWinsize(k.fd, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(k.output.From, unix.TIOCSWINSZ, size)
	}
}

func (k *keyboard) Resume() {
	k.resume()
	k.Resize()
}

func (k *keyboard) Close() {
	k.Pause()
	for _, fd := range k.opened {
		_ = unix.Close(fd)
	}
	_ = k.master.Close() // a nil file is harmless
}
