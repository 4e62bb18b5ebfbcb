package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestResultSaysHowTheCommandEnded(t *testing.T) {
	f := NewFixture(t)
	f.Write("data", "")
	for _, c := range []struct {
		flags, argv []string
		want        string
	}{
		{
			nil, []string{"sh", "-c", "exit 124"},
			`"status":124,"exit_code":124,"signal":null,"timed_out":false,"start_error":null,"limit":null`,
		},
		{
			[]string{"--timeout=50ms"}, []string{ProbePath, "sleep", "60000"},
			`"status":124,"exit_code":null,"signal":"SIGTERM","timed_out":true,"start_error":null`,
		},
		{nil, []string{"sh", "-c", "kill -9 $$"}, `"status":137,"exit_code":null,"signal":"SIGKILL","timed_out":false`},
		{
			nil, []string{"absent"}, `"status":127,"exit_code":null,"signal":null,"timed_out":false,` +
				`"start_error":"\"absent\": command not found"`,
		},
		{
			nil, []string{"./data"},
			`"status":126,"exit_code":null,"signal":null,"timed_out":false,"start_error":"cannot start`,
		},
		{
			[]string{"-p", "absent"}, []string{"true"},
			`"status":125,"exit_code":null,"signal":null,"timed_out":false,"start_error":"there is no profile`,
		},
		{[]string{"--no-such-flag"}, []string{"true"}, `"start_error":"unknown flag`},
	} {
		p := f.Contain(append(c.flags, f.ResultFlag())...).Start(c.argv...)
		r, text, o := p.Wait(), f.Read(f.Root+"/logs/result.json"), f.Outcome()
		assert.Contains(t, text, c.want)
		assert.Contains(t, text, `"blocked":[]`)
		r.Exits(*o.Status)
		if *o.Status != 125 {
			var end Outcome
			lines := strings.Split(strings.TrimSpace(f.Read(p.Log)), "\n")
			require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &end))
			end.Blocked = o.Blocked
			assert.Equal(t, o, end, "the end record has the same facts")
		}
	}

	p := f.Contain(f.ResultFlag()).Unaudited().Start(ProbePath, "getpid", "then", "wait").Await("ok")
	require.NoError(t, p.Cmd.Process.Kill())
	p.Wait()
	assert.Nil(t, f.Outcome().Status, "an earlier run's result is left")
	assert.Contains(t, f.Contain("--json").Probe("getpid").Succeeds().Stderr, "--result")
}

func TestResultCountsTheWholeTree(t *testing.T) {
	f := NewFixture(t)
	for _, r := range []Runner{
		f.Parent(f.ResultFlag()), f.Parent(RW(f.Root+"/logs")).Nest(ExecFull, RO(BinDir), f.ResultFlag()),
	} {
		r.Probe("spawn", ProbePath, "allocate", 80, "then", "burn", 1, 50).Succeeds()
		usage := f.Outcome().Usage
		assert.GreaterOrEqual(t, usage.Peak, int64(80<<20))
		assert.Greater(t, usage.Wall, 0.05)
		assert.Positive(t, usage.User+usage.System)
	}
}

func TestFailOnBlocked(t *testing.T) {
	f := NewFixture(t)
	key := f.Write(f.Home+"/.aws/credentials", SecretText)
	strict := f.Contain("--fail-on-blocked", "-q", f.ResultFlag())
	assert.Empty(t, strict.Probe("attempt", "read", f.Secret, "then", "attempt", "read", key).Exits(123).Stderr)
	o := f.Outcome()
	assert.Equal(t, []int{123, 0}, []int{*o.Status, *o.ExitCode})
	require.Len(t, o.Blocked, 2)
	assert.Equal(t, "a credential", o.Blocked[0].Risk)
	assert.Equal(t, []any{"read", f.Secret, []string{"--grant", "fs:ro:" + f.Secret}},
		[]any{o.Blocked[1].Operation, o.Blocked[1].Target, o.Blocked[1].Flags})

	strict.Probe("read", f.Secret).Exits(1)
	strict.Probe("attempt", "read", f.Decoy+"/absent").Exits(0)
	f.Contain(append(o.Blocked[1].Flags, "--fail-on-blocked")...).Probe("read", f.Secret).Exits(0)
	f.Contain("--fail-on-blocked", "--kernel-only").Probe("getpid").Exits(125)
}

func TestCommandCannotForgeOrRedirectItsResult(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	f.Mkdir("out")
	inProject := f.Contain("--result=out/result.json")
	inProject.Probe("unlink", "out/result.json", "then", "symlink", f.Secret, "out/result.json",
		"then", "read", "absent").Exits(1)
	assert.Contains(t, f.Read("out/result.json"), `"exit_code":1`)
	r := inProject.Probe("rename", "out", "moved", "then", "symlink", f.Decoy, "out").Exits(125)
	assert.Contains(t, r.Stderr, "has been removed or replaced")
	f.Contain("--result=absent/result.json").Probe("create", "ran", "").Exits(125)
	assert.NoFileExists(t, f.Path("ran"))
	assert.Contains(t, f.Contain("--result=/dev/stdout").Probe("getpid").Succeeds().Answer(), `{"v":1,"status":0,`)
}
