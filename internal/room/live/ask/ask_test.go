package ask

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
)

func denial(spec string) esauth.Record {
	return esauth.Record{Policy: esauth.Policy{Flags: []string{"--grant", spec}}}
}

// newQueue returns a queue whose user answers through a channel. The tests run on synctest's clock.
func newQueue() (*Queue, chan<- bool) {
	answers := make(chan bool)
	return &Queue{Limit: time.Hour, Ask: func(ctx context.Context, _ esauth.Record) (isYes bool) {
		select {
		case isYes = <-answers:
		case <-ctx.Done():
		}
		return isYes
	}}, answers
}

// waits reports whether a call would be made to wait. The call leaves at once, and its question is then withdrawn.
func waits(q *Queue, spec string) bool {
	judgeAgain, leave := q.Join(denial(spec))
	if judgeAgain != nil {
		leave()
		<-judgeAgain
	}
	return judgeAgain != nil
}

func TestOnlyFlagsThatARunningSessionCanTakeMakeAChange(t *testing.T) {
	c, ok := ChangeFor(esauth.Read, []string{"--grant", "fs:ro:/a", "--unguard", "/b"})
	assert.True(t, ok)
	assert.Equal(t, job.Change{Specs: job.Texts{"fs:ro:/a"}, Lifted: job.Texts{"/b"}}, c)
	for _, flags := range [][]string{nil, {"--private", "/a"}, {"--grant", "pty:on"}, {"--grant", "fs:ro:/bin"}} {
		_, ok := ChangeFor(esauth.Execute, flags)
		assert.False(t, ok, flags)
	}
	q, _ := newQueue()
	assert.False(t, waits(q, "pty:on"))
}

func TestCallsShareAQuestionAndANoIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, answers := newQueue()
		first, _ := q.Join(denial("fs:ro:/a"))
		second, _ := q.Join(denial("fs:ro:/a"))
		answers <- false
		<-first
		<-second
		time.Sleep(2 * respite)
		assert.False(t, waits(q, "fs:ro:/a"))
		assert.True(t, waits(q, "fs:ro:/b"))
	})
}

func TestQuestionIsAskedAgainOnlyAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, answers := newQueue()
		judgeAgain, _ := q.Join(denial("fs:ro:/yes"))
		answers <- true
		<-judgeAgain
		assert.False(t, waits(q, "fs:ro:/yes"))
		time.Sleep(grace)
		assert.True(t, waits(q, "fs:ro:/yes"))
		assert.True(t, waits(q, "fs:ro:/yes"), "a question that was withdrawn counts as no answer")
	})
}

func TestQuestionThatTimesOutHasARespite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := newQueue()
		began := time.Now()
		judgeAgain, _ := q.Join(denial("fs:ro:/a"))
		<-judgeAgain
		assert.Equal(t, q.Limit, time.Since(began))
		assert.False(t, waits(q, "fs:ro:/a"))
		time.Sleep(respite)
		assert.True(t, waits(q, "fs:ro:/a"))
	})
}

func TestQueueIsBoundedAndAChangeWakesEveryCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := newQueue()
		q.Wake() // nothing waits yet
		var all []<-chan struct{}
		for i := range maxWaiting {
			judgeAgain, _ := q.Join(denial("fs:ro:/" + strconv.Itoa(i%maxQuestions)))
			require.NotNil(t, judgeAgain)
			all = append(all, judgeAgain)
			if i == maxQuestions {
				assert.False(t, waits(q, "fs:ro:/another"))
			}
		}
		assert.False(t, waits(q, "fs:ro:/0"))
		began := time.Now()
		q.Wake()
		for _, judgeAgain := range all {
			<-judgeAgain
		}
		assert.Zero(t, time.Since(began))
		time.Sleep(2 * q.Limit) // the questions end
	})
}
