package audit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
)

func decisionOf(session string) esauth.Record {
	return esauth.Record{Type: esauth.DecisionRecord, Session: session}
}

func endOf(session string) esauth.Record {
	return esauth.Record{Type: esauth.EndRecord, Session: session, Counts: new(esauth.Counts)}
}

func TestEndRecordComesLastAndCountsWhatWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const dropped = 5
		resume := make(chan struct{})
		var kept []esauth.Record
		q := NewQueue(func(r esauth.Record) bool {
			if <-resume; r.Session == "refused" {
				return false
			}
			kept = append(kept, r)
			return true
		})
		q.Put(decisionOf("outer"))
		q.Put(endOf("outer"))
		q.Put(decisionOf("refused"))
		for range queueLength - 1 + dropped {
			q.Put(endOf("inner"))
		}
		close(resume)
		assert.EqualValues(t, dropped+1, q.Close())
		q.Put(decisionOf("late"))

		require.Len(t, kept, queueLength+1)
		assert.Equal(t, "outer", kept[queueLength].Session)
		assert.EqualValues(t, dropped+1, kept[queueLength].Counts.Lost)
	})
}

func TestStuckConsumerLosesEveryRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan bool)
		defer close(stuck)
		q := NewQueue(func(esauth.Record) bool { return <-stuck })
		for range 2 * queueLength {
			q.Put(decisionOf("s"))
		}
		q.Put(endOf("s"))
		assert.EqualValues(t, 2*queueLength+1, q.Close())
	})
}

func TestStuckConsumerIsLeftOneLongCommandLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resume := make(chan struct{})
		q := NewQueue(func(esauth.Record) bool { <-resume; return true })
		long := decisionOf("s")
		long.Observation.Argv = make([]string, bulkyBytes)
		start := time.Now()
		for range 10 {
			q.Put(long)
			q.Put(decisionOf("s"))
		}
		assert.Equal(t, stall, time.Since(start))
		close(resume)
		synctest.Wait()
		for range 10 {
			q.Put(long)
		}
		assert.EqualValues(t, 9, q.Close())
	})
}
