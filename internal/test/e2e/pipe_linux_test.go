package e2e

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Landlock does not govern pipes, so each mode holds only the opens that its authorizer sees.

func (f *fixture) pipe() (reader, writer *os.File) {
	f.t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func (f *fixture) leftInPipe(reader, writer *os.File) string {
	f.t.Helper()
	writer.Close()
	left, err := io.ReadAll(reader)
	require.NoError(f.t, err)
	return string(left)
}

func TestWritingToAnInputPipe(t *testing.T) {
	f := newFixture(t)
	inject := func(r runner) (result, string) {
		reader, writer := f.pipe()
		got := r.with(func(cmd *exec.Cmd) { cmd.Stdin = reader }).probe("append", "/dev/stdin", "injected")
		return got, f.leftInPipe(reader, writer)
	}
	for _, held := range []runner{f.contain(), f.contain("--fast")} {
		r, left := inject(held)
		assert.Empty(t, left)
		assert.Contains(t, r.answers("EACCES").stderr, "the descriptor does not have that access")
	}
	_, left := inject(f.outside())
	assert.Equal(t, "injected", left)

	r, left := inject(f.contain(kernelOnly))
	assert.Equal(t, "injected", left)
	assert.Contains(t, r.stderr, "the other end of a pipe")
}

func TestReadingFromAnOutputPipe(t *testing.T) {
	f := newFixture(t)
	overhear := func(r runner) (result, string) {
		reader, writer := f.pipe()
		_, err := writer.WriteString(secretText + "\n")
		require.NoError(t, err)
		got := r.with(func(cmd *exec.Cmd) { cmd.Stderr = writer }).probe("read", "/dev/stderr")
		return got, f.leftInPipe(reader, writer)
	}
	r, left := overhear(f.contain())
	r.answers("EACCES")
	assert.Contains(t, left, secretText)
	assert.Contains(t, left, "the descriptor does not have that access")

	for _, unheld := range []runner{f.outside(), f.contain("--fast"), f.contain(kernelOnly)} {
		r, _ := overhear(unheld)
		r.answers("ok " + secretText)
	}
}
