package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/option"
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
		_, release, err := budget.ReceiveRequest(sent(t, Message{Version: Version, Request: &job.Request{Argv: make(job.Texts, count)}}), nil)
		assert.ErrorIs(t, err, want)
		release()
		assert.Zero(t, budget.spent.Load())
	}
}

func TestLaterMessagesMustBeSmall(t *testing.T) {
	_, _, err := sent(t, Message{Warning: &option.Message{WithFlags: strings.Repeat("x", smallMessage)}}).ReceiveSmall()
	assert.ErrorIs(t, err, ErrTooLong)
}

func TestRequestWithAnythingUnknownIsRefused(t *testing.T) {
	_, err := parseRequest([]byte(`{"Version":2,"Request":{"Facets":[{"Optional":true}]}}`), nil)
	require.NoError(t, err)
	for _, body := range []string{
		`{"Version":2,"Request":{"Hide":["LmVudg=="]}}`,
		`{"Version":2,"Request":{"Facets":[{"Optional":true,"Except":[]}]}}`,
		`{"Version":2,"Request":{},"Limits":{}}`,
		`{"Version":2,"Request":{}}{"Hide":[]}`,
		`{"Version":1,"Request":{}}`,
		`{"Version":2,"Request":null}`,
	} {
		_, err := parseRequest([]byte(body), nil)
		assert.ErrorIs(t, err, ErrOtherRelease, body)
	}
}

type someRooms struct {
	job.Rooms `json:"-"`
	Known     bool
}

func TestRoomsAreDecodedStrictlyAndCannotBeTakenAway(t *testing.T) {
	decode := func(rooms string) (job.Rooms, error) {
		m, err := parseRequest([]byte(`{"Version":2,"Request":{"Rooms":`+rooms+`}}`), new(someRooms))
		return m.Request.Rooms, err
	}
	for text, want := range map[string]*someRooms{`{"Known":true}`: {Known: true}, `null`: {}} {
		got, err := decode(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := decode(`{"Unknown":true}`)
	assert.ErrorIs(t, err, ErrOtherRelease)
}
