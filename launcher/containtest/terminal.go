package containtest

import (
	"bytes"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/contain/contain/launcher"
)

// awaitLimit keeps a test from hanging on text that never comes.
const awaitLimit = time.Minute

// Terminal is the user's side of a command's terminal. Writing to it types.
type Terminal struct {
	io.Writer
	tb testing.TB

	mu      sync.Mutex
	shown   []byte
	awaited int // how much of that Await has passed
	changed chan struct{}
	ended   chan struct{}
}

// PTY gives a command that has not started a terminal for all three streams, and grants pty:on.
func PTY(tb testing.TB, cmd *launcher.Cmd) *Terminal {
	tb.Helper()
	master, err := cmd.Terminal()
	if err != nil {
		tb.Fatalf("%q cannot have a terminal: %v", cmd.Args, err)
	}
	tb.Cleanup(func() { _ = master.Close() })
	t := &Terminal{Writer: master, tb: tb, changed: make(chan struct{}, 1), ended: make(chan struct{})}
	go t.watch(master)
	return t
}

func (t *Terminal) watch(master io.Reader) {
	defer close(t.ended)
	for buffer := make([]byte, 4096); ; {
		n, err := master.Read(buffer)
		t.mu.Lock()
		t.shown = append(t.shown, buffer[:n]...)
		t.mu.Unlock()
		select {
		case t.changed <- struct{}{}:
		default:
		}
		if err != nil {
			return
		}
	}
}

// Await waits until the terminal shows a text, after the last text awaited. It stops the test if the command ends
// first, or after a minute.
func (t *Terminal) Await(text string) {
	t.tb.Helper()
	for expiry, isOver := time.After(awaitLimit), false; !t.advance(text); {
		if isOver {
			t.tb.Fatalf("the terminal does not show %q; it shows %q", text, t.String())
		}
		select {
		case <-t.changed:
		case <-t.ended:
			isOver = true
		case <-expiry:
			isOver = true
		}
	}
}

func (t *Terminal) advance(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := bytes.Index(t.shown[t.awaited:], []byte(text))
	if at >= 0 {
		t.awaited += at + len(text)
	}
	return at >= 0
}

// String returns all that the terminal has shown so far.
func (t *Terminal) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.shown)
}
