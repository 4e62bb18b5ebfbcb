package wire

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		_, release, err := budget.ReceiveRequest(sent(t, Message{Version: Version, Request: &job.Request{Argv: make(job.Texts, count)}}))
		assert.ErrorIs(t, err, want)
		release()
		assert.Zero(t, budget.spent.Load())
	}
}

func TestLaterMessagesMustBeSmall(t *testing.T) {
	_, _, err := sent(t, Message{Warning: job.Text(strings.Repeat("x", smallMessage))}).ReceiveSmall()
	assert.ErrorIs(t, err, ErrTooLong)
}

func TestRequestWithAnythingUnknownIsRefused(t *testing.T) {
	_, err := parseRequest([]byte(`{"Version":1,"Request":{"Facets":[{"Optional":true}]}}`))
	require.NoError(t, err)
	for _, body := range []string{
		`{"Version":1,"Request":{"Hide":["LmVudg=="]}}`,
		`{"Version":1,"Request":{"Facets":[{"Optional":true,"Except":[]}]}}`,
		`{"Version":1,"Request":{},"Limits":{}}`,
		`{"Version":1,"Request":{}}{"Hide":[]}`,
		`{"Version":2,"Request":{}}`,
		`{"Version":1}`,
	} {
		_, err := parseRequest([]byte(body))
		assert.ErrorIs(t, err, ErrOtherRelease, body)
	}
}

// The first release's supervisor passes over fields that it does not know, and refuses only another version.
func TestVersionOneHasTheFieldsOfTheFirstRelease(t *testing.T) {
	body, err := json.Marshal(Message{Version: Version, Request: &job.Request{Facets: []job.Facets{{}}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"Version":1,"Request":{"Argv":[],"Env":[],"Dir":"","Chdir":false,"SearchPath":"","Home":"","TempBase":"",
		"Facets":[{"Specs":[],"Origin":"","Optional":false}],"Children":null,"NarrowChildren":false,"TempDir":false,
		"ReadPrograms":false,"Hardlinks":"","Mode":"","Detail":0,"Timeout":0,"DryRun":false}}`, string(body), "a new field needs a new Version")
}
