package esauth

import (
	"errors"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/session"
)

// This file has all that a room can add to the authorizer.

// Hooks are one session's. They are set before the session begins.
type Hooks struct {
	// Vetoes and Witnesses apply to the session and to its descendants.
	Vetoes    []Veto
	Witnesses []Witness
	// Advise, if not nil, is given a denial that only write access to a path would cure.
	// It returns a better flag than that grant, or the zero Flag.
	Advise func(op Operation, e *event.Event, lacking string) Flag
	// Ask, if not nil, is given a denial that a flag would cure. It returns nil to deny the call now, or a channel to
	// wait on before the call is judged again. The function leave must follow that wait.
	Ask func(Record) (judgeAgain <-chan struct{}, leave func())
	// Denied, if not nil, is shown each denial that is enforced, before the caller is answered.
	Denied func(Denial, Describer)
}

// Describer is the part of a Caller that a room may use. It cannot answer the call.
type Describer interface{ Describe() Process }

func HooksOf(s *session.Session) *Hooks { return session.State[Hooks](s) }

// Veto refuses operations that the grant allows. It cannot allow anything, so no veto can widen the grant.
type Veto interface {
	// Judge returns nil if it has no objection. It changes nothing but the event, since it also answers mere questions.
	Judge(Operation, *event.Event) *Refusal
}

type Refusal struct {
	Errno  syscall.Errno
	Reason string
	// Rule is what the record names as the cause, and Path is the path that the rule covers.
	Rule Guard
	Path string
	// Lift returns the flag that would lift the veto from a path. It is nil if there is no such flag.
	Lift func(path string) Flag
	// IsRoutine says that programs make the call expecting it to fail.
	// IsMoot says that the call would fail with Errno even with no sandbox.
	IsRoutine, IsMoot bool
}

// Flag is an option of the contain command, with its value.
type Flag struct{ Name, Value string }

// Witness is told of each allowed operation that is not a read. It acts with the supervisor's rights,
// so it leaves any change of the session's files to the event's Prelude.
type Witness interface {
	// Before precedes the operation, which is denied if Before fails. The function after, if not nil, follows the
	// operation before any other change can begin.
	Before(Operation, *event.Event) (after func(succeeded bool), err error)
}

// NotYet is an error with which Witness.Before puts a call off. The earlier witnesses are told that the call failed,
// and the call is judged anew once Ready is closed. A caller that is no event.Waiter keeps its locks while it waits,
// so the closing of Ready must not depend on another call.
type NotYet struct{ Ready <-chan struct{} }

func (NotYet) Error() string { return "the call has been put off" }

// Witnessed makes a change that no caller waits on, between the witnesses of a session. It asks no policy.
func Witnessed(s *session.Session, op Operation, e *event.Event, act func() error) error {
	settle, err := tellWitnesses(s, op, e)
	for i := 0; err == nil && i < len(e.Prelude); i++ {
		err = e.Prelude[i]()
	}
	if e.Prelude = nil; err == nil {
		err = act()
	}
	if settle != nil {
		settle(err == nil)
	}
	if notYet, isPutOff := errors.AsType[NotYet](err); isPutOff {
		<-notYet.Ready
		return Witnessed(s, op, e, act)
	}
	return err
}

// tellWitnesses nests the witnesses around an operation: those of an outer session come first, and within a session
// the witness that was added last comes first. It stops at an error, and settle must then still be called.
func tellWitnesses(s *session.Session, op Operation, e *event.Event) (settle func(bool), err error) {
	if s.Parent != nil {
		if settle, err = tellWitnesses(s.Parent, op, e); err != nil {
			return settle, err
		}
	}
	for _, witness := range slices.Backward(HooksOf(s).Witnesses) {
		inner, err := witness.Before(op, e)
		if outer := settle; outer == nil {
			settle = inner
		} else if inner != nil {
			settle = func(succeeded bool) {
				inner(succeeded)
				outer(succeeded)
			}
		}
		if err != nil {
			return settle, err
		}
	}
	return settle, nil
}
