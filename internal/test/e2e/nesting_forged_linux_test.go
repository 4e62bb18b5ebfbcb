package e2e

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/wire"
)

// forged returns the body of a request for everything, after a change.
func (f *fixture) forged(change func(*job.Request)) string {
	f.t.Helper()
	req := &job.Request{
		Argv: job.Texts{probePath}, Dir: job.Text(f.project), Hardlinks: policy.DenyLinks, Mode: plan.Default,
		Facets: []job.Facets{{Specs: job.Texts{"fs:rw:/", "exec:full"}, Origin: policy.OriginSystem}},
	}
	change(req)
	body, err := json.Marshal(wire.Message{Version: wire.Version, Request: req})
	require.NoError(f.t, err)
	return string(body)
}

// asking are the three steps that send a body. The last yields the answer.
func asking(body ...any) []any {
	return slices.Concat([]any{"nest-connect", "then", "nest-send", "@1"}, body, []any{"then", "nest-reply", "@1"})
}

func TestForgedRequestGainsNothing(t *testing.T) {
	f := newFixture(t)
	for _, mode := range []plan.Mode{plan.Default, plan.Fast, plan.KernelOnly, plan.Learn} {
		body := f.forged(func(req *job.Request) { req.Mode, req.Hardlinks = mode, "allow" })
		joined := func(r runner) result {
			return r.probe(steps(asking(body), []any{"nest-join", "@3", probePath, "stat", f.secret}, call(unix.SYS_WAIT4, "@4", 0, 0, 0))...)
		}
		r := joined(f.parent()).succeeds()
		assert.Contains(t, r.stdout, "ENOENT", mode)
		assert.Equal(t, r.sessionStarts()[1].Session, r.blocked("metadataRead", f.secret).Session)
		assert.Contains(t, joined(f.parent(ro(f.decoy))).succeeds().stdout, "ok 100644", mode)
	}
}

func TestMalformedRequestIsRefused(t *testing.T) {
	f := newFixture(t)
	for want, body := range map[string][]any{
		"bad request":     {"not JSON"},
		"too long":        {"", 1 << 31},
		"another release": {`{"Version":-1,"Request":{}}`},
		"no command":      {f.forged(func(req *job.Request) { req.Argv = nil })},
		"NUL":             {f.forged(func(req *job.Request) { req.Env = job.Texts{"A=\x00"} })},
		"not absolute":    {f.forged(func(req *job.Request) { req.Dir = "." })},
		"nonsense":        {f.forged(func(req *job.Request) { req.Facets[0].Specs = job.Texts{"nonsense"} })},
	} {
		r := f.parent().probe(steps(asking(body...), []any{"create", "file", "the supervisor still answers"})...).succeeds()
		assert.Regexp(t, "refused: .*"+want, r.stdout)
		assert.Len(t, r.sessionStarts(), 1)
	}
}

func TestSessionCannotBeJoinedFromBelowOrTwice(t *testing.T) {
	f := newFixture(t)
	join := []any{"nest-join", "@3", probePath, "args"}
	once := steps(asking(f.forged(func(*job.Request) {})), join)
	f.parent().probe(once...).succeeds()
	assert.Contains(t, f.parent().probe(steps(once, join)...).exits(1).stdout, "EPERM\n")

	// A child session knows its parent's label, and a sibling's is easy to guess.
	for _, offset := range []string{"0", "1"} {
		r := f.parent().sh(`
			"$1" nest-connect then nest-send @1 "$3" then nest-reply @1 then await never | {
				read -r _; read -r _; read -r _ sibling
				"$2" -q -g exec:full -- "$1" nest-join $((sibling - $4)) "$1" args
				kill 0
			}`, probePath, containPath, f.forged(func(*job.Request) {}), offset)
		r.answers("EPERM")
	}
	f.parent().nest().probe(call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, "words:1,-1", 0)...).answers("EPERM")
}

func TestJoiningADryRunDoesNotOutliveTheSession(t *testing.T) {
	f := newFixture(t)
	body := f.forged(func(req *job.Request) { req.DryRun = true })
	args := probeWords(steps(asking(body), []any{"nest-join", "@3", probePath, "linger"}, []any{"wait"}))
	p := f.parent().start(slices.Concat([]string{"/bin/sh", "-c", `"$@"; "$0" await done`, probePath, probePath}, args)...)
	stowaway := p.lingerer()
	require.NoError(t, p.stdin.Close())
	f.eventually("it is gone while the parent session lives", func() bool { return !processExists(stowaway) })
	f.write("done", "")
	p.wait().succeeds()
}

func TestIdleLaunchersAreBoundedAndHoldNothingUp(t *testing.T) {
	f := newFixture(t)
	r := f.parent().probe("nest-connect", "then", "nest-send", "@1", "half a message", 100, "then", "nest-exhaust", "then", "create", "file", "text")
	held, err := strconv.Atoi(strings.TrimPrefix(strings.Split(r.answers("ok").stdout, "\n")[2], "ok "))
	require.NoError(t, err, "%v", r)
	assert.Greater(t, held, 64)
}

func TestChildSessionsCannotUseUpTheSupervisorsDescriptors(t *testing.T) {
	f := newFixture(t)
	greedy := f.forged(func(req *job.Request) {
		req.Facets = slices.Repeat([]job.Facets{{Specs: job.Texts{"fs:ro:/"}}}, 1000)
	})
	argv := []string{containPath, execFull, rw(f.project), ro(binDir), "--", probePath}
	argv = append(argv, probeWords(steps(asking(greedy), []any{"nest-exhaust"}, []any{"chmod", ".", 0o700}))...)
	r := f.outside().sh(`ulimit -n 256 && exec "$@"`, argv...).answers("ok")
	assert.NotContains(t, r.stdout, "refused")
}
