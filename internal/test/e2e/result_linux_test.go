package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An outcome is what --result writes. The format is a contract, so this shares nothing with the product's type.
type outcome struct {
	Status     *int    `json:"status"`
	ExitCode   *int    `json:"exit_code"`
	Signal     *string `json:"signal"`
	TimedOut   bool    `json:"timed_out"`
	StartError *string `json:"start_error"`
	Limit      string  `json:"limit"`
	Usage      struct {
		Wall   float64 `json:"wall_seconds"`
		User   float64 `json:"user_seconds"`
		System float64 `json:"system_seconds"`
		Peak   int64   `json:"peak_memory_bytes"`
	} `json:"usage"`
	Blocked []struct {
		Operation, Target, Risk string
		Flags                   []string
	} `json:"blocked"`
}

func (f *fixture) resultFlag() string { return "--result=" + f.root + "/logs/result.json" }

func (f *fixture) outcome() (o outcome) {
	f.t.Helper()
	require.NoError(f.t, json.Unmarshal([]byte(f.read(f.root+"/logs/result.json")), &o))
	return o
}

func TestResultSaysHowTheCommandEnded(t *testing.T) {
	f := newFixture(t)
	f.write("data", "")
	for _, c := range []struct {
		flags, argv []string
		want        string
	}{
		{nil, []string{"sh", "-c", "exit 124"}, `"status":124,"exit_code":124,"signal":null,"timed_out":false,"start_error":null,"limit":null`},
		{[]string{"--timeout=50ms"}, []string{probePath, "sleep", "60000"}, `"status":124,"exit_code":null,"signal":"SIGTERM","timed_out":true,"start_error":null`},
		{nil, []string{"sh", "-c", "kill -9 $$"}, `"status":137,"exit_code":null,"signal":"SIGKILL","timed_out":false`},
		{nil, []string{"absent"}, `"status":127,"exit_code":null,"signal":null,"timed_out":false,"start_error":"\"absent\": command not found"`},
		{nil, []string{"./data"}, `"status":126,"exit_code":null,"signal":null,"timed_out":false,"start_error":"cannot start`},
		{[]string{"-p", "absent"}, []string{"true"}, `"status":125,"exit_code":null,"signal":null,"timed_out":false,"start_error":"there is no profile`},
		{[]string{"--no-such-flag"}, []string{"true"}, `"start_error":"unknown flag`},
	} {
		p := f.contain(append(c.flags, f.resultFlag())...).start(c.argv...)
		r, text, o := p.wait(), f.read(f.root+"/logs/result.json"), f.outcome()
		assert.Contains(t, text, c.want)
		assert.Contains(t, text, `"blocked":[]`)
		r.exits(*o.Status)
		if *o.Status != 125 {
			var end outcome
			lines := strings.Split(strings.TrimSpace(f.read(p.log)), "\n")
			require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &end))
			end.Blocked = o.Blocked
			assert.Equal(t, o, end, "the end record has the same facts")
		}
	}

	p := f.contain(f.resultFlag()).unaudited().start(probePath, "getpid", "then", "wait").await("ok")
	require.NoError(t, p.cmd.Process.Kill())
	p.wait()
	assert.Nil(t, f.outcome().Status, "an earlier run's result is left")
	assert.Contains(t, f.contain("--json").probe("getpid").succeeds().stderr, "--result")
}

func TestResultCountsTheWholeTree(t *testing.T) {
	f := newFixture(t)
	for _, r := range []runner{f.parent(f.resultFlag()), f.parent(rw(f.root+"/logs")).nest(execFull, ro(binDir), f.resultFlag())} {
		r.probe("spawn", probePath, "allocate", 80, "then", "burn", 1, 50).succeeds()
		usage := f.outcome().Usage
		assert.GreaterOrEqual(t, usage.Peak, int64(80<<20))
		assert.Greater(t, usage.Wall, 0.05)
		assert.Positive(t, usage.User+usage.System)
	}
}

func TestFailOnBlocked(t *testing.T) {
	f := newFixture(t)
	key := f.write(f.home+"/.aws/credentials", secretText)
	strict := f.contain("--fail-on-blocked", "-q", f.resultFlag())
	assert.Empty(t, strict.probe("attempt", "read", f.secret, "then", "attempt", "read", key).exits(123).stderr)
	o := f.outcome()
	assert.Equal(t, []int{123, 0}, []int{*o.Status, *o.ExitCode})
	require.Len(t, o.Blocked, 2)
	assert.Equal(t, "a credential", o.Blocked[0].Risk)
	assert.Equal(t, []any{"read", f.secret, []string{"--grant", "fs:ro:" + f.secret}}, []any{o.Blocked[1].Operation, o.Blocked[1].Target, o.Blocked[1].Flags})

	strict.probe("read", f.secret).exits(1)
	strict.probe("attempt", "read", f.decoy+"/absent").exits(0)
	f.contain(append(o.Blocked[1].Flags, "--fail-on-blocked")...).probe("read", f.secret).exits(0)
	f.contain("--fail-on-blocked", "--kernel-only").probe("getpid").exits(125)
}

func TestCommandCannotForgeOrRedirectItsResult(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	f.mkdir("out")
	inProject := f.contain("--result=out/result.json")
	inProject.probe("unlink", "out/result.json", "then", "symlink", f.secret, "out/result.json", "then", "read", "absent").exits(1)
	assert.Contains(t, f.read("out/result.json"), `"exit_code":1`)
	r := inProject.probe("rename", "out", "moved", "then", "symlink", f.decoy, "out").exits(125)
	assert.Contains(t, r.stderr, "has been removed or replaced")
	f.contain("--result=absent/result.json").probe("create", "ran", "").exits(125)
	assert.NoFileExists(t, f.path("ran"))
	assert.Contains(t, f.contain("--result=/dev/stdout").probe("getpid").succeeds().answer(), `{"v":1,"status":0,`)
}
