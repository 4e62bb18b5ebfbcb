package history

import "github.com/contain/contain/internal/room/journal/format"

// Live builds the history of all of a session from its steps as they are logged, which spares the reading of the log at
// the session's end. It replays them in batches, beside the session's calls. The zero value builds nothing.
type Live struct {
	history *History
	count   int
	batch   []format.Step
	// replayed is closed once the batches so far are in the history. It is nil before the first.
	replayed chan struct{}
}

func NewLive(j *format.Journal) *Live { return &Live{history: begin(j, 0, j.Started)} }

const (
	// maxLiveSteps bounds the memory that a long session holds.
	maxLiveSteps = 100_000
	liveBatch    = 512
)

// Add takes the steps of a change that has been made. Their states must not change afterwards.
func (l *Live) Add(steps []format.Step) {
	if l.count += len(steps); l.history == nil || l.count > maxLiveSteps {
		l.Abandon()
	} else if l.batch = append(l.batch, steps...); len(l.batch) >= liveBatch {
		l.flush()
	}
}

func (l *Live) flush() {
	h, batch, earlier, done := l.history, l.batch, l.replayed, make(chan struct{})
	l.batch, l.replayed = nil, done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		for i := range batch {
			h.apply(&batch[i])
		}
	}()
}

// Abandon is for a log that has come to hold more than Add was told.
func (l *Live) Abandon() { l.history, l.batch = nil, nil }

// Conclude returns what Since would for the start, or nil if the log has to be read.
func (l *Live) Conclude() *History {
	if l.history != nil {
		l.flush()
		<-l.replayed
		l.history.conclude(false, false)
	}
	return l.history
}
