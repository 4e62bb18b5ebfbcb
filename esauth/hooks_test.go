package esauth

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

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
		e.Prelude = append(e.Prelude, event.Step{})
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
	awaited <-chan struct{}
}

func (c *waitingCaller) RepeatAfter(ready <-chan struct{}) { c.awaited = ready }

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
