package supervisor

import (
	"context"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/inquiry"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/option"
)

// DescriptorVariable says where a supervisor process finds its launcher. The command's own descriptors come before that.
const DescriptorVariable = "CONTAIN_INTERNAL_DESCRIPTOR"

// Serve is the life of a supervisor process: it runs one command, on its own
// standard streams, for the program that started it.
func Serve(blank job.Rooms, cautioner inquiry.Cautioner) error {
	launcher, err := strconv.Atoi(os.Getenv(DescriptorVariable))
	if err != nil {
		return err
	}
	conn, err := wire.New(launcher)
	if err != nil {
		return err
	}
	first, err := conn.ReceiveTrusted(blank)
	if err != nil {
		return err
	}
	signals, stop := make(chan syscall.Signal), make(chan struct{})
	var answers wire.Replies[wire.Message]
	var change atomic.Pointer[func(job.Change) (esauth.Change, error)]
	go func() {
		// If the launcher goes away, so does the session.
		terminate := sync.OnceFunc(func() { close(stop) })
		defer terminate()
		for {
			switch m, _, err := conn.Receive(); {
			case err != nil:
				return
			case m.Terminate:
				terminate()
			case m.IsYes != nil:
				answers.Deliver(m.Number, m)
			case m.Change != nil:
				go obey(conn, m, change.Load())
			default:
				signals <- m.Signal
			}
		}
	}()

	records := audit.NewQueue(func(r esauth.Record) bool { return conn.Send(wire.Message{Record: &r}) == nil })
	result, err := Run(first.Request, Client{
		Streams:   [3]int{0, 1, 2},
		HandOver:  append([]int{0, 1, 2}, first.Request.Descriptors...),
		Record:    records.Put,
		Warn:      func(warning option.Message) { _ = conn.Send(wire.Message{Warning: &warning}) },
		Started:   func(pid int) { _ = conn.Send(wire.Message{PID: pid}) },
		Signals:   signals,
		Stop:      stop,
		Cautioner: cautioner,
		Opened:    func(apply func(job.Change) (esauth.Change, error)) { change.Store(&apply) },
		Ask: func(ctx context.Context, r esauth.Record) bool {
			reply, err := conn.Await(ctx, &answers, wire.Message{Question: &r})
			if err != nil {
				_ = conn.Send(wire.Message{Withdrawn: true, Number: reply.Number})
			}
			return err == nil && *reply.IsYes
		},
	})
	records.Close()
	if err != nil {
		return conn.Send(wire.Message{Failure: job.Fail(err)})
	}
	return conn.Send(wire.Message{Result: &result})
}

func obey(conn *wire.Conn, m wire.Message, apply *func(job.Change) (esauth.Change, error)) {
	reply := wire.Message{Number: m.Number}
	if apply == nil {
		reply.Refused = new(option.Sprintf("the session has not started"))
	} else if done, err := (*apply)(*m.Change); err != nil {
		reply.Refused = new(option.Of(err))
	} else {
		reply.Changed = &done
	}
	_ = conn.Send(reply)
}
