package supervisor

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/linux/spawn"
)

// nested is a launcher's side of a child session, which the outermost supervisor makes and ends.
type nested struct {
	req     *job.Request
	client  Client
	conn    *wire.Conn
	replies chan reply // closed when the supervisor has no more to say

	granted *wire.Granted
	ruleset int
	process *spawn.Process
	meter   job.Meter
}

type reply struct {
	wire.Message
	fds []int
}

var errSupervisorGone = errors.New("the supervisor of the enclosing session has gone")

func openNested(connection int, req *job.Request, client Client) (host, error) {
	conn, err := wire.New(connection)
	if err != nil {
		return nil, err
	}
	h := &nested{req: req, client: client, conn: conn, replies: make(chan reply, 2)}
	go h.listen()
	if err := conn.Send(wire.Message{Version: wire.Version, Request: req}); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot ask for a child session: %w", err)
	}
	r := <-h.replies
	if r.Granted != nil && len(r.fds) == 1 {
		h.granted, h.ruleset = r.Granted, r.fds[0]
		return h, nil
	}
	conn.Close()
	if r.Failure != nil {
		return nil, r.Failure
	}
	return nil, errSupervisorGone
}

func (h *nested) listen() {
	defer close(h.replies)
	for {
		var m wire.Message
		fds, err := h.conn.Receive(&m)
		switch {
		case err != nil:
			return
		case m.Record != nil:
			h.client.Record(*m.Record)
		case m.Warning != nil:
			h.client.Warn(*m.Warning)
		default:
			h.replies <- reply{m, fds}
		}
	}
}

func (h *nested) Plan() *plan.Plan { return &h.granted.Plan }

func (h *nested) Preview() job.Preview { return h.granted.Preview }

func (h *nested) Change(job.Change) (esauth.Change, error) {
	return esauth.Change{}, errors.New("only the user can widen a session, from outside it")
}

func (h *nested) start(relay *terminal.Relay) (_ process, err error) {
	streams := relay.Streams[:]
	if relay.Controlling >= 0 {
		streams = append(streams, relay.Controlling)
	}
	if h.conn.Send(wire.Message{Streams: true}, streams...) != nil || !(<-h.replies).Ready {
		return nil, errSupervisorGone
	}
	reserveThreads()
	c := newCommand(h.req, string(h.granted.Program), h.granted.Env, relay)
	c.Ruleset, c.Join, c.Processors = h.ruleset, h.granted.Join, h.granted.Processors
	h.meter = job.NewMeter()
	if h.process, err = startCommand(c); err != nil {
		return nil, err
	}
	return h.process, nil
}

func (*nested) whileIdle(stop func()) { stop() }

func (h *nested) Terminate() { _ = h.conn.Send(wire.Message{Terminate: true}) }

func (h *nested) Finish(result *job.Result) {
	if h.process != nil {
		h.process.Close()
		result.Usage = h.meter.Read()
	}
	_ = syscall.Close(h.ruleset)
	_ = h.conn.Send(wire.Message{Result: result})
	for range h.replies { // until the session has been cleared away
	}
	h.conn.Close()
}

// InSession reports whether this process is itself contained.
func InSession() bool { return spawn.InSession() }
