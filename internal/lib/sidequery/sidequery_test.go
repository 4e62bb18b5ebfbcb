package sidequery

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
)

// askOf asks a supervisor that has sent its response already.
func askOf(t *testing.T, response, reply any) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	asker, err := wire.New(ends[0])
	require.NoError(t, err)
	defer asker.Close()
	supervisor, err := wire.New(ends[1])
	require.NoError(t, err)
	defer supervisor.Close()
	require.NoError(t, supervisor.Send(response))

	outcome := exchange(asker, "topic", "query", reply)
	m, release, err := new(wire.Budget).ReceiveRequest(supervisor, nil)
	release()
	require.NoError(t, err)
	assert.Equal(t, `topic "query"`, m.Topic+" "+string(m.Query))
	return outcome
}

func TestEachResponseOfTheSupervisor(t *testing.T) {
	type replied struct{ Reply any }
	var number int
	require.NoError(t, askOf(t, replied{7}, &number))
	assert.Equal(t, 7, number)
	assert.NoError(t, askOf(t, replied{nil}, &number), "a room may reply with nothing")
	assert.NoError(t, askOf(t, replied{7}, nil))
	assert.ErrorIs(t, askOf(t, replied{"seven"}, &number), wire.ErrOtherRelease)
	assert.ErrorIs(t, askOf(t, wire.Message{}, &number), ErrNoAnswer)
	assert.EqualError(t, askOf(t, wire.Message{Failure: &job.Failure{Message: "full"}}, &number), "full")
}
