package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhySaysWhatToAskTheUser(t *testing.T) {
	f := newFixture(t)
	f.write(".env", secretText)
	data := f.write(f.decoy+"/data", secretText)
	d := f.asProject("-q").drive()
	assert.Contains(t, d.does("$C why"), "has refused nothing")
	d.does("$P read %s; $P read .env; $P fetch denied.test:80; $P read %s/missing", data, f.decoy)

	told := d.does("$C why")
	assert.Contains(t, told, "sandbox")
	assert.Contains(t, told, "- read "+data+": it exists, but is outside the grant")
	assert.Contains(t, told, "- read "+f.path(".env"))
	assert.NotContains(t, told, "missing")
	assert.NotContains(t, d.does("$C why http://denied.test/page"), data)
	assert.Contains(t, d.does("$C why denied.test"), "net:connect:denied.test")
	assert.Contains(t, d.does("$C why other.test"), "has not refused other.test")

	_, command, _ := strings.Cut(d.does("$C why %s | grep 'contain allow'", f.decoy), "try again: contain")
	f.outside().sh(containPath + command).succeeds()
	assert.Equal(t, "ok "+secretText, d.does("$P read %s", data))
	assert.Contains(t, f.subcommand("why").exits(125).stderr, "not in a session")
}

func TestWhyGivesACautionInPlaceOfARiskyFlag(t *testing.T) {
	f := newFixture(t)
	const key = "-----BEGIN OPENSSH PRIVATE KEY-----\ndecoy\n"
	byName := map[string]string{
		f.write(f.home+"/.ssh/id_ed25519", key): "that exposes a credential; -p ssh logs in",
		f.write(".env", secretText):             "--unguard lets the command read",
		f.mkdir(f.home + "/Documents"):          "that exposes all of ~/Documents",
	}
	f.write(f.root+"/folder/unheard-of.key", key)
	f.symlink(f.home+"/.ssh/id_ed25519", f.root+"/link")
	byContents := map[string]string{
		f.write(f.root+"/notes", key): "that exposes a credential; grant", f.root + "/folder": "that exposes a credential; grant", f.root + "/link": "that exposes a credential; -p ssh",
	}
	const script = `hook() { echo "{\"hook_event_name\": \"$2ToolUse\"}" | "$1" why --hook; }
		hook "$2" Pre; "$1" read "$3"; "$2" why "$3"; hook "$2" Post; "$2" check read "$3"; "$2" check --json read "$3"`
	expect := func(session runner, cautions map[string]string, times int) {
		for path, caution := range cautions {
			told := session.sh(script, probePath, containPath, path).stdout
			assert.Equal(t, times, strings.Count(told, caution), told)
			assert.NotRegexp(t, `contain allow|fs:r[ow]:|--unguard /|start contain again|unheard-of`, told)
		}
	}
	expect(f.asProject("-q"), byName, 4)
	expect(f.asProject("-q"), byContents, 4)

	f.asProject(f.resultFlag()).probe("read", ".env")
	assert.Contains(t, f.outcome().Blocked[0].Risk, "any secret in the file")

	// A session that is not live cannot learn what a hidden file holds. Its hook passes over a file that may not exist.
	delete(byName, f.path(".env"))
	expect(f.parent("-q"), byName, 3)
	assert.NotContains(t, f.parent("-q").sh(script, probePath, containPath, f.root+"/notes").stdout, "credential")
}

func TestUserWhoIsAskedGetsTheCaution(t *testing.T) {
	f := newFixture(t)
	key := f.write(f.home+"/.ssh/id_ed25519", secretText)
	d := f.asProject(asks).drive()
	printed := d.begins("$P read %s", key)
	f.untilAsked(1)
	asked := f.outside().sh(`echo n | "$1" allow`, containPath).succeeds()
	assert.Contains(t, asked.stdout, "[risky: exposes a credential]")
	assert.Contains(t, asked.stderr, "fs:ro:"+key+"\nCaution: that exposes a credential; -p ssh")
	assert.Equal(t, "ENOENT", printed())
	f.eventually("the notice has the caution", func() bool { return strings.Contains(d.stderr.String(), "(caution: that exposes a credential; -p ssh") })
}

// Each question is asked of a file, of a directory and of nothing. The answers must not differ.
func TestWhyAndCheckShowNothingThatIsHidden(t *testing.T) {
	f := newFixture(t)
	f.writeProgram(f.root+"/x1/name", "#!/bin/sh\n")
	f.mkdir(f.root + "/x2/name")
	f.symlink(f.secret, f.root+"/x3/name")
	for _, session := range []runner{f.parent("-q"), f.parent("-q", live).nest("-q", execFull, ro(binDir), rw(f.project)), f.parent("-q", "--private", f.root+"/x4")} {
		var answers []string
		for _, dir := range []string{"x0", "x1", "x2", "x3"} {
			const script = `for step in read stat exec unlink dial-unix; do "$1" $step "$3"; done; "$1" append "$3" x; "$2" why "$3"
				for op in read write execute delete connect; do "$2" check $op "$3"; done`
			answers = append(answers, strings.ReplaceAll(session.sh(script, probePath, containPath, f.root+"/"+dir+"/name").stdout, dir, "DIR"))
		}
		assert.Contains(t, answers[0], "whether or not it exists")
		assert.Contains(t, answers[0], "start contain again with: --grant fs:ro:"+f.root+"/DIR/name")
		assert.Equal(t, []string{answers[0], answers[0], answers[0]}, answers[1:])
	}
	told := f.parent(live).sh(`"$1" read "$3"; "$2" why`, probePath, containPath, f.root+"/x3/name").stdout
	assert.Contains(t, told, "it exists")
	assert.NotContains(t, told, f.secret)
}

func TestCheckInsideJudgesTheRealGrant(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		f.write(".env", secretText)
		f.write("own", "")
		d := f.contain("-P", ro(binDir), mayConnect("a.test:443")).drive()
		own := f.vacantAddress()
		d.does("$P greet %s then create up '' then linger >/dev/null & $P await up", own)
		verdicts := func(want map[string]int) {
			for question, status := range want {
				assert.Regexp(t, fmt.Sprintf("\n%d$", status), d.does("$C check %s; echo $?", question), question)
			}
		}
		verdicts(map[string]int{
			"write own": 0, "create /tmp/new": 0, "read /etc/hosts": 0, "execute sh": 0, "connect a.test:443": 0, "connect " + own: 0, "read /proc/self/status": 0,
			"listen localhost:80": 0, "read .env": 1, "write /usr/bin/env": 1, "connect a.test:80": 1, "read " + f.secret: 1, "pty": 1,
		})
		f.allow("fs:ro:" + f.decoy)
		verdicts(map[string]int{"read " + f.secret: 0, "write " + f.secret: 1})
	})
}

func TestHookTellsOfTheCallsOwnDenialsAndOfNothingElse(t *testing.T) {
	f := newFixture(t)
	earlier, data := f.write(f.root+"/earlier", ""), f.write(f.decoy+"/data", "")
	agent := f.writeProgram(f.root+"/bin/claude", "#!/bin/sh\nprintf '%s\\n' \"$@\" >arguments; while read -r line; do eval \"$line\" </dev/null; done; :\n")
	d := &driven{process: f.asProject().start(agent)}
	call := func(script string) string {
		hook := `echo '{"hook_event_name": "%sToolUse", "tool_use_id": "1"}' | ` + containPath + " why --hook"
		return d.does(hook+"; { %s; } >/dev/null 2>&1; "+hook, "Pre", script, "Post")
	}
	d.does("true <%s", earlier)
	assert.Contains(t, f.read("arguments"), `"PostToolUseFailure":[{"hooks":[{"command":"`+containPath+` why --hook"`)
	assert.Empty(t, call("cat missing ~/missing"))
	for _, script := range []string{"cat " + data, "true <" + data} {
		told := call(script)
		assert.Regexp(t, `^{"hookSpecificOutput":{"additionalContext":".*contain allow --session \w+ fs:ro:`+data+`.*","hookEventName":"PostToolUse"}}$`, told)
		assert.NotContains(t, told, earlier)
	}
	assert.Empty(t, call(":"))
}
