package files

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// Landlock does not govern pipes, so each mode can refuse only the opens that its authorizer sees.

func leftInPipe(f *Fixture, reader, writer *os.File) string {
	f.T.Helper()
	writer.Close()
	left, err := io.ReadAll(reader)
	require.NoError(f.T, err)
	return string(left)
}

func TestWritingToAnInputPipe(t *testing.T) {
	f := NewFixture(t)
	inject := func(r Runner) (Result, string) {
		reader, writer := f.Pipe()
		got := r.With(func(cmd *exec.Cmd) { cmd.Stdin = reader }).Probe("append", "/dev/stdin", "injected")
		return got, leftInPipe(f, reader, writer)
	}
	for _, held := range []Runner{f.Contain(), f.Contain("--fast")} {
		r, left := inject(held)
		assert.Empty(t, left)
		assert.Contains(t, r.Answers("EACCES").Stderr, "the descriptor does not have that access")
	}
	_, left := inject(f.Outside())
	assert.Equal(t, "injected", left)

	r, left := inject(f.Contain(KernelOnly))
	assert.Equal(t, "injected", left)
	assert.Contains(t, r.Stderr, "the other end of a pipe")
}

func TestReadingFromAnOutputPipe(t *testing.T) {
	f := NewFixture(t)
	overhear := func(r Runner) (Result, string) {
		reader, writer := f.Pipe()
		_, err := writer.WriteString(SecretText + "\n")
		require.NoError(t, err)
		got := r.With(func(cmd *exec.Cmd) { cmd.Stderr = writer }).Probe("read", "/dev/stderr")
		return got, leftInPipe(f, reader, writer)
	}
	r, left := overhear(f.Contain())
	r.Answers("EACCES")
	assert.Contains(t, left, SecretText)
	assert.Contains(t, left, "the descriptor does not have that access")

	for _, unheld := range []Runner{f.Outside(), f.Contain("--fast"), f.Contain(KernelOnly)} {
		r, _ := overhear(unheld)
		r.Answers("ok " + SecretText)
	}
}
