// Race stops the world while a goroutine enters a read that only it will end, and prints a
// dot each time that the world moves again. With the argument "bare", the read is unguarded.
package main

import (
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/core/blocking"
)

func main() {
	runtime.GOMAXPROCS(4)
	call := blocking.Call
	if os.Args[1] == "bare" {
		call = func(call func() (int, error)) (int, error) { return call() }
	}
	var pipe [2]int
	check(syscall.Pipe(pipe[:]))
	for {
		var entering atomic.Bool
		done := make(chan error)
		go func() {
			_, err := call(func() (int, error) {
				entering.Store(true)
				return syscall.Read(pipe[0], make([]byte, 1))
			})
			done <- err
		}()
		// These spin, since a sleep would leave a timer.
		for !entering.Load() {
		}
		for start := time.Now(); time.Since(start) < time.Millisecond; {
		}
		runtime.ReadMemStats(new(runtime.MemStats))
		_, err := syscall.Write(pipe[1], []byte{0})
		check(err)
		check(<-done)
		print(".")
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
