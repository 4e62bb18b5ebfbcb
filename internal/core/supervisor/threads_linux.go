package supervisor

import (
	"runtime"
	"sync"
	"time"
)

// The limit on processes is shared with the command, and Go dies if it is refused a thread.
// Go never ends an idle thread, so the supervisor makes all that it needs while it can.

const (
	// tightLimit is a limit that a command could reach before the threads are made.
	tightLimit = 4096
	// threadDelay spares a short command the cost of making the threads.
	threadDelay = 10 * time.Millisecond
	// maxProcessors bounds the goroutines that run at once, each of which takes a thread.
	maxProcessors = 11
	// waitingThreads covers the threads that sit in a system call: for signals, tracees, the terminal and the log.
	waitingThreads = 12
)

func reserveThreads() {
	limit := processLimit()
	reserve := func() {
		processors := min(runtime.NumCPU(), maxProcessors)
		if runtime.GOMAXPROCS(0) > maxProcessors {
			runtime.GOMAXPROCS(maxProcessors)
		}
		// A processor can have one thread that runs and one that waits for a trapped call.
		makeThreads(int(min(uint64(2*processors+waitingThreads), limit/2)))
	}
	if limit < tightLimit {
		reserve()
	} else {
		time.AfterFunc(threadDelay, reserve)
	}
}

func makeThreads(count int) {
	var locked sync.WaitGroup
	locked.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}
