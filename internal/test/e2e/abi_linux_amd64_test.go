package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestOtherSystemCallTablesAreClosed(t *testing.T) {
	f := newFixture(t)
	const x32Bit = 0x40000000
	f.contain().probe("syscall", x32Bit|unix.SYS_GETPID).answers("ENOSYS")

	inside := f.contain().probe("getpid-i386")
	if outside := f.outside().probe("getpid-i386"); outside.status == 0 {
		inside.answers("ENOSYS")
	} else {
		// A kernel with no 32-bit gate faults the caller before any filter runs.
		inside.exits(outside.status)
	}
}
