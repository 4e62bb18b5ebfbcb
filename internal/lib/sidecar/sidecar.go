// Package sidecar starts this program again as a helper process, and pairs the messages to such a process with their
// replies. The Go API's supervisor and the relay are sidecars.
package sidecar

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/internal/core/wire"
)

// Command returns a command that starts this program again in a role, and a Pair for the talk with that process.
func Command(role string) (cmd *exec.Cmd, conn *wire.Conn, theirs *os.File, err error) {
	name, err := os.Executable()
	if err != nil {
		return nil, nil, nil, err
	}
	// The process gets the whole environment, since a Go caller's other packages initialise with it.
	cmd = &exec.Cmd{Path: name, Args: []string{name}, Env: append(os.Environ(), wire.RoleVariable+"="+role)}
	if runtime.GOOS == "linux" {
		cmd.Path = "/proc/self/exe" // right even if the file has been replaced
	}
	conn, theirs, err = Pair()
	return cmd, conn, theirs, err
}

// Pair returns a connection, and its other end as a file for a new process.
func Pair() (*wire.Conn, *os.File, error) {
	// The lock keeps any other child from inheriting the pair before the pair is marked close-on-exec.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "parent")
	conn, err := wire.New(ends[0])
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn, theirs, nil
}

// Replies pairs the messages that one end sends with the other end's replies, by number. The zero value is ready.
type Replies[M any] struct {
	last    atomic.Uint64
	waiting sync.Map // from a number to the func(M) that takes its reply
}

// Expect returns a new number, and a channel that is closed once *reply is the reply with that number.
func (r *Replies[M]) Expect(reply *M) (number uint64, arrived <-chan struct{}) {
	number, done := r.last.Add(1), make(chan struct{})
	r.waiting.Store(number, func(m M) {
		*reply = m
		close(done)
	})
	return number, done
}

// Deliver takes a reply. A reply that nobody waits for is dropped.
func (r *Replies[M]) Deliver(number uint64, reply M) {
	if take, isExpected := r.waiting.LoadAndDelete(number); isExpected {
		take.(func(M))(reply)
	}
}

// Forget ends the wait for a reply.
func (r *Replies[M]) Forget(number uint64) { r.waiting.Delete(number) }
