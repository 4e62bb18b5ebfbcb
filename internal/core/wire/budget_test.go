package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/core/job"
)

// sent returns the other end of a connection on which a message is being sent.
func sent(t *testing.T, m Message) *Conn {
	from, to := pair(t)
	go from.Send(m) //nolint:errcheck // a refusal may leave it unread
	return to
}

func TestRequestOfTooManyValuesIsRefused(t *testing.T) {
	var budget Budget
	for count, want := range map[int]error{maxValues - 100: nil, maxValues + 1: ErrTooLong} {
		_, release, err := budget.ReceiveRequest(sent(t, Message{Request: &job.Request{Argv: make(job.Texts, count)}}))
		assert.ErrorIs(t, err, want)
		release()
		assert.Zero(t, budget.spent.Load())
	}
}

func TestLaterMessagesMustBeSmall(t *testing.T) {
	_, _, err := sent(t, Message{Warning: job.Text(strings.Repeat("x", smallMessage))}).ReceiveSmall()
	assert.ErrorIs(t, err, ErrTooLong)
}
