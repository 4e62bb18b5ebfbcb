package descriptors

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func takeAll(t *testing.T, u *Use) (count int) {
	for u.TryTake(1) {
		count++
	}
	t.Cleanup(func() { u.Release(count) })
	return count
}

func TestUsesShareOneBudgetThatFollowsTheLimit(t *testing.T) {
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	defer func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)) }()
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 100, Max: usual.Max}))
	small, large := &Use{Percent: 10}, &Use{Percent: 50}
	taken := []int{takeAll(t, small), takeAll(t, Sockets), takeAll(t, large), takeAll(t, Lookups)}
	assert.Equal(t, []int{10, 50, 15, 0}, taken)
	assert.Empty(t, Shortages())

	for range 2 {
		assert.Equal(t, unix.EMFILE, Lookups.Take(1))
	}
	warnings := Shortages()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "ran out of descriptors for name lookups")

	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: usual.Max}))
	assert.Equal(t, 50, takeAll(t, Lookups))
}
