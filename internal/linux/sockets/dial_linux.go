package sockets

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Hosts takes a tree of sessions to the hosts that the authorizer allows. It acts with the supervisor's rights.
// Without it, a session's lookups are refused and its sockets reach no IP address.
type Hosts interface {
	// Name returns the name that an address is the placeholder address of, or "".
	Name(netip.Addr) string
	// ResolverFile returns a session's version of one of policy.ResolverFiles.
	ResolverFile(p *policy.Policy, name string) string
	// Nameserver returns what answers the caller's queries on one connection, which may outlive the call.
	Nameserver(c *trap.Call, isStream bool) func(conn io.ReadWriter)
	// Refusal returns why no session may connect to an endpoint whatever its grant, or "".
	Refusal(*session.Session, grant.Endpoint) string
	// Prepare precedes the judging of a connect. It returns what is performed if the connect is allowed.
	Prepare(*Dial) func() error
	// Resolve looks an allowed name up outside, for as long as the caller would wait for a connect.
	Resolve(d *Dial, name string) ([]netip.Addr, error)
}

type noHosts struct{}

func (noHosts) Name(netip.Addr) string                          { return "" }
func (noHosts) ResolverFile(*policy.Policy, string) string      { return "" }
func (noHosts) Nameserver(*trap.Call, bool) func(io.ReadWriter) { return func(io.ReadWriter) {} }
func (noHosts) Refusal(*session.Session, grant.Endpoint) string { return "no host can be reached" }
func (noHosts) Prepare(*Dial) func() error                      { return func() error { return unix.ENETUNREACH } }
func (noHosts) Resolve(*Dial, string) ([]netip.Addr, error)     { return nil, nil }

// Dial is one connect that the supervisor makes on the caller's own socket, which so keeps its options.
type Dial struct {
	call
	socket
	// Addr is the IP address that the caller gave. If IsNamed, it is the placeholder address of the event's host.
	Addr                netip.Addr
	IsNamed, IsBlocking bool

	asked    address
	deadline time.Time // from SO_SNDTIMEO
}

func (c call) newDial(s socket) *Dial {
	flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	d := &Dial{call: c, socket: s, IsBlocking: flags&unix.O_NONBLOCK == 0}
	if !d.IsBlocking {
		return d
	}
	limit, err := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err == nil && limit.Nano() > 0 {
		d.deadline = time.Now().Add(time.Duration(limit.Nano()))
	}
	return d
}

// try connects without blocking, so that the wait can heed the caller's signals.
func (d *Dial) try(raw []byte) error {
	return d.UnderOwnRules(func() error { return d.connectAtOnce(raw) })
}

func (d *Dial) connectAtOnce(raw []byte) error {
	if !d.IsBlocking {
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

// Wait returns a wait that ends with timedOut at the socket's own timeout.
func (d *Dial) Wait(timedOut error) *trap.Wait {
	return &trap.Wait{Call: d.Call, Deadline: d.deadline, Expired: timedOut, IgnoresSignals: !d.IsBlocking}
}

// await waits for a connect in progress, for at most limit unless limit is zero.
func (d *Dial) await(raw []byte, limit time.Duration, timedOut error) error {
	if blocking.Ready(d.fd, unix.POLLOUT, 0) == 0 {
		w := d.Wait(timedOut)
		// Signals wait while other addresses remain, or the caller would be left connecting to this slow address.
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

// CanReach reports whether the socket's family has an address. A connect that was allowed because the session listens
// on a name can reach only the address of that name that the session listens on.
func (d *Dial) CanReach(addr netip.Addr) bool {
	to := netip.AddrPortFrom(addr, d.asked.ip.Port())
	if d.IsNamed && d.Event.Own && !d.listensOn(func(l *listener) bool { return l.accepts(to, "") }) {
		return false
	}
	return addr.Is4() || d.asked.family == unix.AF_INET6
}

// Connect connects to the judged port at an address. With a limit, it waits that long for the result, even on a
// non-blocking socket. It then returns trap.ErrSlow, and leaves the socket fit for another address.
func (d *Dial) Connect(addr netip.Addr, limit time.Duration) error {
	d.forgetListener(d.cookie())
	raw, _ := internetAddress(d.asked.family, netip.AddrPortFrom(addr, d.asked.ip.Port()), d.asked.scope)
	err := d.try(raw)
	mustAwait := errors.Is(err, unix.EINPROGRESS) && (d.IsBlocking || limit != 0)
	if mustAwait || errors.Is(err, unix.EALREADY) && d.IsBlocking {
		err = d.await(raw, limit, err)
	}
	if errors.Is(err, trap.ErrSlow) {
		d.abandon()
	}
	return d.conclude(err)
}

// HasFailed is for a connect that was left in progress. Reading SO_ERROR would take the error from the caller.
func (d *Dial) HasFailed() bool { return blocking.Ready(d.fd, unix.POLLOUT, 0)&unix.POLLERR != 0 }

// abandon leaves the socket as it was before the connect.
func (d *Dial) abandon() {
	_ = d.callWith(unix.SYS_CONNECT, make([]byte, familyBytes)) // AF_UNSPEC
	_ = d.option(unix.SO_ERROR)
}

// dialLocal connects to a Unix socket, which never stays in progress: a full backlog gives EAGAIN.
func (c call) dialLocal(s socket, raw []byte) trap.Reply {
	d := c.newDial(s)
	var err error
	interruption := d.Wait(unix.EAGAIN).Poll(func() bool {
		err = d.try(raw)
		return !errors.Is(err, unix.EAGAIN) || !d.IsBlocking
	})
	if interruption != nil {
		return trap.Failure(interruption)
	}
	return trap.Done(d.conclude(err))
}

// conclude lets a kept socket go once the socket is connected. It returns the result of the connect unchanged.
func (d *Dial) conclude(err error) error {
	switch {
	case d.kept == nil || d.option(unix.SO_TYPE) == unix.SOCK_DGRAM: // a datagram socket can be connected again
	case err == nil:
		d.kept.LetGo(false)
	case errors.Is(err, unix.EINPROGRESS), errors.Is(err, unix.EINTR), errors.Is(err, unix.ESRCH),
		errors.Is(err, trap.RestartCall), errors.Is(err, trap.RestartAlways):
		d.kept.LetGoWhenConnected()
	}
	return err
}

// Divert connects the caller's socket to the supervisor, and gives the far end to take, which must close it.
// If take fails, the connection is refused.
func (d *Dial) Divert(take func(far int) error) error {
	far, result := d.connectToSupervisor()
	if far >= 0 && take(far) != nil {
		d.abandon()
		return unix.ECONNREFUSED
	}
	return d.conclude(result)
}

// connectToSupervisor connects the caller's socket to a loopback port that exists for this one connection.
// It returns the far end or -1, and the result for the caller.
func (d *Dial) connectToSupervisor() (far int, result error) {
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
	local, _ := server.addressBy(unix.SYS_GETSOCKNAME)
	raw, _ = internetAddress(d.family, local.ip, 0)
	d.forgetListener(d.cookie())
	result = d.try(raw)
	if result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return -1, result
	}
	blocking.Ready(fd, unix.POLLIN, time.Second)
	far, _, err = unix.Accept4(fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if descriptors.NoteError(err) {
		d.abandon()
		return -1, err
	}
	client, _ := d.addressBy(unix.SYS_GETSOCKNAME)
	peer, err := socket{fd: far}.addressBy(unix.SYS_GETPEERNAME)
	if err != nil || peer.ip != client.ip {
		_ = unix.Close(far) // another process connected to the port first
		d.abandon()
		return -1, unix.ECONNREFUSED
	}
	if d.IsBlocking {
		return far, d.await(raw, 0, nil)
	}
	return far, result
}
