package relay

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/lib/sidecar"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/session"
)

// Role is what the relay's process is started as.
const Role = "relay"

// ErrGone fails every routed connection once the relay has died. No such connection is made directly instead.
var ErrGone = errors.New("contain's relay has ended")

// Client is the supervisor's side of its relay.
type Client struct {
	root       *session.Session
	authorizer *esauth.Authorizer
	proxies    *proxy.Chooser
	setup      setup
	listeners  []*os.File
	port       int

	starting sync.Once
	process  *exec.Cmd
	conn     *wire.Conn
	ready    ready
	err      error
	replies  sidecar.Replies[message]
	gone     chan struct{}
}

// start launches the relay from a new goroutine, since the caller's thread may have given up its capabilities.
func (c *Client) start() error {
	c.starting.Do(func() {
		var launching sync.WaitGroup
		launching.Go(func() { c.err = c.launch() })
		launching.Wait()
	})
	return c.err
}

func (c *Client) launch() error {
	process, conn, theirs, err := sidecar.Command(Role)
	if err != nil {
		return err
	}
	process.Args, process.ExtraFiles = []string{"contain (relay)"}, []*os.File{theirs}
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // keeps the terminal's signals from the relay
	if err := errors.Join(process.Start(), theirs.Close()); err != nil {
		conn.Close()
		return fmt.Errorf("cannot start the relay: %w", err)
	}
	c.process, c.conn = process, conn
	var reply message
	number, arrived := c.replies.Expect(&reply)
	go c.hear()
	var fds []int
	for _, listener := range c.listeners {
		defer listener.Close()
		fds = append(fds, int(listener.Fd()))
	}
	if err := conn.Send(message{Setup: &c.setup, Number: number}, fds...); err != nil {
		return err
	}
	// A secret's command may wait for the user, who may give up.
	interrupts := make(chan os.Signal, 1)
	isFetched := func(s secret.Source) bool { return s.Value == "" }
	if slices.ContainsFunc(c.setup.Secrets, isFetched) && !signal.Ignored(syscall.SIGINT) {
		signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
		defer signal.Stop(interrupts)
	}
	select {
	case <-interrupts:
		return errors.New("interrupted while a secret was being fetched")
	case <-c.gone:
		return ErrGone
	case <-arrived:
	}
	c.ready = *reply.Ready
	if c.ready.Failure != "" {
		return errors.New(string(c.ready.Failure))
	}
	return nil
}

func (c *Client) hear() {
	defer close(c.gone)
	for {
		var m message
		if _, err := c.conn.Receive(&m); err != nil {
			return
		}
		switch {
		case m.Question != nil:
			go c.answer(m)
		case m.Objection != nil:
			go c.rule(m)
		default:
			c.note(m.Outcome)
			c.replies.Deliver(m.Number, m)
		}
	}
}

// find returns nil if the session has ended.
func (c *Client) find(number uint64) *session.Session {
	if number == c.root.Number() {
		return c.root
	}
	return c.root.Find(number)
}

func (c *Client) note(o *outcome) {
	if o == nil {
		return
	}
	if s := c.find(o.Session); s != nil {
		route.NoteDial(s, o.To, o.Failure)
	}
}

// rule makes a denial of the relay's objection.
func (c *Client) rule(m message) {
	o, a := m.Objection, new(asker)
	e := &event.Event{Call: "HTTPS request", Endpoint: o.To, Refusal: o.Failure}
	c.authorizer.Authorize(c.find(o.Session), esauth.Connect, e, a)
	_ = c.conn.Send(message{Overrules: a.isAllowed, Number: m.Number})
}

// Close ends the relay, if any, once the relay has passed on what the session sent last and has said what failed.
func (c *Client) Close() {
	if c == nil {
		return
	}
	c.starting.Do(func() { c.err = ErrGone })
	if c.process == nil {
		return
	}
	stalled := time.AfterFunc(drainLimit+time.Second, func() { _ = c.process.Process.Kill() })
	defer stalled.Stop()
	_ = c.conn.Send(message{IsEnd: true})
	<-c.gone
	c.conn.Close()
	_ = c.process.Wait() // the reaper of orphans may have been first
}
