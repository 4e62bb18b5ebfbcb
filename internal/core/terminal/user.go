package terminal

import (
	"cmp"
	"sync"

	"golang.org/x/sys/unix"
)

// userTerminal is the terminal that contain was started on.
type userTerminal struct {
	fd      int
	relayed bool // to a pty, which takes raw bytes
	shared  bool // other programs of a pipeline may be using it

	mu        sync.Mutex
	givenBack bool          // from leaveRaw until resume
	saved     *unix.Termios // set while this process keeps the terminal raw
	borrowed  bool          // another run keeps it raw, and will put its modes back
}

// Runs can overlap on one terminal, as under make -j. None may take another's raw modes for
// the user's, so they are marked, in a control character that raw input does not use.
const (
	markSlot = unix.VEOL2
	mark     = 0xfd
)

func isMarked(modes *unix.Termios) bool {
	return modes.Cc[markSlot] == mark && modes.Lflag&(unix.ICANON|unix.ISIG) == 0
}

// inForeground reports whether using the terminal would not stop this job. A
// terminal that is not our controlling terminal has no job control.
func (u *userTerminal) inForeground() bool {
	group, err := unix.IoctlGetInt(u.fd, unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

// hasKeyboard reports whether what is typed now is meant for the command.
func (u *userTerminal) hasKeyboard() bool {
	if u.relayed {
		return u.enterRaw()
	}
	if modes, err := unix.IoctlGetTermios(u.fd, getModes); err == nil && u.shared && modes.Lflag&unix.ICANON == 0 {
		return false // a pager further down the pipeline has taken it
	}
	return u.inForeground()
}

// copyModesTo gives a new pty the user's modes. In the background or beside another
// run, the modes belong to another program, and the defaults serve better.
func (u *userTerminal) copyModesTo(slave int) error {
	if !u.inForeground() {
		return nil
	}
	modes, err := unix.IoctlGetTermios(u.fd, getModes)
	if err != nil || isMarked(modes) {
		return err
	}
	return unix.IoctlSetTermios(slave, setModes, modes)
}

// enterRaw reports whether the terminal is ours, having made it raw if it was not.
func (u *userTerminal) enterRaw() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.relayed || u.givenBack || !u.inForeground() {
		return false
	}
	if u.saved == nil {
		u.makeRaw()
	}
	return true
}

func (u *userTerminal) isBorrowed() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.borrowed
}

// makeRaw must be called with mu locked. It does not use package term, which would set the modes unmarked.
func (u *userTerminal) makeRaw() {
	before, err := unix.IoctlGetTermios(u.fd, getModes)
	if err != nil {
		return // the terminal has hung up, which the next read finds
	}
	u.borrowed = isMarked(before) && u.saved == nil
	if isMarked(before) {
		return
	}
	u.saved = cmp.Or(u.saved, before)
	raw := *before
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP
	raw.Iflag &^= unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cflag = raw.Cflag&^(unix.CSIZE|unix.PARENB) | unix.CS8
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME], raw.Cc[markSlot] = 1, 0, mark
	if !u.shared { // the pipeline's other programs need their output processed
		raw.Oflag &^= unix.OPOST
	}
	_ = unix.IoctlSetTermios(u.fd, setModes, &raw)
}

func (u *userTerminal) leaveRaw() (wasRaw bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.saved != nil && u.inForeground() {
		_ = unix.IoctlSetTermios(u.fd, setModes, u.saved)
	}
	wasRaw = u.saved != nil || u.borrowed
	u.saved, u.borrowed, u.givenBack = nil, false, true
	return wasRaw
}

// resume also covers a stop that could not be caught, during which the shell
// has put its own modes back. A terminal that is raw stays so throughout: a key
// typed in between would be interpreted twice.
func (u *userTerminal) resume() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.givenBack = false
	if u.relayed && u.inForeground() {
		u.makeRaw()
	} else {
		u.saved, u.borrowed = nil, false
	}
}
