package supervisor

import (
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// mustKeepAnswering is set while this process holds an Endpoint Security client.
// Stopped, it would miss its deadlines.
var mustKeepAnswering bool

// suspend stops this process, and if asked the rest of its job, as Ctrl-Z would.
// It returns when the process is continued, or at once if no shell could do that.
//
// Package os/signal cannot give SIGTSTP its default action back.
func suspend(wholeJob bool) {
	if mustKeepAnswering {
		return
	}
	type action struct {
		handler     uintptr
		mask, flags uint32
	}
	var sigaction func(sig int32, action, old unsafe.Pointer) int32
	var raise func(sig int32) int32
	purego.RegisterLibFunc(&sigaction, purego.RTLD_DEFAULT, "sigaction")
	purego.RegisterLibFunc(&raise, purego.RTLD_DEFAULT, "raise")
	swap := func(next action) (old action) {
		sigaction(int32(unix.SIGTSTP), unsafe.Pointer(&next), unsafe.Pointer(&old))
		return old
	}
	const defaultAction, ignore = 0, 1
	handler := swap(action{handler: ignore})
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swap(action{handler: defaultAction})
	raise(int32(unix.SIGTSTP))
	swap(handler)
}
