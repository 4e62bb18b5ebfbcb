//go:build slow

package openpty

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNewGivesTheTwoEndsOfOne(t *testing.T) {
	// Takes the first number, if it is free, for a wrong open to find.
	decoyMaster, decoySlave, err := New()
	require.NoError(t, err)
	defer decoyMaster.Close()
	defer decoySlave.Close()
	for range 100 {
		t.Run("on a new stack", openWhileStackMoves)
	}
}

func openWhileStackMoves(t *testing.T) {
	// A collection shrinks, and so moves, a stack that has grown.
	var collector sync.WaitGroup
	var done atomic.Bool
	defer collector.Wait()
	defer done.Store(true)
	collector.Go(func() {
		for !done.Load() {
			runtime.GC()
		}
	})
	for round := range uint16(100) {
		growStack(round)
		master, slave, err := New()
		require.NoError(t, err)
		size := &unix.Winsize{Row: round + 1, Col: 7}
		require.NoError(t, unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, size))
		seen, err := unix.IoctlGetWinsize(int(slave.Fd()), unix.TIOCGWINSZ)
		require.NoError(t, err)
		require.Equal(t, size, seen)
		master.Close()
		slave.Close()
	}
}

//go:noinline
func growStack(index uint16) byte {
	var frame [1 << 16]byte
	frame[index] = 1
	return frame[index/2]
}
