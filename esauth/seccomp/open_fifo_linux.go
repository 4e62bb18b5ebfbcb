package seccomp

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/linux/trap"
)

// Opening a FIFO waits for its other end. The supervisor must not wait in the
// kernel: the thread, and its end of the FIFO, would stay after the caller died.

func waitsForPeer(r operation.OpenFlags) bool {
	mode := r & unix.O_ACCMODE
	return (mode == unix.O_RDONLY || mode == unix.O_WRONLY) && r&(unix.O_NONBLOCK|unix.O_DIRECTORY) == 0 &&
		!r.Has(unix.O_CREAT|unix.O_EXCL)
}

func (c *call) openFIFO() trap.Reply {
	flags := int(c.Flags&(unix.O_ACCMODE|statusFlags)) | unix.O_NONBLOCK
	c.AdmitChanges() // the other end has yet to be opened
	wait := trap.Wait{Call: c.Call}
	var fd int
	var err error
	if interruption := wait.Poll(func() bool {
		fd, err = c.reopen(flags)
		return !errors.Is(err, unix.ENXIO) // how a writer is told that nobody reads
	}); interruption != nil || err != nil {
		return trap.Failure(cmp.Or(interruption, err))
	}
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		// A writer that came just before the signal has written to this reader, so the open succeeds.
		if err := wait.Poll(func() bool { return hasMetWriter(fd) }); err != nil && !hasMetWriter(fd) {
			_ = unix.Close(fd)
			return trap.Failure(err)
		}
	}
	_ = unix.SetNonblock(fd, false)
	return c.Give(fd, nil, c.closesOnExec())
}

// hasMetWriter reports whether a FIFO has had a writer since reader was opened.
func hasMetWriter(reader int) bool {
	if blocking.Ready(reader, unix.POLLIN, 0) != 0 {
		return true // it wrote, or it left
	}
	// Only a read tells a silent writer from none, and tee is one that takes nothing.
	var sink [2]int
	if unix.Pipe2(sink[:], unix.O_CLOEXEC) != nil {
		return false
	}
	defer unix.Close(sink[0])
	defer unix.Close(sink[1])
	n, err := unix.Tee(reader, sink[1], 1, unix.SPLICE_F_NONBLOCK)
	return n > 0 || errors.Is(err, unix.EAGAIN)
}
