package terminal

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestOtherEndSeesTheCommandCloseAStream(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		inputReader, input := f.Pipe()
		output, outputWriter := f.Pipe()
		p := contain().With(func(cmd *exec.Cmd) { cmd.Stdin, cmd.Stdout = inputReader, outputWriter }).
			Start("/bin/sh", "-c", `echo text >/dev/stdout; exec <&- >&-; exec sleep 300`)
		inputReader.Close()
		outputWriter.Close()
		require.NoError(t, output.SetDeadline(time.Now().Add(UsualTimeout)))
		text, err := io.ReadAll(output)
		require.NoError(t, err)
		assert.Equal(t, "text\n", string(text))
		f.Eventually("the input is closed", func() bool {
			_, err := input.WriteString("x")
			return assert.ObjectsAreEqual(&os.PathError{Op: "write", Path: input.Name(), Err: unix.EPIPE}, err)
		})
		require.NoError(t, p.Cmd.Process.Signal(unix.SIGTERM))
		p.Wait().DiesOf(unix.SIGTERM)
	})
}

func TestStandardErrorIsKeptOnlyForTheReport(t *testing.T) {
	f := NewFixture(t)
	assert.Contains(t, f.Contain().Sh(`exec 2>&-; read -r _ <"$1"`, f.Secret).Stderr, "blocked")

	errors, writer := f.Pipe()
	p := f.Contain("-q").Unaudited().With(func(cmd *exec.Cmd) { cmd.Stderr = writer }).
		Start("/bin/sh", "-c", `exec 2>&-; read -r _`)
	writer.Close()
	require.NoError(t, errors.SetDeadline(time.Now().Add(UsualTimeout)))
	_, err := io.ReadAll(errors)
	assert.NoError(t, err)
	p.Wait()
}

func TestStreamThatIsAFIFOOutsideTheGrantCanBeReopened(t *testing.T) {
	f := NewFixture(t)
	fifo := f.Decoy + "/fifo"
	require.NoError(t, unix.Mkfifo(fifo, 0o600))
	ends, err := os.OpenFile(fifo, os.O_RDWR, 0)
	require.NoError(t, err)
	defer ends.Close()
	f.Contain().With(func(cmd *exec.Cmd) { cmd.Stdout = ends }).Sh("echo text >/dev/stdout").Succeeds()
	text := make([]byte, len("text\n"))
	_, err = io.ReadFull(ends, text)
	require.NoError(t, err)
	assert.Equal(t, "text\n", string(text))
}
