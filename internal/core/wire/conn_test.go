package wire

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
)

func pair(t *testing.T) (from, to *Conn) {
	t.Helper()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	from, err = New(ends[0])
	require.NoError(t, err)
	to, err = New(ends[1])
	require.NoError(t, err)
	t.Cleanup(func() { from.Close(); to.Close() })
	return from, to
}

func TestMessageAndDescriptorArrive(t *testing.T) {
	from, to := pair(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	req := &job.Request{Argv: job.Texts{"\xff", ""}, Env: job.Texts{"A=b"}, Dir: "/\xfe"}
	sent := Message{Version: Version, Request: req}
	require.NoError(t, from.Send(sent, int(writer.Fd())))
	require.NoError(t, writer.Close())

	var got Message
	fds, err := to.Receive(&got)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	require.Len(t, fds, 1)
	_, err = syscall.Write(fds[0], []byte("text"))
	require.NoError(t, err)
	CloseAll(fds)
	text, _ := io.ReadAll(reader)
	assert.Equal(t, "text", string(text))
}

func TestBadMessageKeepsNoDescriptor(t *testing.T) {
	for _, frame := range []string{"\xff\xff\xff\xff", "\x00\x00\x00\x01{", "\x00\x00\x00\x09{}", "\x00"} {
		from, to := pair(t)
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		_, _, err = from.socket.WriteMsgUnix([]byte(frame), syscall.UnixRights(int(writer.Fd())), nil)
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		from.Close()
		_, err = to.Receive(new(Message))
		require.Error(t, err, "%q", frame)
		_, err = io.ReadAll(reader) // ends only if no copy of the writer is open
		require.NoError(t, err)
		require.NoError(t, reader.Close())
	}
}

func TestSendRefusesWhatReceiveWould(t *testing.T) {
	from, _ := pair(t)
	assert.ErrorIs(t, from.Send(strings.Repeat("x", MaxMessage)), ErrTooLong)
}
