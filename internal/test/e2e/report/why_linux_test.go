package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestWhySaysWhatToAskTheUser(t *testing.T) {
	f := NewFixture(t)
	f.Write(".env", SecretText)
	data := f.Write(f.Decoy+"/data", SecretText)
	d := f.AsProject("-q", Hide(".env")).StartShell()
	assert.Contains(t, d.Does("$C why"), "has refused nothing")
	d.Does("$P read %s; $P read .env; $P fetch denied.test:80; $P read %s/missing", data, f.Decoy)

	told := d.Does("$C why")
	assert.Contains(t, told, "sandbox")
	assert.Contains(t, told, "- read "+data+": it exists, but is outside the grant")
	assert.Contains(t, told, "- read "+f.Path(".env"))
	assert.NotContains(t, told, "missing")
	assert.NotContains(t, d.Does("$C why http://denied.test/page"), data)
	assert.Contains(t, d.Does("$C why denied.test"), "net:connect:denied.test")
	assert.Contains(t, d.Does("$C why other.test"), "has not refused other.test")

	_, command, _ := strings.Cut(d.Does("$C why %s | grep 'contain allow'", f.Decoy), "try again: contain")
	f.Outside().Sh(ContainPath + command).Succeeds()
	assert.Equal(t, "ok "+SecretText, d.Does("$P read %s", data))
	assert.Contains(t, f.Subcommand("why").Exits(125).Stderr, "not in a session")
}

func TestWhyGivesACautionInPlaceOfARiskyFlag(t *testing.T) {
	f := NewFixture(t)
	const key = "-----BEGIN OPENSSH PRIVATE KEY-----\ndecoy\n"
	byName := map[string]string{
		f.Write(f.Home+"/.ssh/id_ed25519", key): "that exposes a credential; -p ssh logs in",
		f.Write(".env", SecretText):             "--unguard lets the command read",
		f.Mkdir(f.Home + "/Documents"):          "that exposes all of ~/Documents",
	}
	f.Write(f.Root+"/folder/unheard-of.key", key)
	f.Symlink(f.Home+"/.ssh/id_ed25519", f.Root+"/link")
	byContents := map[string]string{
		f.Write(f.Root+"/notes", key): "that exposes a credential; grant",
		f.Root + "/folder":            "that exposes a credential; grant",
		f.Root + "/link":              "that exposes a credential; -p ssh",
	}
	const script = `hook() { echo "{\"hook_event_name\": \"$2ToolUse\"}" | "$1" why --hook; }
		hook "$2" Pre; "$1" read "$3"; "$2" why "$3"; hook "$2" Post; "$2" check read "$3"; "$2" check --json read "$3"`
	expect := func(session Runner, cautions map[string]string, times int) {
		for path, caution := range cautions {
			told := session.Sh(script, ProbePath, ContainPath, path).Stdout
			assert.Equal(t, times, strings.Count(told, caution), told)
			assert.NotRegexp(t, `contain allow|fs:r[ow]:|--unguard /|start contain again|unheard-of`, told)
		}
	}
	expect(f.AsProject("-q", Hide(".env")), byName, 4)
	expect(f.AsProject("-q"), byContents, 4)

	f.AsProject(f.ResultFlag(), Hide(".env")).Probe("read", ".env")
	require.NotEmpty(t, f.Outcome().Blocked)
	assert.Contains(t, f.Outcome().Blocked[0].Risk, "any secret in the file")

	// A session that is not live cannot learn what a hidden file holds. Its hook passes over a file that may not exist.
	delete(byName, f.Path(".env"))
	expect(f.Parent("-q"), byName, 3)
	assert.NotContains(t, f.Parent("-q").Sh(script, ProbePath, ContainPath, f.Root+"/notes").Stdout, "credential")
}

func TestUserWhoIsAskedGetsTheCaution(t *testing.T) {
	f := NewFixture(t)
	key := f.Write(f.Home+"/.ssh/id_ed25519", SecretText)
	d := f.AsProject(Ask).StartShell()
	printed := d.Begins("$P read %s", key)
	f.UntilAsked(1)
	asked := f.Outside().Sh(`echo n | "$1" allow`, ContainPath).Succeeds()
	assert.Contains(t, asked.Stdout, "[risky: exposes a credential]")
	assert.Contains(t, asked.Stderr, "fs:ro:"+key+"\nCaution: that exposes a credential; -p ssh")
	assert.Equal(t, "ENOENT", printed())
	f.Eventually("the notice has the caution", func() bool {
		return strings.Contains(d.Stderr.String(), "(caution: that exposes a credential; -p ssh")
	})
}

// Each question is asked of a file, of a directory and of nothing. The answers must not differ.
func TestWhyAndCheckShowNothingThatIsHidden(t *testing.T) {
	f := NewFixture(t)
	f.WriteProgram(f.Root+"/x1/name", "#!/bin/sh\n")
	f.Mkdir(f.Root + "/x2/name")
	f.Symlink(f.Secret, f.Root+"/x3/name")
	for _, session := range []Runner{
		f.Parent("-q"), f.Parent("-q", Live).Nest("-q", ExecFull, RO(BinDir), RW(f.Project)),
		f.Parent("-q", "--private", f.Root+"/x4"),
	} {
		var answers []string
		for _, dir := range []string{"x0", "x1", "x2", "x3"} {
			const script = `for step in read stat exec unlink dial-unix; do "$1" $step "$3"; done; ` +
				`"$1" append "$3" x; "$2" why "$3"
				for op in read write execute delete connect; do "$2" check $op "$3"; done`
			answers = append(answers, strings.ReplaceAll(session.Sh(script, ProbePath, ContainPath,
				f.Root+"/"+dir+"/name").Stdout, dir, "DIR"))
		}
		assert.Contains(t, answers[0], "whether or not it exists")
		assert.Contains(t, answers[0], "start contain again with: --grant fs:ro:"+f.Root+"/DIR/name")
		assert.Equal(t, []string{answers[0], answers[0], answers[0]}, answers[1:])
	}
	told := f.Parent(Live).Sh(`"$1" read "$3"; "$2" why`, ProbePath, ContainPath, f.Root+"/x3/name").Stdout
	assert.Contains(t, told, "it exists")
	assert.NotContains(t, told, f.Secret)
}

func TestCheckInsideJudgesTheRealGrant(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		f.Write(".env", SecretText)
		f.Write("key", SecretText)
		f.Write("own", "")
		d := f.Contain("-P", Hide("key"), RO(BinDir), MayConnect("a.test:443")).StartShell()
		own := f.VacantAddress()
		d.Does("$P greet %s then create up '' then linger >/dev/null & $P await up", own)
		verdicts := func(want map[string]int) {
			for question, status := range want {
				assert.Regexp(t, fmt.Sprintf("\n%d$", status), d.Does("$C check %s; echo $?", question), question)
			}
		}
		verdicts(map[string]int{
			"write own": 0, "create /tmp/new": 0, "read /etc/hosts": 0, "execute sh": 0, "connect a.test:443": 0,
			"connect " + own: 0, "read /proc/self/status": 0,
			"listen localhost:80": 0, "read .env": 0, "write /usr/bin/env": 1, "connect a.test:80": 1,
			"read " + f.Secret: 1, "pty": 1, "read key": 1,
		})
		assert.Contains(t, d.Does("$C check read .env"), "its secrets are masked")
		f.Allow("fs:ro:" + f.Decoy)
		verdicts(map[string]int{"read " + f.Secret: 0, "write " + f.Secret: 1})
	})
}

func TestHookTellsOfTheCallsOwnDenialsAndOfNothingElse(t *testing.T) {
	f := NewFixture(t)
	earlier, data := f.Write(f.Root+"/earlier", ""), f.Write(f.Decoy+"/data", "")
	agent := f.WriteProgram(f.Root+"/bin/claude",
		"#!/bin/sh\nprintf '%s\\n' \"$@\" >arguments; while read -r line; do eval \"$line\" </dev/null; done; :\n")
	d := &Shell{Process: f.AsProject().Start(agent)}
	call := func(script string) string {
		hook := `echo '{"hook_event_name": "%sToolUse", "tool_use_id": "1"}' | ` + ContainPath + " why --hook"
		return d.Does(hook+"; { %s; } >/dev/null 2>&1; "+hook, "Pre", script, "Post")
	}
	d.Does("true <%s", earlier)
	assert.Contains(t, f.Read("arguments"), `"PostToolUseFailure":[{"hooks":[{"command":"`+ContainPath+` why --hook"`)
	assert.Empty(t, call("cat missing ~/missing"))
	for _, script := range []string{"cat " + data, "true <" + data} {
		told := call(script)
		assert.Regexp(t, `^{"hookSpecificOutput":{"additionalContext":".*contain allow --session \w+ fs:ro:`+data+
			`.*","hookEventName":"PostToolUse"}}$`, told)
		assert.NotContains(t, told, earlier)
	}
	assert.Empty(t, call(":"))
}
