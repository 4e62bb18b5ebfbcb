package sockets

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/route"
	"github.com/contain/contain/internal/linux/trap"
)

// A connect waits this long for the proxy's answer, and then succeeds; a later refusal resets the connection.
// The wait is short for a program that did not mean to wait at all.
const blockingWait, nonBlockingWait = 2 * time.Second, 50 * time.Millisecond

// chooseRoute completes the event of a connect. It returns nil for a direct connection.
func (c call) chooseRoute(s socket) route.Route {
	e := &c.Event
	if e.Own {
		return nil
	}
	e.Refusal = route.Refusal(c.Session, e.Endpoint)
	way := route.Choose(c.Session, e.Endpoint)
	if way == nil || s.option(unix.SO_TYPE) != unix.SOCK_STREAM { // a route carries no datagrams
		return nil
	}
	e.Route = way.Name()
	return way
}

// vet keeps the addresses that a name may lead to. If none is left, the first barred address is recorded as blocked.
func (d *dial) vet(addrs []netip.Addr) ([]netip.Addr, error) {
	fit, barred := route.Vet(d.Session, d.Event.Endpoint, addrs)
	if fit != nil {
		return fit, nil
	}
	target := fmt.Sprintf("%s (an address of %s)", barred[0], d.Event.Endpoint.Host)
	e := &event.Event{Call: "connect", Endpoint: barred[0], Target: target, Refusal: route.Refusal(d.Session, barred[0])}
	d.Authorizer.Authorize(d.Session, esauth.Connect, e, trap.Stopped{Process: d.Describe(), By: "resolver"})
	return nil, unix.EACCES
}

// dialRoute joins the caller's socket to a route. The supervisor could not talk to a proxy on that
// socket itself: another thread of the caller could write its own request first.
func (d *dial) dialRoute(way route.Route) trap.Reply {
	far, result := d.connectToSupervisor()
	if far < 0 {
		return d.conclude(result)
	}
	settled, hasFailed, err := way.Carry(far)
	_ = unix.Close(far)
	if err == nil && settled != nil {
		limit := nonBlockingWait
		if d.blocking {
			limit = blockingWait
		}
		// A call that a signal restarted would find its socket connected.
		wait := trap.Wait{Call: d.Call, IgnoresSignals: true}
		if wait.Until(settled, limit) == nil && hasFailed() {
			err = unix.ECONNREFUSED
		}
	}
	if err != nil {
		d.abandon()
		return trap.Failure(unix.ECONNREFUSED)
	}
	return d.conclude(result)
}

// connectToSupervisor connects the caller's socket to a loopback port that exists for this one connection.
// It returns the far end or -1, and the result for the caller.
func (d *dial) connectToSupervisor() (far int, result error) {
	// Some programs connect again to collect the result. The kernel then ignores the address.
	info, err := unix.GetsockoptTCPInfo(d.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err == nil && info.State != unix.BPF_TCP_CLOSE {
		nowhere, _ := internetAddress(d.family, netip.MustParseAddrPort("127.0.0.1:0"), 0)
		return -1, d.try(nowhere)
	}
	family, loopback := unix.AF_INET, netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if d.isIPv6Only() {
		family, loopback = unix.AF_INET6, netip.IPv6Loopback()
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		descriptors.NoteError(err)
		return -1, err
	}
	server := socket{fd: fd}
	defer server.close()
	raw, _ := internetAddress(family, netip.AddrPortFrom(loopback, 0), 0)
	if err := server.callWith(unix.SYS_BIND, raw); err != nil {
		return -1, err
	}
	if err := unix.Listen(fd, 1); err != nil {
		return -1, err
	}
	local, _ := server.localAddress()
	raw, _ = internetAddress(d.family, local.ip, 0)
	d.forgetListener(d.cookie())
	result = d.try(raw)
	if result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return -1, result
	}
	blocking.Ready(fd, unix.POLLIN, time.Second)
	far, peer, err := unix.Accept4(fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if descriptors.NoteError(err) {
		d.abandon()
		return -1, err
	}
	if client, _ := d.localAddress(); err != nil || addressOf(peer) != client.ip {
		_ = unix.Close(far) // another process connected to the port first
		d.abandon()
		return -1, unix.ECONNREFUSED
	}
	if d.blocking {
		return far, d.await(raw, 0, nil)
	}
	return far, result
}

func addressOf(peer unix.Sockaddr) netip.AddrPort {
	if v4, ok := peer.(*unix.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port))
	}
	v6 := peer.(*unix.SockaddrInet6)
	return netip.AddrPortFrom(netip.AddrFrom16(v6.Addr), uint16(v6.Port))
}
