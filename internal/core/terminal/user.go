package terminal

import (
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// userTerminal is the terminal that contain was started on.
type userTerminal struct {
	fd      int
	relayed bool // to a pty, which takes raw bytes
	shared  bool // other programs of a pipeline may be using it

	mu        sync.Mutex
	givenBack bool        // from leaveRaw until resume
	saved     *term.State // set while the terminal is raw
}

// inForeground reports whether using the terminal would not stop this job. One
// that is not our controlling terminal has no job control.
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

// copyModesTo gives a new pty the user's modes. In the background those belong
// to another program, and the defaults serve better.
func (u *userTerminal) copyModesTo(slave int) error {
	if !u.inForeground() {
		return nil
	}
	modes, err := unix.IoctlGetTermios(u.fd, getModes)
	if err != nil {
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
	if u.saved != nil {
		return true
	}
	u.saved = u.makeRaw()
	return true
}

// makeRaw returns the modes from before, or nil if the terminal has hung up,
// which the next read finds.
func (u *userTerminal) makeRaw() *term.State {
	before, err := unix.IoctlGetTermios(u.fd, getModes)
	if err != nil {
		return nil
	}
	saved, _ := term.MakeRaw(u.fd)
	if raw, err := unix.IoctlGetTermios(u.fd, getModes); err == nil && u.shared {
		raw.Oflag = before.Oflag // keep output processing on for the pipeline's other programs
		_ = unix.IoctlSetTermios(u.fd, setModes, raw)
	}
	return saved
}

func (u *userTerminal) leaveRaw() (wasRaw bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if wasRaw = u.saved != nil; wasRaw && u.inForeground() {
		_ = term.Restore(u.fd, u.saved)
	}
	u.saved, u.givenBack = nil, true
	return wasRaw
}

// resume also covers a stop that could not be caught, during which the shell
// has put its own modes back. A terminal that is raw stays so throughout: a key
// typed in between would be interpreted twice.
func (u *userTerminal) resume() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.givenBack = false
	if !u.relayed || !u.inForeground() {
		u.saved = nil
	} else if before := u.makeRaw(); u.saved == nil {
		u.saved = before
	}
}
