package sockets

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/linux/names"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

const (
	// headStart is how long one of a name's addresses gets before the next is tried.
	headStart = 750 * time.Millisecond
	// signalPoll is how soon a signal interrupts a connect that waits.
	signalPoll = 20 * time.Millisecond
)

// dial is one connect that the supervisor makes for a caller.
type dial struct {
	call
	socket
	blocking  bool
	deadline  time.Time // from SO_SNDTIMEO
	signalled bool
}

func (c call) newDial(s socket) *dial {
	flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	d := &dial{call: c, socket: s, blocking: flags&unix.O_NONBLOCK == 0}
	if !d.blocking {
		return d
	}
	if limit, err := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO); err == nil && limit.Nano() > 0 {
		d.deadline = time.Now().Add(time.Duration(limit.Nano()))
	}
	return d
}

// try connects without blocking, so that the wait can heed the caller's signals.
func (d *dial) try(raw []byte) error {
	if !d.blocking {
		return d.callWith(unix.SYS_CONNECT, raw)
	}
	fd := uintptr(d.fd)
	flags, _ := unix.FcntlInt(fd, unix.F_GETFL, 0)
	_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_NONBLOCK)
	defer unix.FcntlInt(fd, unix.F_SETFL, flags) //nolint:errcheck // the same call has just succeeded
	err := d.callWith(unix.SYS_CONNECT, raw)
	if errors.Is(err, unix.EINPROGRESS) {
		// On loopback the result is there already.
		if result := d.callWith(unix.SYS_CONNECT, raw); !errors.Is(result, unix.EALREADY) {
			return result
		}
	}
	return err
}

// interruption returns why the caller would have stopped waiting by now, if it would.
func (d *dial) interruption(timedOut error, heedsSignals bool) error {
	if !d.Waiting() {
		return unix.ESRCH
	}
	if !d.deadline.IsZero() && time.Now().After(d.deadline) {
		return timedOut
	}
	if !heedsSignals {
		return nil
	}
	// A signal sent to the whole process counts only if it is still pending at a second
	// look. Any other thread that could take it would have by then.
	status, before := procfs.Status(d.Thread()), d.signalled
	blocked := status.Bits("SigBlk", 16)
	d.signalled = status.Bits("ShdPnd", 16)&^blocked != 0
	switch isOwn := status.Bits("SigPnd", 16)&^blocked != 0; {
	case !isOwn && (!d.signalled || !before):
		return nil
	case d.deadline.IsZero() && (isOwn || status.Int("Threads") == 1 || status.Int("Tgid") == d.Thread()):
		return trap.RestartCall // the kernel restarts it or not, as the handler asks
	}
	return unix.EINTR
}

// resolve looks a name up, for as long as the caller would wait for a connect.
func (d *dial) resolve(name string) ([]netip.Addr, error) {
	d.StepAside()
	found := make(chan []netip.Addr, 1)
	// It is never cancelled: a call that a signal restarts joins the same lookup.
	go func() {
		addrs, _ := names.Resolve(name)
		found <- addrs
	}()
	for tick := time.Tick(signalPoll); ; {
		select {
		case addrs := <-found:
			if len(addrs) == 0 {
				return nil, unix.EHOSTUNREACH
			}
			return addrs, nil
		case <-tick:
			if err := d.interruption(unix.ETIMEDOUT, d.blocking); err != nil {
				return nil, err
			}
		}
	}
}

var errSlow = errors.New("no answer yet")

// await waits for a connect in progress, for at most patience if that is not zero.
func (d *dial) await(raw []byte, patience time.Duration, timedOut error) error {
	if blocking.Ready(d.fd, unix.POLLOUT, 0) == 0 {
		d.StepAside()
		for start := time.Now(); blocking.Ready(d.fd, unix.POLLOUT, signalPoll) == 0; {
			// Signals wait while other addresses remain, or the caller would be left connecting to this slow one.
			if err := d.interruption(timedOut, patience == 0); err != nil {
				return err
			}
			if patience != 0 && time.Since(start) > patience {
				return errSlow
			}
		}
	}
	// Asking again collects the result, and leaves a failed socket fit for reuse.
	if err := d.try(raw); !errors.Is(err, unix.EISCONN) {
		return err
	}
	return nil
}

// dialInternet tries a host's addresses in turn, on the caller's own socket, which
// so keeps its options. Only the last can be left in progress: the caller must
// not see the failures before it.
func (d *dial) dialInternet(targets [][]byte) trap.Reply {
	d.forgetListener(d.cookie())
	var err error = unix.ENETUNREACH
	for i, given := 0, len(targets); i < len(targets); i++ {
		isLast, previous := i == len(targets)-1, err
		err = d.try(targets[i])
		if errors.Is(err, unix.EINPROGRESS) && (d.blocking || !isLast) || errors.Is(err, unix.EALREADY) && d.blocking {
			patience := headStart
			if isLast {
				patience = 0
			}
			err = d.await(targets[i], patience, err)
		}
		switch {
		case errors.Is(err, errSlow):
			_ = d.callWith(unix.SYS_CONNECT, make([]byte, familyBytes)) // AF_UNSPEC abandons it
			_ = d.option(unix.SO_ERROR)
			err = unix.ETIMEDOUT
			if i < given {
				targets = append(targets, targets[i]) // try it again last, in case the others are dead
			}
		case errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EADDRNOTAVAIL):
			if i > 0 {
				err = previous // more useful than the news that the machine lacks this address family
			}
		case !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, unix.EHOSTUNREACH) && !errors.Is(err, unix.ETIMEDOUT):
			return d.conclude(err)
		}
	}
	return trap.Failure(err)
}

// dialLocal connects to a Unix socket, which never stays in progress: with a
// full backlog it says to try again.
func (c call) dialLocal(s socket, raw []byte) trap.Reply {
	d := c.newDial(s)
	err := d.try(raw)
	for errors.Is(err, unix.EAGAIN) && d.blocking {
		c.StepAside()
		time.Sleep(signalPoll / 4)
		if err := d.interruption(unix.EAGAIN, true); err != nil {
			return trap.Failure(err)
		}
		err = d.try(raw)
	}
	return d.conclude(err)
}

func (d *dial) conclude(err error) trap.Reply {
	switch {
	case d.kept == nil || d.option(unix.SO_TYPE) == unix.SOCK_DGRAM: // that kind can be connected again
	case err == nil:
		d.letGo(false)
	case errors.Is(err, unix.EINPROGRESS), errors.Is(err, unix.EINTR), errors.Is(err, unix.ESRCH), errors.Is(err, trap.RestartCall):
		d.letGoWhenConnected()
	}
	return trap.Done(err)
}
