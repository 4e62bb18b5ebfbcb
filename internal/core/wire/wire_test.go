package wire

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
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
	sent := Message{Version: Version, Request: &job.Request{Argv: job.Texts{"\xff", ""}, Env: job.Texts{"A=b"}, Dir: "/\xfe"}}
	require.NoError(t, from.Send(sent, int(writer.Fd())))
	require.NoError(t, writer.Close())

	got, fds, err := to.Receive()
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
		_, _, err = to.Receive()
		require.Error(t, err, "%q", frame)
		_, err = io.ReadAll(reader) // ends only if no copy of the writer is open
		require.NoError(t, err)
		require.NoError(t, reader.Close())
	}
}

func TestSendRefusesWhatReceiveWould(t *testing.T) {
	from, _ := pair(t)
	assert.ErrorIs(t, from.Send(Message{Warning: &option.Message{WithFlags: strings.Repeat("x", MaxMessage)}}), ErrTooLong)
}

// FuzzRequest takes bytes the way that a supervisor takes them from a contained launcher.
// Whatever they say, the session that comes of them has no more than its parent.
func FuzzRequest(f *testing.F) {
	root := f.TempDir()
	require.NoError(f, os.Mkdir(root+"/granted", 0o700))
	require.NoError(f, os.Symlink(root, root+"/granted/up"))
	request := func(specs ...string) *job.Request {
		return &job.Request{
			Argv: job.Texts{"/bin/sh"}, Dir: "/", SearchPath: "/bin", Hardlinks: policy.DenyLinks, Mode: plan.Default,
			Facets: []job.Facets{{Specs: specs}},
		}
	}
	site := job.Site{Host: plan.Host{OS: "linux", Landlock: 6}, Find: resolve.Find}
	parent, err := job.Prepare(request("fs:ro:"+root+"/granted", "fs:ro:/bin/sh", "exec:allowlist:sh", "net:connect:example.com:443"), site)
	require.NoError(f, err)
	f.Cleanup(parent.Close)
	site.Parent = parent

	greedy := request("fs:rw:/", "exec:full", "pty:on", "net:connect:*")
	greedy.Mode, greedy.TempDir, greedy.TempBase, greedy.ReadPrograms = plan.Learn, true, job.Text(root), true
	greedy.NarrowChildren, greedy.Children = true, greedy.Facets
	for _, req := range []*job.Request{request(), greedy, request("fs:rw:" + root + "/granted/up"), request("exec:argv-exact:sh -c 'a b'"), request("fs:")} {
		body, err := json.Marshal(Message{Version: Version, Request: req})
		require.NoError(f, err)
		f.Add(body, "fs:ro:/proc/self/root")
	}
	for _, body := range []string{"", "null", `{"Request":{}}`, `{"Request":{"Argv":[null],"Dir":7}}`, strings.Repeat("[", 20000)} {
		f.Add([]byte(body), "")
	}

	// Text travels in base64, which mutates badly, so one spec is given in the clear.
	f.Fuzz(func(t *testing.T, body []byte, spec string) {
		m, err := parseRequest(body, nil)
		if err != nil {
			return
		}
		if _, err := grant.Parse(spec); err == nil {
			m.Request.Facets = append(m.Request.Facets, job.Facets{Specs: job.Texts{spec}, Optional: true})
		}
		j, err := job.Prepare(m.Request, site)
		if err != nil {
			return
		}
		defer j.Close()
		assert.Equal(t, plan.Default, j.Plan.Mode)
		assert.Empty(t, j.TempDir, "the parent can write nowhere")
		for s := j.Session; s != nil; s = s.Children {
			assert.False(t, s.Learning)
			assert.True(t, parent.Session.Policy.Grant.Covers(s.Policy.Grant), "%q", s.Policy.Grant.Specs())
		}
	})
}
