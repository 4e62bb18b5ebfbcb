package wire

import (
	"encoding/json"
	"os"
	"strings"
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

// sent returns the other end of a connection on which a message is being sent.
func sent(t *testing.T, m Message) *Conn {
	from, to := pair(t)
	go from.Send(m) //nolint:errcheck // a refusal may leave it unread
	return to
}

func TestRequestOfTooManyValuesIsRefused(t *testing.T) {
	var budget Budget
	for count, want := range map[int]error{maxValues - 100: nil, maxValues + 1: ErrTooLong} {
		conn := sent(t, Message{Version: Version, Request: &job.Request{Argv: make(job.Texts, count)}})
		_, release, err := budget.ReceiveRequest(conn, nil)
		assert.ErrorIs(t, err, want)
		release()
		assert.Zero(t, budget.spent.Load())
	}
}

func TestLaterMessagesMustBeSmall(t *testing.T) {
	conn := sent(t, Message{Warning: &option.Message{WithFlags: strings.Repeat("x", smallMessage)}})
	_, err := conn.ReceiveWith(new(Message), AdmitSmall)
	assert.ErrorIs(t, err, ErrTooLong)
}

func TestRequestWithAnythingUnknownIsRefused(t *testing.T) {
	_, err := ParseRequest([]byte(`{"Version":3,"Request":{"Facets":[{"Optional":true}]}}`), nil)
	require.NoError(t, err)
	for _, body := range []string{
		`{"Version":3,"Request":{"Hide":["LmVudg=="]}}`,
		`{"Version":3,"Request":{"Facets":[{"Optional":true,"Except":[]}]}}`,
		`{"Version":3,"Request":{},"Limits":{}}`,
		`{"Version":3,"Request":{}}{"Hide":[]}`,
		`{"Version":1,"Request":{}}`,
		`{"Version":3,"Request":null}`,
	} {
		_, err := ParseRequest([]byte(body), nil)
		assert.ErrorIs(t, err, ErrOtherRelease, body)
	}
}

type someRooms struct {
	job.Rooms `json:"-"`
	Known     bool
}

func TestRoomsAreDecodedStrictlyAndCannotBeTakenAway(t *testing.T) {
	decode := func(rooms string) (job.Rooms, error) {
		m, err := ParseRequest([]byte(`{"Version":3,"Request":{"Rooms":`+rooms+`}}`), new(someRooms))
		return m.Request.Rooms, err
	}
	for text, want := range map[string]*someRooms{`{"Known":true}`: {Known: true}, `null`: {}} {
		got, err := decode(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := decode(`{"Unknown":true}`)
	assert.ErrorIs(t, err, ErrOtherRelease)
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
	modest := request("fs:ro:"+root+"/granted", "fs:ro:/bin/sh", "exec:allowlist:sh", "net:connect:example.com:443")
	parent, err := job.Prepare(modest, site)
	require.NoError(f, err)
	f.Cleanup(parent.Close)
	site.Parent = parent

	greedy := request("fs:rw:/", "exec:full", "pty:on", "net:connect:*")
	greedy.Mode, greedy.TempDir, greedy.TempBase, greedy.ReadPrograms = plan.Learn, true, job.Text(root), true
	greedy.NarrowChildren, greedy.Children = true, greedy.Facets
	for _, req := range []*job.Request{
		request(), greedy, request("fs:rw:" + root + "/granted/up"), request("exec:argv-exact:sh -c 'a b'"),
		request("fs:"),
	} {
		body, err := json.Marshal(Message{Version: Version, Request: req})
		require.NoError(f, err)
		f.Add(body, "fs:ro:/proc/self/root")
	}
	for _, body := range []string{
		"", "null", `{"Request":{}}`, `{"Request":{"Argv":[null],"Dir":7}}`, strings.Repeat("[", 20000),
	} {
		f.Add([]byte(body), "")
	}

	// Text travels in base64, which mutates badly, so one spec is given in the clear.
	f.Fuzz(func(t *testing.T, body []byte, spec string) {
		m, err := ParseRequest(body, nil)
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
