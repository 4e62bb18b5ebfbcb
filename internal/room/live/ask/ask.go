// Package ask keeps the calls that wait for the user's answer. It decides nothing: once
// a question is settled, each of its calls is judged again by the policy as it then is.
package ask

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
)

const (
	// A call that would exceed either of these bounds is denied at once.
	maxQuestions = 16
	maxWaiting   = 256
	// maxDeclined answers are remembered.
	maxDeclined = 4096
	// respite is how long a question that got no answer is not asked again.
	// A program often repeats a failed call in another form.
	respite = time.Minute
	// grace is how long a question outlasts its calls, since a call that takes a signal leaves and then comes back.
	grace = 250 * time.Millisecond
)

// Queue is the open questions of a session.
type Queue struct {
	Limit time.Duration
	// Ask returns whether a denial's flags have been added. Its context ends when the question does.
	Ask func(context.Context, esauth.Record) bool

	mu       sync.Mutex // no other lock is taken while mu is held
	open     map[string]*question
	waiting  int
	declined *simplelru.LRU[string, time.Time] // until when; zero is for good
	changed  chan struct{}                     // closed to have every call judged again
}

type question struct {
	calls   int
	abandon context.CancelFunc
}

// ChangeFor returns the change that a denial's flags come to, if a running session can take it.
func ChangeFor(op esauth.Operation, flags []string) (c job.Change, ok bool) {
	for flag := range slices.Chunk(flags, 2) {
		switch value := flag[len(flag)-1]; {
		case flag[0] == "--unguard":
			c.Lifted = append(c.Lifted, value)
		case flag[0] != "--grant", value == "pty:on", op == esauth.Execute && strings.HasPrefix(value, "fs:"):
			return c, false
		default:
			c.Specs = append(c.Specs, value)
		}
	}
	return c, len(flags) > 0
}

// Join has a call wait for the answer to its denial's question. It returns a channel to wait on before the call is
// judged again, or nil if the call is to be denied now. The function leave must follow the wait.
func (q *Queue) Join(r esauth.Record) (judgeAgain <-chan struct{}, leave func()) {
	_, canBeAdded := ChangeFor(r.Observation.Operation, r.Policy.Flags)
	key := strings.Join(r.Policy.Flags, "\x00")
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open, q.changed = map[string]*question{}, make(chan struct{})
		q.declined, _ = simplelru.NewLRU[string, time.Time](maxDeclined, nil) // the size is positive
	}
	until, wasDeclined := q.declined.Get(key)
	isDeclined := wasDeclined && (until.IsZero() || time.Now().Before(until))
	isFull := q.waiting == maxWaiting || q.open[key] == nil && len(q.open) == maxQuestions
	if !canBeAdded || isDeclined || isFull {
		return nil, nil
	}
	if q.open[key] == nil {
		ctx, cancel := context.WithTimeout(context.Background(), q.Limit)
		q.open[key] = &question{abandon: cancel}
		go q.put(ctx, key, r)
	}
	asked := q.open[key]
	asked.calls++
	q.waiting++
	return q.changed, func() { q.leave(asked) }
}

func (q *Queue) leave(asked *question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting--
	asked.calls--
	if asked.calls > 0 {
		return
	}
	time.AfterFunc(grace, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if asked.calls == 0 {
			asked.abandon()
		}
	})
}

// put asks, and does not count on the answer to come in time.
func (q *Queue) put(ctx context.Context, key string, r esauth.Record) {
	answer := make(chan bool, 1)
	go func() { answer <- q.Ask(ctx, r) }()
	isYes := false
	select {
	case isYes = <-answer:
	case <-ctx.Done():
	}
	ended := ctx.Err()

	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case isYes:
		q.declined.Add(key, time.Now().Add(grace)) // a call that the flags did not help must not ask for ever
	case errors.Is(ended, context.DeadlineExceeded):
		q.declined.Add(key, time.Now().Add(respite))
	case ended == nil:
		q.declined.Add(key, time.Time{})
	}
	q.open[key].abandon()
	delete(q.open, key)
	q.wake()
}

// Wake has each waiting call judged again, after a change of the grant.
func (q *Queue) Wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.changed != nil {
		q.wake()
	}
}

// wake is Wake for a caller that holds q.mu.
func (q *Queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}
