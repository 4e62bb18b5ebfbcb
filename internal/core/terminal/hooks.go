package terminal

import "sync"

// This file has all that a room can add to a relay.

// PTYMaker is implemented by the settings of the room that gives a command a terminal of its own.
type PTYMaker interface {
	// ConnectPTY replaces the relay's streams that are terminals with a new pty, and sets the other exported fields.
	// It leaves the relay as it is if the user has no terminal.
	ConnectPTY(r *Relay, isTerminal [3]bool) error
}

// Keyboard relays what the user types to the command, and looks after the modes of the user's terminal.
type Keyboard interface {
	// Begin relays input until the descriptor stop becomes readable. The interceptor may be nil.
	Begin(_ Interceptor, stop int)
	// Resize gives the command's terminal the size of the user's.
	Resize()
	// Pause restores the modes of the user's terminal. It reports whether that terminal was raw, in which case
	// a Ctrl-Z has not stopped the rest of the shell's job.
	Pause() (wasRaw bool)
	// Resume takes the user's terminal again, if the job is in the foreground.
	Resume()
	// SawInterruptKey reports whether Ctrl-C was typed into the command's pty.
	SawInterruptKey() bool
	// Close restores the modes for good. It follows the last of the output.
	Close()
}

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
