package supervisor

import (
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
)

// DescriptorVariable says where a supervisor process finds its launcher. The command's own descriptors come before that.
const DescriptorVariable = "CONTAIN_INTERNAL_DESCRIPTOR"

// Serve is the life of a supervisor process: it runs one command, on its own
// standard streams, for the program that started it.
func Serve() error {
	launcher, err := strconv.Atoi(os.Getenv(DescriptorVariable))
	if err != nil {
		return err
	}
	conn, err := wire.New(launcher)
	if err != nil {
		return err
	}
	first, _, err := conn.Receive()
	if err != nil || first.Request == nil {
		return os.ErrInvalid
	}
	signals, stop := make(chan syscall.Signal), make(chan struct{})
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
			default:
				signals <- m.Signal
			}
		}
	}()

	records := audit.NewQueue(func(r esauth.Record) bool { return conn.Send(wire.Message{Record: &r}) == nil })
	result, err := Run(first.Request, Client{
		Streams:  [3]int{0, 1, 2},
		HandOver: append([]int{0, 1, 2}, first.Request.Descriptors...),
		Record:   records.Put,
		Warn:     func(warning string) { _ = conn.Send(wire.Message{Warning: job.Text(warning)}) },
		Started:  func(pid int) { _ = conn.Send(wire.Message{PID: pid}) },
		Signals:  signals,
		Stop:     stop,
	})
	records.Close()
	if err != nil {
		return conn.Send(wire.Message{Failure: job.Fail(err)})
	}
	return conn.Send(wire.Message{Result: &result})
}

// RoleVariable tells a re-executed program what it has been started for.
const RoleVariable = "CONTAIN_INTERNAL_ROLE"

// The roles.
const (
	SupervisorRole = "supervisor"
	GuardianRole   = "guardian"
)
