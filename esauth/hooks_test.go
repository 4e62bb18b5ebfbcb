package esauth

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/session"
)

type witnessFunc func(*event.Event) (func(bool), error)

func (f witnessFunc) Before(_ Operation, e *event.Event) (func(bool), error) { return f(e) }

// putOffOnce gives a session a witness that adds to the prelude, and after it a witness that puts the first call off.
// It returns what the first witness is told.
func putOffOnce(s *session.Session, ready <-chan struct{}) (outcomes *[]bool) {
	outcomes = new([]bool)
	earlier := func(e *event.Event) (func(bool), error) {
		e.Prelude = append(e.Prelude, func() error { return nil })
		return func(succeeded bool) { *outcomes = append(*outcomes, succeeded) }, nil
	}
	later := func(*event.Event) (func(bool), error) {
		if len(*outcomes) == 0 {
			return nil, fmt.Errorf("still copying: %w", NotYet{ready})
		}
		return nil, nil
	}
	HooksOf(s).Witnesses = []Witness{witnessFunc(later), witnessFunc(earlier)}
	return outcomes
}

type waitingCaller struct {
	answeringCaller
	awaited  <-chan struct{}
	revision *event.Revision
}

func (c *waitingCaller) RepeatAfter(ready <-chan struct{}) { c.awaited = ready }

func (c *waitingCaller) Revision() *event.Revision { return c.revision }

func TestCallThatIsPutOffIsLeftToItsWaiter(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	ready := make(<-chan struct{})
	outcomes := putOffOnce(s, ready)
	var caller waitingCaller
	h.records = nil
	h.authorizer.Authorize(s, Write, h.event("/app/file"), &caller)
	assert.Equal(t, ready, caller.awaited)
	assert.Zero(t, caller.errno)
	assert.Equal(t, []bool{false}, *outcomes)
	assert.Empty(t, h.records)
}

func TestCallThatIsPutOffWaitsInPlaceIfItHasNoWaiter(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	ready := make(chan struct{}, 1)
	ready <- struct{}{}
	outcomes := putOffOnce(s, ready)
	var caller answeringCaller
	e := h.event("/app/file")
	h.records = nil
	h.authorizer.Authorize(s, Write, e, &caller)
	assert.Empty(t, ready)
	assert.Zero(t, caller.errno)
	assert.Equal(t, []bool{false}, *outcomes)
	assert.Len(t, e.Prelude, 1)
	assert.Len(t, h.records, 1)
}

func TestCallDoesNotWaitForAnAnswerThatCameBeforeItJoinedTheQuestion(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	answered := make(<-chan struct{})
	awaitedAfter := func(meanwhile func()) <-chan struct{} {
		HooksOf(s).Ask = func(Record) (<-chan struct{}, func()) {
			meanwhile()
			return answered, func() {}
		}
		caller := waitingCaller{revision: h.authorizer.Revisions.Now()}
		h.authorizer.Authorize(s, Read, h.event("/keys/file"), &caller)
		return caller.awaited
	}
	assert.Equal(t, answered, awaitedAfter(func() {}))
	assert.True(t, isClosed(awaitedAfter(func() { h.authorizer.Revisions.Begin()() })))
	assert.Equal(t, answered, awaitedAfter(func() {}), "a change that was over before the call counts")
}

func TestObstacleFromBeforeAChangeOfTheGrantDeniesNothing(t *testing.T) {
	h := newHome(t)
	s := h.begin(nil, "/app", "/docs")
	handleAt := func(revision *event.Revision) waitingCaller {
		caller, e := waitingCaller{revision: revision}, h.event("/docs/file")
		e.Obstacle, e.Errno = "the kernel's rules leave it out", unix.EACCES
		h.authorizer.Authorize(s, Read, e, &caller)
		return caller
	}
	revisions := &h.authorizer.Revisions
	atLaunch := revisions.Now()
	assert.Equal(t, unix.EACCES, handleAt(atLaunch).errno)

	end := revisions.Begin()
	overlapping := []waitingCaller{handleAt(atLaunch), handleAt(revisions.Now())}
	for _, caller := range overlapping {
		assert.Zero(t, caller.errno)
		assert.False(t, isClosed(caller.awaited), "the call is repeated in the middle of the change")
	}
	end()
	for _, caller := range append(overlapping, handleAt(atLaunch)) {
		assert.True(t, isClosed(caller.awaited))
	}
	assert.Equal(t, unix.EACCES, handleAt(revisions.Now()).errno)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
