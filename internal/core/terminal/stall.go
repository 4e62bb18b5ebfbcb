package terminal

import (
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A terminal can stop taking output for ever, as after Ctrl-S. That is waited out like any
// other write, until this process has been told to end.

const (
	firstWait = time.Second
	laterWait = 100 * time.Millisecond
)

var (
	impatient  = make(chan struct{})
	hasGivenUp atomic.Bool
)

// LosePatience bounds each wait for output to be taken, from now on.
var LosePatience = sync.OnceFunc(func() { close(impatient) })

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
	case <-impatient:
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

// Stderr is os.Stderr for the messages of a process that may lose patience.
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
