package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/sidecar"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/internal/room/relay/trust"
)

const (
	// drainLimit is how long the relay waits, at the end, for the last bytes that a session sent to leave.
	drainLimit = 2 * time.Second
	// garbagePercent is low because the heap is mostly idle connections, and little garbage is made.
	garbagePercent = 20
)

// server is the relay's process. A tunnel read-locks sending before it takes any other lock.
type server struct {
	control  *wire.Conn
	replies  sidecar.Replies[message]
	password string

	secrets []*secret.Secret
	leaves  map[string]*tls.Certificate
	// upstream waits for the root certificates, which take a while to load.
	upstream func() *upstream

	accepted connections
	replayed atomic.Int64 // the bytes of request bodies that are kept for a second attempt
	sending  sync.RWMutex // read-locked by each tunnel until it has sent all that it was given
	// hasFailed says that a failure has been reported, which a later success may have to take back.
	hasFailed atomic.Bool
}

// Serve is the main function of the relay's process. It returns when the supervisor ends.
func Serve() error {
	_ = os.Unsetenv(wire.RoleVariable) // a secret's command may be contain
	debug.SetGCPercent(garbagePercent)
	control, err := wire.New(controlDescriptor)
	if err != nil {
		return err
	}
	return serve(control)
}

func serve(control *wire.Conn) error {
	s := &server{control: control, accepted: make(connections)}
	ctx, cancel := context.WithCancel(context.Background())
	var settingUp sync.WaitGroup
	defer settingUp.Wait()
	defer cancel()
	for {
		var m message
		switch fds, err := control.Receive(&m); {
		case err != nil:
			return err
		case m.IsEnd:
			s.drain()
			return nil
		case m.Setup != nil:
			settingUp.Go(func() {
				_ = control.Send(message{Ready: s.setUp(ctx, m.Setup, fds), Number: m.Number})
			})
		case m.Order != nil && len(fds) == 1:
			go s.take(fds[0], m)
		case m.Order != nil && s.password == "":
			s.tell(m.Order, m.Number, "the relay has too many connections")
		default:
			s.replies.Deliver(m.Number, m)
		}
	}
}

func (s *server) drain() {
	blocking.AtMost(drainLimit, func() {
		s.sending.Lock()
		defer s.sending.Unlock()
	})
}

func (s *server) setUp(ctx context.Context, asked *setup, listeners []int) *ready {
	s.password = asked.Password
	s.upstream = sync.OnceValue(func() *upstream { return s.newUpstream(asked.Named.Pool()) })
	err := s.loadSecrets(ctx, asked)
	if err == nil {
		err = s.serveListeners(listeners)
	}
	if err != nil {
		return &ready{Failure: job.Text(err.Error())}
	}
	if asked.LoadsRootsFirst {
		s.upstream()
	}
	forward := func(w http.ResponseWriter, r *http.Request) { s.forward(w, r, orderOf(r.Context())) }
	go newHTTPServer(forward).Serve(s.accepted) //nolint:errcheck // it never ends
	r, mask := &ready{Placeholders: map[string]string{}}, secret.MaskOf(s.secrets)
	for _, each := range s.secrets {
		r.Placeholders[each.Name] = each.Placeholder
	}
	for _, text := range asked.Texts {
		r.Texts = append(r.Texts, mask.Text(text))
	}
	return r
}

func (s *server) loadSecrets(ctx context.Context, asked *setup) error {
	for _, source := range asked.Secrets {
		loaded, err := secret.Load(ctx, source)
		if err != nil {
			return err
		}
		s.secrets = append(s.secrets, loaded)
	}
	if s.secrets == nil {
		return nil
	}
	authority, leaves, err := trust.Issue(asked.Hosts)
	if err != nil {
		return err
	}
	s.leaves = leaves
	defer func() { go s.upstream() }()
	return asked.Named.Write(string(asked.TrustDir), authority)
}

func (s *server) serveListeners(fds []int) error {
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		listener, err := net.FileListener(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		go newHTTPServer(s.serveFront).Serve(listener) //nolint:errcheck // its clients will be refused
	}
	return nil
}

// take carries a connection that the supervisor has made.
func (s *server) take(fd int, m message) {
	file := os.NewFile(uintptr(fd), "session")
	conn, err := net.FileConn(file)
	if err := errors.Join(err, file.Close()); err != nil {
		s.tell(m.Order, m.Number, describe(err))
		return
	}
	s.carry(conn, m.Order, func(failure string) {
		s.tell(m.Order, m.Number, failure)
		if failure != "" {
			_ = conn.(*net.TCPConn).SetLinger(0) // a reset, which a client cannot mistake for an empty reply
		}
	})
}

// carry takes a connection over. It calls settle as soon as it knows whether the host can be reached.
func (s *server) carry(client net.Conn, o *order, settle func(failure string)) {
	if o.Secrets != nil {
		settle("")
		s.intercept(client, o)
		return
	}
	s.sending.RLock()
	sent := sync.OnceFunc(s.sending.RUnlock)
	defer sent()
	host, err := s.dial(context.Background(), o)
	refusal, isRefused := errors.AsType[*proxyRefusal](err)
	if isRefused && o.To.Port == 80 && refusal.status != http.StatusProxyAuthRequired {
		settle("") // many proxies make tunnels only for HTTPS
		s.accepted <- routed{client, o}
		return
	}
	settle(describe(err))
	if err != nil {
		_ = client.Close()
		return
	}
	splice(client, host, sent)
}

// tell reports an outcome to the supervisor, unless it is a success that nobody waits for and that changes nothing.
func (s *server) tell(o *order, number uint64, failure string) {
	if failure != "" {
		s.hasFailed.Store(true)
	}
	if number != 0 || s.hasFailed.Load() {
		masked := secret.MaskOf(s.secrets).Text(failure)
		_ = s.control.Send(message{Outcome: &outcome{o.Session, o.To, masked}, Number: number})
	}
}
