package children

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
)

// newStack lays out, in this process's memory, the stack of a program with one argument and two variables.
func newStack(t *testing.T) (page []byte, stack uint64) {
	page, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(page) })
	const listsAt, textsAt = 2048, 3072
	base := uint64(uintptr(unsafe.Pointer(&page[0])))
	copy(page[textsAt:], "sh\x00A=1\x00KEY=decoy\x00")
	texts := base + textsAt
	_, err = binary.Encode(page[listsAt:], binary.NativeEndian, []uint64{1, texts, 0, texts + 3, texts + 7, 0, 6, 4096})
	require.NoError(t, err)
	return page, base + listsAt
}

func TestEditKeepsTheArgumentsAndErasesWhatItDrops(t *testing.T) {
	page, stack := newStack(t)
	memory, want := filter.Memory(os.Getpid()), []string{"A=1", "B=2", "C=3"}
	stack, err := editEnvironment(memory, stack, func(env []string) []string {
		assert.Equal(t, []string{"A=1", "KEY=decoy"}, env)
		return want
	})
	require.NoError(t, err)
	assert.Zero(t, stack%16)
	assert.NotContains(t, string(page), "decoy")

	argv, err := memory.Strings(stack + wordSize)
	require.NoError(t, err)
	assert.Equal(t, []string{"sh"}, argv)
	env, err := memory.Strings(stack + 3*wordSize)
	require.NoError(t, err)
	assert.Equal(t, want, env)
	var auxv [4]uint64
	require.NoError(t, memory.Read(stack+7*wordSize, filter.Bytes(&auxv)))
	assert.Equal(t, [4]uint64{6, 4096}, auxv)
}

func TestEditThatChangesNothingWritesNothing(t *testing.T) {
	page, stack := newStack(t)
	before := slices.Clone(page)
	after, err := editEnvironment(filter.Memory(os.Getpid()), stack, slices.Clone)
	require.NoError(t, err)
	assert.Equal(t, stack, after)
	assert.Equal(t, before, page)
}
