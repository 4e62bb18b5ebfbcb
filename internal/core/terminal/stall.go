package terminal

import (
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A terminal can stop taking output for ever, as after Ctrl-S. A write then waits,
// as it would in any program, until this process has been told to end.

// The drain timeout is shorter once a write has been given up.
const firstWait, laterWait = time.Second, 100 * time.Millisecond

var (
	timeoutStarted = make(chan struct{})
	hasGivenUp     atomic.Bool
)

// StartDrainTimeout bounds each wait for output to be taken, from now on.
var StartDrainTimeout = sync.OnceFunc(func() { close(timeoutStarted) })

// unlessStalled runs a function that writes, and reports whether it finished.
func unlessStalled(write func()) bool {
	done := make(chan struct{})
	go func() {
		write()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-timeoutStarted:
	}
	wait := firstWait
	if hasGivenUp.Load() {
		wait = laterWait
	}
	select {
	case <-done:
		return true
	case <-time.After(wait):
		hasGivenUp.Store(true)
		return false
	}
}

// Stderr is os.Stderr for the messages of a process that may call StartDrainTimeout.
var Stderr io.Writer = stderr{}

type stderr struct{}

func (stderr) Write(text []byte) (int, error) {
	var n int
	var err error
	text = slices.Clone(text) // the write may outlast this call
	if !unlessStalled(func() { n, err = os.Stderr.Write(text) }) {
		return 0, os.ErrDeadlineExceeded
	}
	return n, err
}
