package terminal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAwaitBySelect(t *testing.T) {
	data, err := pipe()
	require.NoError(t, err)
	stop, err := pipe()
	require.NoError(t, err)
	defer unix.Close(data[0])
	defer unix.Close(data[1])
	defer unix.Close(stop[0])
	both := func(ready, stopped bool) [2]bool { return [2]bool{ready, stopped} }

	assert.Equal(t, both(false, false), both(awaitBySelect(data[0], unix.POLLIN, None, 0)))
	assert.Equal(t, both(false, false), both(awaitBySelect(None, unix.POLLIN, stop[0], 1)))
	assert.Equal(t, both(true, false), both(awaitBySelect(data[1], unix.POLLOUT, stop[0], forever)))
	require.NoError(t, WriteAll(data[1], []byte("x"), None))
	assert.Equal(t, both(true, false), both(awaitBySelect(data[0], unix.POLLIN, stop[0], forever)))
	require.NoError(t, unix.Close(stop[1]))
	assert.Equal(t, both(false, true), both(awaitBySelect(None, unix.POLLIN, stop[0], forever)))
}
