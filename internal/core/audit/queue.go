// Package audit delivers records to a consumer, without letting the consumer stop the session.
package audit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/esauth"
)

const (
	queueLength = 256
	// Only one record with more text than bulkyBytes is queued at a time, since a command line can have megabytes.
	bulkyBytes = 16 << 10
	// stall is how long a consumer may take over one record before later records are dropped. Until then a full
	// queue slows the session down.
	stall = time.Second
)

// Queue keeps a slow or stuck consumer off the answering path. It counts what it
// has to drop, and says so in the end record of the first session that it saw.
type Queue struct {
	records chan esauth.Record
	bulky   chan struct{} // full while a bulky record is queued
	done    chan struct{}
	// A record that was offered and not kept counts as lost.
	offered, kept atomic.Uint64
	handled       atomic.Uint64 // kept or not

	// mu guards the rest. No other lock is taken under it, and the consumer never takes it.
	mu        sync.Mutex
	session   string
	stalled   bool
	stalledAt uint64 // the value of handled when the consumer stalled
	closed    bool
	end       *esauth.Record
}

// NewQueue starts feeding consume, which reports whether it kept the record.
func NewQueue(consume func(esauth.Record) bool) *Queue {
	q := &Queue{records: make(chan esauth.Record, queueLength), bulky: make(chan struct{}, 1)}
	q.done = make(chan struct{})
	go func() {
		defer close(q.done)
		for r := range q.records {
			if consume(r) {
				q.kept.Add(1)
			}
			q.handled.Add(1)
			if isBulky(&r) {
				<-q.bulky
			}
		}
		if end := q.end; end != nil {
			counts := *end.Counts
			counts.Lost += q.lost() - 1 // the end record itself is not lost
			end.Counts = &counts
			if consume(*end) {
				q.kept.Add(1)
			}
		}
	}()
	return q
}

func (q *Queue) lost() uint64 { return q.offered.Load() - q.kept.Load() }

// Put queues a record. It may be called from several goroutines at once.
func (q *Queue) Put(r esauth.Record) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.session == "" {
		q.session = r.Session
	}
	if q.closed {
		return
	}
	q.offered.Add(1)
	if r.Type == esauth.EndRecord && r.Session == q.session {
		q.end = &r // held back, to be last and to carry the final count
		return
	}
	if !isBulky(&r) {
		offer(q, q.records, r)
	} else if offer(q, q.bulky, struct{}{}) && !offer(q, q.records, r) {
		<-q.bulky
	}
}

// offer sends a value, and waits for room unless the consumer has stalled. The caller must hold q.mu.
func offer[T any](q *Queue, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	default:
	}
	if !q.stalled || q.handled.Load() != q.stalledAt {
		select {
		case to <- value:
			return true
		case <-time.After(stall):
			q.stalled, q.stalledAt = true, q.handled.Load()
		}
	}
	return false
}

func isBulky(r *esauth.Record) bool {
	const stringHeader = 16
	o := &r.Observation
	size := 2*len(o.Resource.CanonicalPath.Value) + 2*len(o.Destination.CanonicalPath.Value)
	for _, words := range [][]string{r.Command, o.Argv} {
		for _, word := range words {
			size += stringHeader + len(word)
		}
	}
	return size > bulkyBytes
}

// Close waits while the consumer makes progress, and returns how many records the consumer did not keep.
func (q *Queue) Close() (lost uint64) {
	q.mu.Lock()
	q.closed = true
	close(q.records)
	q.mu.Unlock()
	for before := -1; before != len(q.records); {
		before = len(q.records)
		select {
		case <-q.done:
			return q.lost()
		case <-time.After(stall):
		}
	}
	return q.lost()
}
