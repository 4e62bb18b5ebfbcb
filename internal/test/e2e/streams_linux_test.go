package e2e

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOtherEndSeesTheCommandCloseAStream(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		inputReader, input := f.pipe()
		output, outputWriter := f.pipe()
		p := contain().with(func(cmd *exec.Cmd) { cmd.Stdin, cmd.Stdout = inputReader, outputWriter }).
			start("/bin/sh", "-c", `echo text >/dev/stdout; exec <&- >&-; exec sleep 300`)
		inputReader.Close()
		outputWriter.Close()
		require.NoError(t, output.SetDeadline(time.Now().Add(usualPatience)))
		text, err := io.ReadAll(output)
		require.NoError(t, err)
		assert.Equal(t, "text\n", string(text))
		f.eventually("the input is closed", func() bool {
			_, err := input.WriteString("x")
			return assert.ObjectsAreEqual(&os.PathError{Op: "write", Path: input.Name(), Err: unix.EPIPE}, err)
		})
		require.NoError(t, p.cmd.Process.Signal(unix.SIGTERM))
		p.wait().diesOf(unix.SIGTERM)
	})
}

func TestStandardErrorIsKeptOnlyForTheReport(t *testing.T) {
	f := newFixture(t)
	assert.Contains(t, f.contain().sh(`exec 2>&-; read -r _ <"$1"`, f.secret).stderr, "blocked")

	errors, writer := f.pipe()
	p := f.contain("-q").unaudited().with(func(cmd *exec.Cmd) { cmd.Stderr = writer }).start("/bin/sh", "-c", `exec 2>&-; read -r _`)
	writer.Close()
	require.NoError(t, errors.SetDeadline(time.Now().Add(usualPatience)))
	_, err := io.ReadAll(errors)
	assert.NoError(t, err)
	p.wait()
}

func TestStreamThatIsAFIFOOutsideTheGrantCanBeReopened(t *testing.T) {
	f := newFixture(t)
	fifo := f.decoy + "/fifo"
	require.NoError(t, unix.Mkfifo(fifo, 0o600))
	ends, err := os.OpenFile(fifo, os.O_RDWR, 0)
	require.NoError(t, err)
	defer ends.Close()
	f.contain().with(func(cmd *exec.Cmd) { cmd.Stdout = ends }).sh("echo text >/dev/stdout").succeeds()
	text := make([]byte, len("text\n"))
	_, err = io.ReadFull(ends, text)
	require.NoError(t, err)
	assert.Equal(t, "text\n", string(text))
}
