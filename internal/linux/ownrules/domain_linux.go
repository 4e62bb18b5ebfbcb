package ownrules

import (
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Domain is the layers that a program has taken on, outermost first. It does not change.
type Domain struct{ layers []*os.File }

func (d *Domain) with(ruleset *os.File) *Domain {
	if d == nil {
		return &Domain{[]*os.File{ruleset}}
	}
	return &Domain{append(slices.Clone(d.layers), ruleset)}
}

// Run calls a function on a thread that has taken on the layers. No thread can shed them, so the thread then ends.
func (d *Domain) Run(confined func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. While this goroutine occupies it, the next try gets another thread.
			defer runtime.UnlockOSThread()
			result <- d.Run(confined)
			return
		}
		err := d.enter()
		if err == nil {
			err = confined()
		}
		result <- err
	}()
	return <-result
}

func (d *Domain) enter() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	defer runtime.KeepAlive(d)
	for _, ruleset := range d.layers {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset.Fd(), 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}
