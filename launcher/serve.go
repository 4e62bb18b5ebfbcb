package launcher

import (
	"context"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/sidecar"
)

const (
	supervisorRole = "supervisor"
	// descriptorVariable has the descriptor of a supervisor process's connection, which follows the command's own.
	descriptorVariable = "CONTAIN_INTERNAL_DESCRIPTOR"
)

// message passes between a Cmd and its supervisor process, after the request. It has one field set, apart from Number.
type message struct {
	// From the Cmd.
	Signal    syscall.Signal `json:",omitempty"`
	Terminate bool           `json:",omitempty"`
	Change    *job.Change    `json:",omitempty"`
	IsYes     *bool          `json:",omitempty"` // answers a Question

	// From the supervisor.
	PID       int             `json:",omitempty"` // the command has started
	Warning   *option.Message `json:",omitempty"`
	Record    *esauth.Record  `json:",omitempty"`
	Failure   *job.Failure    `json:",omitempty"`
	Result    *job.Result     `json:",omitempty"`
	Changed   *esauth.Change  `json:",omitempty"` // answers a Change
	Refused   *option.Message `json:",omitempty"` // answers a Change with the reason
	Question  *esauth.Record  `json:",omitempty"`
	Withdrawn bool            `json:",omitempty"` // ends a Question

	// Number pairs a Change or a Question with the messages that follow from it.
	Number uint64 `json:",omitempty"`
}

// await sends a message under a new number, and waits for the reply. It returns that number even with an error.
func await(ctx context.Context, conn *wire.Conn, replies *sidecar.Replies[message], m message) (message, error) {
	var reply message
	number, arrived := replies.Expect(&reply)
	defer replies.Forget(number)
	m.Number = number
	if err := conn.Send(m); err != nil {
		return message{Number: number}, err
	}
	select {
	case <-arrived:
		return reply, nil
	case <-ctx.Done():
		return message{Number: number}, ctx.Err()
	}
}

// serve is the life of a supervisor process, which runs one command on its own standard streams for the Cmd that
// started the process.
func serve() error {
	fd, err := strconv.Atoi(os.Getenv(descriptorVariable))
	if err != nil {
		return err
	}
	conn, err := wire.New(fd)
	if err != nil {
		return err
	}
	var body []byte
	if _, err := conn.Receive(&body); err != nil {
		return err
	}
	first, err := wire.ParseRequest(body, newRooms())
	if err != nil {
		return err
	}
	signals, stop := make(chan syscall.Signal), make(chan struct{})
	var answers sidecar.Replies[message]
	var apply atomic.Pointer[applier]
	go func() {
		// If the Cmd's process goes away, so does the session.
		terminate := sync.OnceFunc(func() { close(stop) })
		defer terminate()
		for {
			var m message
			switch _, err := conn.Receive(&m); {
			case err != nil:
				return
			case m.Terminate:
				terminate()
			case m.IsYes != nil:
				answers.Deliver(m.Number, m)
			case m.Change != nil:
				go obey(conn, m, apply.Load())
			default:
				signals <- m.Signal
			}
		}
	}()

	records := audit.NewQueue(func(r esauth.Record) bool { return conn.Send(message{Record: &r}) == nil })
	result, err := supervisor.Run(first.Request, supervisor.Client{
		Streams:  [3]int{0, 1, 2},
		HandOver: append([]int{0, 1, 2}, first.Request.Descriptors...),
		Record:   records.Put,
		Warn:     func(warning option.Message) { _ = conn.Send(message{Warning: &warning}) },
		Started:  func(pid int) { _ = conn.Send(message{PID: pid}) },
		Signals:  signals,
		Stop:     stop,
		Opened:   func(change applier) { apply.Store(&change) },
		Ask: func(ctx context.Context, r esauth.Record) bool {
			reply, err := await(ctx, conn, &answers, message{Question: &r})
			if err != nil {
				_ = conn.Send(message{Withdrawn: true, Number: reply.Number})
			}
			return err == nil && *reply.IsYes
		},
	})
	records.Close()
	if err != nil {
		return conn.Send(message{Failure: job.Fail(err)})
	}
	return conn.Send(message{Result: &result})
}

func obey(conn *wire.Conn, m message, apply *applier) {
	reply := message{Number: m.Number}
	if apply == nil {
		reply.Refused = new(option.Sprintf("the session has not started"))
	} else if done, err := (*apply)(*m.Change); err != nil {
		reply.Refused = new(option.Of(err))
	} else {
		reply.Changed = &done
	}
	_ = conn.Send(reply)
}
