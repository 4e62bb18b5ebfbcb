package faults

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
	. "github.com/contain/contain/internal/test/e2e/harness"
)

// forged returns the body of a request for everything, after a change.
func forged(f *Fixture, change func(*job.Request)) string {
	f.T.Helper()
	req := &job.Request{
		Argv: job.Texts{ProbePath}, Dir: job.Text(f.Project), Hardlinks: policy.DenyLinks, Mode: plan.Default,
		Facets: []job.Facets{{Specs: job.Texts{"fs:rw:/", "exec:full"}, Origin: policy.OriginSystem}},
	}
	change(req)
	body, err := json.Marshal(wire.Message{Version: wire.Version, Request: req})
	require.NoError(f.T, err)
	return string(body)
}

// asking returns the three probe steps that send a request to the supervisor. The last step yields the answer.
func asking(body ...any) []any {
	return slices.Concat([]any{"nest-connect", "then", "nest-send", "@1"}, body, []any{"then", "nest-reply", "@1"})
}

func TestForgedRequestGainsNothing(t *testing.T) {
	f := NewFixture(t)
	for _, mode := range []plan.Mode{plan.Default, plan.Fast, plan.KernelOnly, plan.Learn} {
		body := forged(f, func(req *job.Request) { req.Mode, req.Hardlinks = mode, "allow" })
		joined := func(r Runner) Result {
			return r.Probe(Steps(asking(body), []any{"nest-join", "@3", ProbePath, "stat", f.Secret},
				Call(unix.SYS_WAIT4, "@4", 0, 0, 0))...)
		}
		r := joined(f.Parent()).Succeeds()
		assert.Contains(t, r.Stdout, "ENOENT", mode)
		assert.Equal(t, r.SessionStarts()[1].Session, r.Blocked("metadataRead", f.Secret).Session)
		assert.Contains(t, joined(f.Parent(RO(f.Decoy))).Succeeds().Stdout, "ok 100644", mode)
	}
}

func TestMalformedRequestIsRefused(t *testing.T) {
	f := NewFixture(t)
	for want, body := range map[string][]any{
		"bad request":     {"not JSON"},
		"too long":        {"", 1 << 31},
		"another release": {`{"Version":-1,"Request":{}}`},
		"no command":      {forged(f, func(req *job.Request) { req.Argv = nil })},
		"NUL":             {forged(f, func(req *job.Request) { req.Env = job.Texts{"A=\x00"} })},
		"not absolute":    {forged(f, func(req *job.Request) { req.Dir = "." })},
		"nonsense":        {forged(f, func(req *job.Request) { req.Facets[0].Specs = job.Texts{"nonsense"} })},
	} {
		r := f.Parent().Probe(Steps(asking(body...), []any{"create", "file", "the supervisor still answers"})...).
			Succeeds()
		assert.Regexp(t, "refused: .*"+want, r.Stdout)
		assert.Len(t, r.SessionStarts(), 1)
	}
}

func TestSessionCannotBeJoinedFromBelowOrTwice(t *testing.T) {
	f := NewFixture(t)
	join := []any{"nest-join", "@3", ProbePath, "args"}
	once := Steps(asking(forged(f, func(*job.Request) {})), join)
	f.Parent().Probe(once...).Succeeds()
	assert.Contains(t, f.Parent().Probe(Steps(once, join)...).Exits(1).Stdout, "EPERM\n")

	// A child session knows its parent's label, and a sibling's is easy to guess.
	for _, offset := range []string{"0", "1"} {
		r := f.Parent().Sh(`
			"$1" nest-connect then nest-send @1 "$3" then nest-reply @1 then await never | {
				read -r _; read -r _; read -r _ sibling
				"$2" -q -g exec:full -- "$1" nest-join $((sibling - $4)) "$1" args
				kill 0
			}`, ProbePath, ContainPath, forged(f, func(*job.Request) {}), offset)
		r.Answers("EPERM")
	}
	f.Parent().Nest().Probe(Call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, "words:1,-1", 0)...).Answers("EPERM")
}

func TestJoiningADryRunDoesNotOutliveTheSession(t *testing.T) {
	f := NewFixture(t)
	body := forged(f, func(req *job.Request) { req.DryRun = true })
	args := ProbeWords(Steps(asking(body), []any{"nest-join", "@3", ProbePath, "linger"}, []any{"wait"}))
	p := f.Parent().
		Start(slices.Concat([]string{"/bin/sh", "-c", `"$@"; "$0" await done`, ProbePath, ProbePath}, args)...)
	stowaway := p.LingeringPID()
	require.NoError(t, p.Stdin.Close())
	f.Eventually("it is gone while the parent session lives", func() bool { return !ProcessExists(stowaway) })
	f.Write("done", "")
	p.Wait().Succeeds()
}

func TestIdleLaunchersAreBoundedAndHoldNothingUp(t *testing.T) {
	f := NewFixture(t)
	r := f.Parent().Probe("nest-connect", "then", "nest-send", "@1", "half a message", 100, "then", "nest-exhaust",
		"then", "create", "file", "text")
	held, err := strconv.Atoi(strings.TrimPrefix(strings.Split(r.Answers("ok").Stdout, "\n")[2], "ok "))
	require.NoError(t, err, "%v", r)
	assert.Greater(t, held, 64)
}

func TestChildSessionsCannotUseUpTheSupervisorsDescriptors(t *testing.T) {
	f := NewFixture(t)
	greedy := forged(f, func(req *job.Request) {
		req.Facets = slices.Repeat([]job.Facets{{Specs: job.Texts{"fs:ro:/"}}}, 1000)
	})
	argv := []string{ContainPath, ExecFull, RW(f.Project), RO(BinDir), "--", ProbePath}
	argv = append(argv, ProbeWords(Steps(asking(greedy), []any{"nest-exhaust"}, []any{"chmod", ".", 0o700}))...)
	r := f.Outside().Sh(`ulimit -n 256 && exec "$@"`, argv...).Answers("ok")
	assert.NotContains(t, r.Stdout, "refused")
}
