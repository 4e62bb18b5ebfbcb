package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// dialer implements sockets.Hosts, which describes its exported methods and those of its table.
type dialer struct{ *table }

// serve lets an outermost session, and all the sessions in it, reach the hosts that they are granted.
func serve(s *session.Session) { seccomp.HooksOf(s).Hosts = dialer{newTable()} }

func (dialer) Refusal(s *session.Session, to grant.Endpoint) string { return route.Refusal(s, to) }

func (dialer) Resolve(d *sockets.Dial, name string) ([]netip.Addr, error) {
	var addrs []netip.Addr
	found := make(chan struct{})
	// The lookup is never cancelled: a call that a signal restarts joins the same lookup.
	go func() {
		addrs, _ = route.Resolve(name)
		close(found)
	}()
	if err := d.Wait(unix.ETIMEDOUT).Until(found, 0); err != nil {
		return nil, err
	}
	return addrs, nil
}

func (h dialer) Prepare(d *sockets.Dial) func() error {
	s, e := d.Session, &d.Event
	if !e.Own && d.IsStream() { // a route carries no datagrams
		if way := route.Choose(s, e.Endpoint); way != nil {
			e.Route = way.Name()
			return func() error { return d.Divert(func(far int) error { return carry(d, way, far) }) }
		}
	}
	facet, isGranted := s.Policy.AllowsNet(grant.Connect, e.Endpoint)
	return func() error {
		failure, err := h.connect(d)
		// With every host granted, a program has the same network as outside.
		if isGranted && policy.HostOf(facet) != policy.AnyHost {
			route.NoteDial(s, e.Endpoint, failure)
		}
		return err
	}
}

// connect makes a direct connection. The failure is "" if the host was reached, or may yet be.
func (h dialer) connect(d *sockets.Dial) (failure string, err error) {
	addrs := []netip.Addr{d.Addr}
	if d.IsNamed {
		if addrs, err = h.Resolve(d, d.Event.Endpoint.Host); err != nil {
			return failureOf(d, err), err
		} else if len(addrs) == 0 {
			return route.NoAddress, unix.EHOSTUNREACH
		}
		if addrs = vet(d, addrs); addrs == nil {
			return "", unix.EACCES
		}
	}
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !d.CanReach(addr) })
	err = tryInTurn(addrs, d.Connect)
	return failureOf(d, err), err
}

func failureOf(d *sockets.Dial, err error) string {
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ECONNREFUSED, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.ETIMEDOUT:
		return errno.Error()
	case unix.EINPROGRESS:
		if d.HasFailed() {
			return "the connection failed"
		}
	}
	return ""
}

// vet keeps the addresses that a name may lead to. If none is left, the first barred address is recorded as blocked.
func vet(d *sockets.Dial, addrs []netip.Addr) []netip.Addr {
	fit, barred := route.Vet(d.Session, d.Event.Endpoint, addrs)
	if fit == nil {
		e := &event.Event{Call: "connect", Endpoint: barred[0], Refusal: route.Refusal(d.Session, barred[0])}
		e.Target = fmt.Sprintf("%s (an address of %s)", barred[0], d.Event.Endpoint.Host)
		d.Authorizer.Authorize(d.Session, esauth.Connect, e, trap.Stopped{Process: d.Describe(), By: "resolver"})
	}
	return fit
}

// tryInTurn tries a host's addresses. Each but the last has a time limit, so only the last connect can be left in
// progress: the caller must not see the earlier failures.
func tryInTurn(addrs []netip.Addr, connect func(netip.Addr, time.Duration) error) error {
	var result error = unix.ENETUNREACH
	for i, given := 0, len(addrs); i < len(addrs); i++ {
		limit := route.HeadStart
		if i == len(addrs)-1 {
			limit = 0
		}
		switch err := connect(addrs[i], limit); {
		case errors.Is(err, trap.ErrSlow):
			result = unix.ETIMEDOUT
			if i < given {
				addrs = append(addrs, addrs[i]) // the slow address is tried again last, in case the others are dead
			}
		case errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EADDRNOTAVAIL):
			if i == 0 { // an earlier error is more useful than the news that the machine lacks this address family
				result = err
			}
		case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.ETIMEDOUT):
			result = err
		default:
			return err
		}
	}
	return result
}

// A connect waits this long for the proxy's answer, and then succeeds; a later refusal resets the connection.
// The wait is short for a program that did not mean to wait at all.
const blockingWait, nonBlockingWait = 2 * time.Second, 50 * time.Millisecond

// carry hands the far end of the caller's connection to a route. The supervisor could not talk to a proxy on the
// caller's own socket, since another thread of the caller could write its own request first.
func carry(d *sockets.Dial, way route.Route, far int) error {
	settled, hasFailed, err := way.Carry(far)
	_ = unix.Close(far)
	if err != nil || settled == nil {
		return err
	}
	limit := nonBlockingWait
	if d.IsBlocking {
		limit = blockingWait
	}
	// A call that a signal restarted would find its socket connected.
	wait := trap.Wait{Call: d.Call, IgnoresSignals: true}
	if wait.Until(settled, limit) == nil && hasFailed() {
		return unix.ECONNREFUSED
	}
	return nil
}
