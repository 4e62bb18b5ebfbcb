package pty

import (
	"cmp"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/terminal"
)

// userTerminal is the terminal that contain was started on.
type userTerminal struct {
	fd     int
	shared bool // other programs of a pipeline may be using the terminal

	// No other lock is taken under mu.
	mu        sync.Mutex
	givenBack bool          // from Pause until resume
	saved     *unix.Termios // set while this process keeps the terminal raw
	borrowed  bool          // another run keeps the terminal raw, and will put its modes back
}

// Runs can overlap on one terminal, as under make -j. No run may take another's raw modes for the user's,
// so raw modes are marked, in a control character that raw input does not use.
const (
	markSlot = unix.VEOL2
	mark     = 0xfd
)

func isMarked(modes *unix.Termios) bool {
	return modes.Cc[markSlot] == mark && modes.Lflag&(unix.ICANON|unix.ISIG) == 0
}

// copyModesTo gives a new pty the user's modes. In the background or beside another
// run, the modes belong to another program, and the defaults serve better.
func (u *userTerminal) copyModesTo(slave int) error {
	if !terminal.InForeground(u.fd) {
		return nil
	}
	modes, err := unix.IoctlGetTermios(u.fd, terminal.GetModes)
	if err != nil || isMarked(modes) {
		return err
	}
	return unix.IoctlSetTermios(slave, terminal.SetModes, modes)
}

// enterRaw reports whether the terminal is ours, having made it raw if it was not, and whether it is borrowed.
func (u *userTerminal) enterRaw() (isOurs, isBorrowed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.givenBack || !terminal.InForeground(u.fd) {
		return false, false
	}
	if u.saved == nil {
		u.makeRaw()
	}
	return true, u.borrowed
}

// makeRaw must be called with mu locked. It does not use package term, which would set the modes unmarked.
func (u *userTerminal) makeRaw() {
	before, err := unix.IoctlGetTermios(u.fd, terminal.GetModes)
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
	_ = unix.IoctlSetTermios(u.fd, terminal.SetModes, &raw)
}

// Pause implements terminal.Keyboard.
func (u *userTerminal) Pause() (wasRaw bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.saved != nil && terminal.InForeground(u.fd) {
		_ = unix.IoctlSetTermios(u.fd, terminal.SetModes, u.saved)
	}
	wasRaw = u.saved != nil || u.borrowed
	u.saved, u.borrowed, u.givenBack = nil, false, true
	return wasRaw
}

// resume also covers a stop that could not be caught, during which the shell has put its own modes back.
// A terminal that is raw stays so throughout: a key typed in between would be interpreted twice.
func (u *userTerminal) resume() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.givenBack = false
	if terminal.InForeground(u.fd) {
		u.makeRaw()
	} else {
		u.saved, u.borrowed = nil, false
	}
}
