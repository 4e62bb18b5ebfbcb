package session

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, parent *Session) *Session {
	t.Helper()
	s := &Session{Parent: parent}
	require.NoError(t, s.Open())
	return s
}

func TestTreeFindsItsOpenSessions(t *testing.T) {
	root := open(t, nil)
	assert.True(t, root.IsAlone())
	left, right := open(t, root), open(t, root)
	leaf := open(t, left)
	assert.ElementsMatch(t, []*Session{left, leaf}, left.Family())
	assert.Same(t, right, leaf.Find(right.Number()))

	right.Close()
	assert.Nil(t, root.Find(right.Number()))
	assert.NotEqual(t, right.Number(), open(t, root).Number())
	assert.False(t, root.IsAlone())
}

func TestSealedSessionsGainNoChildren(t *testing.T) {
	root := open(t, nil)
	left := open(t, root)
	leaf := open(t, left)
	left.Seal()
	assert.Error(t, (&Session{Parent: left}).Open())
	assert.Error(t, (&Session{Parent: leaf}).Open())
	assert.Len(t, left.Family(), 2)
	open(t, root)
}

func TestStateIsKeptByTypeAndBySession(t *testing.T) {
	type count int
	var one, other Session
	*State[count](&one) = 7
	assert.EqualValues(t, 7, *State[count](&one))
	assert.Zero(t, *State[int](&one))
	assert.Zero(t, *State[count](&other))
}

func TestStateIsOneValueForEachTypeAndSession(t *testing.T) {
	s, found := new(Session), make([]*int, 64)
	var all sync.WaitGroup
	for i := range found {
		all.Go(func() {
			State[string](s)
			found[i] = State[int](s)
		})
	}
	all.Wait()
	for _, each := range found {
		assert.Same(t, found[0], each)
	}
	assert.NotSame(t, found[0], State[int](new(Session)))
}
