package sockets

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/route"
	"github.com/contain/contain/internal/linux/trap"
)

// dial is one connect that the supervisor makes for a caller.
type dial struct {
	call
	socket
	blocking bool
	deadline time.Time // from SO_SNDTIMEO

	isUnresolved bool // the name has no address
	failsLater   bool // the connect was left in progress, but has failed already
}

func (c call) newDial(s socket) *dial {
	flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	d := &dial{call: c, socket: s, blocking: flags&unix.O_NONBLOCK == 0}
	if !d.blocking {
		return d
	}
	limit, err := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err == nil && limit.Nano() > 0 {
		d.deadline = time.Now().Add(time.Duration(limit.Nano()))
	}
	return d
}

// try connects without blocking, so that the wait can heed the caller's signals.
func (d *dial) try(raw []byte) error {
	return d.UnderOwnRules(func() error { return d.connectAtOnce(raw) })
}

func (d *dial) connectAtOnce(raw []byte) error {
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

// wait returns a wait that ends with timedOut at the socket's own timeout.
func (d *dial) wait(timedOut error) *trap.Wait {
	return &trap.Wait{Call: d.Call, Deadline: d.deadline, Expired: timedOut, IgnoresSignals: !d.blocking}
}

// resolve looks a name up, for as long as the caller would wait for a connect.
func (d *dial) resolve(name string) ([]netip.Addr, error) {
	var addrs []netip.Addr
	found := make(chan struct{})
	// The lookup is never cancelled: a call that a signal restarts joins the same lookup.
	go func() {
		addrs, _ = route.Resolve(name)
		close(found)
	}()
	if err := d.wait(unix.ETIMEDOUT).Until(found, 0); err != nil {
		return nil, err
	}
	d.isUnresolved = len(addrs) == 0
	if d.isUnresolved {
		return nil, unix.EHOSTUNREACH
	}
	return addrs, nil
}

// failure says why the host was not reached, given how the call ended. It is "" if the host was, or may yet be.
func (d *dial) failure(errno unix.Errno) string {
	switch {
	case d.isUnresolved:
		return route.NoAddress
	case d.failsLater:
		return "the connection failed"
	case errno == unix.ECONNREFUSED, errno == unix.EHOSTUNREACH, errno == unix.ENETUNREACH, errno == unix.ETIMEDOUT:
		return errno.Error()
	}
	return ""
}

// await waits for a connect in progress, for at most limit if that is not zero.
func (d *dial) await(raw []byte, limit time.Duration, timedOut error) error {
	if blocking.Ready(d.fd, unix.POLLOUT, 0) == 0 {
		w := d.wait(timedOut)
		// Signals wait while other addresses remain, or the caller would be left connecting to this slow one.
		w.IgnoresSignals = limit != 0
		if err := w.Writable(d.fd, limit); err != nil {
			return err
		}
	}
	// Asking again collects the result, and leaves a failed socket fit for reuse.
	if err := d.try(raw); !errors.Is(err, unix.EISCONN) {
		return err
	}
	return nil
}

// dialInternet tries a host's addresses in turn, on the caller's own socket, which
// so keeps its options. Only the last connect can be left in progress: the caller must
// not see the failures before it.
func (d *dial) dialInternet(targets [][]byte) trap.Reply {
	d.forgetListener(d.cookie())
	var err error = unix.ENETUNREACH
	for i, given := 0, len(targets); i < len(targets); i++ {
		isLast, previous := i == len(targets)-1, err
		err = d.try(targets[i])
		mustAwait := errors.Is(err, unix.EINPROGRESS) && (d.blocking || !isLast)
		if mustAwait || errors.Is(err, unix.EALREADY) && d.blocking {
			limit := route.HeadStart
			if isLast {
				limit = 0
			}
			err = d.await(targets[i], limit, err)
		}
		switch {
		case errors.Is(err, trap.ErrSlow):
			d.abandon()
			err = unix.ETIMEDOUT
			if i < given {
				targets = append(targets, targets[i]) // try it again last, in case the others are dead
			}
		case errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EADDRNOTAVAIL):
			if i > 0 {
				err = previous // more useful than the news that the machine lacks this address family
			}
		case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.ETIMEDOUT):
			// The next address may answer.
		default:
			// Reading SO_ERROR would take the error from the caller.
			isInProgress := errors.Is(err, unix.EINPROGRESS)
			d.failsLater = isInProgress && blocking.Ready(d.fd, unix.POLLOUT, 0)&unix.POLLERR != 0
			return d.conclude(err)
		}
	}
	return trap.Failure(err)
}

// abandon leaves the socket as it was before the connect.
func (d *dial) abandon() {
	_ = d.callWith(unix.SYS_CONNECT, make([]byte, familyBytes)) // AF_UNSPEC
	_ = d.option(unix.SO_ERROR)
}

// dialLocal connects to a Unix socket, which never stays in progress: with a
// full backlog it says to try again.
func (c call) dialLocal(s socket, raw []byte) trap.Reply {
	d := c.newDial(s)
	var err error
	interruption := d.wait(unix.EAGAIN).Poll(func() bool {
		err = d.try(raw)
		return !errors.Is(err, unix.EAGAIN) || !d.blocking
	})
	if interruption != nil {
		return trap.Failure(interruption)
	}
	return d.conclude(err)
}

func (d *dial) conclude(err error) trap.Reply {
	switch {
	case d.kept == nil || d.option(unix.SO_TYPE) == unix.SOCK_DGRAM: // a datagram socket can be connected again
	case err == nil:
		d.letGo(false)
	case errors.Is(err, unix.EINPROGRESS), errors.Is(err, unix.EINTR), errors.Is(err, unix.ESRCH),
		errors.Is(err, trap.RestartCall), errors.Is(err, trap.RestartAlways):
		d.letGoWhenConnected()
	}
	return trap.Done(err)
}
