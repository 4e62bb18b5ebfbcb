package supervisor

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// A shell stops its loop or script at Ctrl-C only if the program dies of the signal.
// An exit status of 130 tells it that the program dealt with it.

// interrupt is what is left of a Ctrl-C when Run returns.
var interrupt struct {
	// killedCommand says that the command died of it.
	killedCommand bool
	// wasTyped says that it came as a key. The terminal was raw, and so signalled nobody.
	wasTyped bool
	// tooLate may hold one that came when the command had ended.
	tooLate <-chan os.Signal
}

// PassOnInterrupt ends this process by SIGINT if a Ctrl-C is left from Run.
func PassOnInterrupt() {
	isDue := interrupt.killedCommand
	for range len(interrupt.tooLate) {
		isDue = isDue || <-interrupt.tooLate == syscall.SIGINT
	}
	// The first process of a container cannot be killed by its own signal.
	if !isDue || signal.Ignored(syscall.SIGINT) || os.Getpid() == 1 {
		return
	}
	signal.Reset(syscall.SIGINT)
	if interrupt.wasTyped {
		_ = syscall.Kill(0, syscall.SIGINT)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	time.Sleep(time.Second) // another thread may be the one to take it
}
