package live

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestSessionsListsTheLiveOnes(t *testing.T) {
	f := NewFixture(t)
	f.Parent().StartShell()
	assert.Empty(t, f.Sessions())
	assert.Contains(t, f.Subcommand("allow", "exec:full").Exits(125).Stderr, "there is no live session")

	first := f.Parent(Live).StartShell()
	first.Does("$P read %s", f.Secret)
	s := f.UntilSession("the denial", func(s LiveSession) bool { return s.Denials == 1 })
	assert.Equal(t, f.Project, s.Project)
	assert.Regexp(t, `^ID +PROJECT +AGE +DENIALS +COMMAND\n`+s.Session[:8]+` +`+f.Project+` +\w+ +1 +/bin/sh -c`,
		f.Subcommand("sessions").Stdout)

	other := f.Mkdir("../other")
	second := f.ContainOnly("-P").In(other).StartShell()
	assert.Contains(t, f.Allow("net:connect:a.test"), s.Session[:8], "the one of this project")
	assert.Contains(t, f.Outside().In(f.Home).Run(ContainPath, "allow", "exec:full").Exits(125).Stderr,
		"there are 2 live sessions")
	assert.Contains(t, f.Outside().In(other).Run(ContainPath, "allow", "--session", s.Session[:6], "exec:full").
		Succeeds().Stdout, s.Session[:8])

	first.Wait()
	require.NoError(t, second.Cmd.Process.Signal(syscall.SIGKILL))
	second.Wait()
	assert.Empty(t, f.Sessions())
}

func TestLiveLogNeedsNoFileAndIsBounded(t *testing.T) {
	f := NewFixture(t)
	d := f.Parent(Live, "-q").Unaudited().StartShell()
	id := f.Sessions()[0].Session
	follower := f.Outside().Start(ContainPath, "log", "--session", id[:8], "--follow")
	d.Does("$P read %s", f.Secret)
	follower.Await(f.Secret)
	f.Allow("fs:ro:" + f.Secret)
	follower.Await("fs:ro:" + f.Secret + "  by the user")

	d.Does("$P refused-creates %s 1500", f.Decoy)
	f.UntilSession("each denial", func(s LiveSession) bool { return s.Denials == 1501 })
	assert.Equal(t, 1000, strings.Count(f.Subcommand("log", "--list").Succeeds().Stdout, "\n"))
	assert.Contains(t, f.Subcommand("log", "--report").Succeeds().Stdout, "--grant fs:rw:"+f.Decoy)
	d.Wait()
	follower.Wait().Succeeds()
}

func TestAddedTreeAdmitsEachOperationUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": {Live}, "guarded": {Live, GuardProfile}, "project": {"-P"}} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			d := f.Parent(flags...).StartShell()
			const changes = "(cd %[1]s && $P mkdir dir then create dir/a text then append dir/a more then truncate " +
				"dir/a then chmod dir/a 0600 " +
				"then link dir/a dir/b then symlink a dir/c then mkfifo dir/d then rename dir/b %[2]s/moved then " +
				"rename %[2]s/moved b " +
				"then unlink b then list dir && rm -r dir && echo changed)"
			unchanged := f.ExpectUnchanged(f.Decoy)
			assert.Equal(t, "ENOENT", d.Does("$P read %s", f.Secret))

			f.Allow("fs:ro:" + f.Decoy)
			assert.Equal(t, "ok "+SecretText, d.Does("$P read %s", f.Secret))
			assert.Equal(t, "EACCES in step 1", d.Does(changes, f.Decoy, f.Project))
			unchanged()

			f.Allow("fs:rw:../../../decoy")
			assert.Regexp(t, "changed$", d.Does(changes, f.Decoy, f.Project))
			d.Does("exec 5<%s", f.Secret)

			assert.Contains(t, f.Subcommand("revoke", "fs:rw:"+f.Decoy).Succeeds().Stdout, "descriptors keep")
			assert.Equal(t, "ENOENT", d.Does("$P read %s", f.Secret))
			assert.Equal(t, "EACCES", d.Does("$P create %s/new text", f.Decoy))
			assert.Equal(t, SecretText, d.Does("cat <&5"))
			assert.Contains(t, f.Subcommand("revoke", "fs:rw:"+f.Project).Exits(125).Stderr,
				"granted at the start cannot be taken back")

			changed := slices.DeleteFunc(d.Wait().Records, func(r Record) bool { return r.Type != "change" })
			require.Len(t, changed, 3)
			assert.Equal(t, Change{Action: "allow", Specs: []string{"fs:rw:" + f.Decoy}}, changed[1].Change)
			assert.Equal(t, Change{Action: "revoke", Specs: []string{"fs:ro:" + f.Decoy, "fs:rw:" + f.Decoy}},
				changed[2].Change)
		})
	}
}

func TestAddedTreeCannotBeRaced(t *testing.T) {
	t.Parallel()
	for _, race := range []string{"race-path", "race-symlink"} {
		t.Run(race, func(t *testing.T) {
			f := NewFixture(t)
			added, decoy := f.Write(f.Root+"/tree0/file", "granted"), f.Write(f.Root+"/tree1/file", SecretText)
			unchanged := f.ExpectUnchanged(f.Root + "/tree1")
			d := f.Parent(Live, "-q").Unaudited().Slow().StartShell()
			f.Allow("fs:rw:" + f.Root + "/tree0")
			run := func() (leaked int, sides [6]int) {
				dir, err := os.MkdirTemp(f.Root+"/tree0", "")
				require.NoError(t, err)
				printed := d.Does("$P chdir %s then %s %s %s %d %d | tail -n 1", dir, race, added, decoy,
					RaceRounds(100_000), RaceRounds(5_000))
				_, err = fmt.Sscanf(printed, "ok leaked=%d read=%d/%d write=%d/%d chmod=%d/%d", &leaked, &sides[0],
					&sides[1], &sides[2], &sides[3], &sides[4], &sides[5])
				require.NoError(t, err, printed)
				return leaked, sides
			}
			UntilRaced(t, "each call meeting both files", func() bool {
				leaked, sides := run()
				assert.Zero(t, leaked)
				unchanged()
				return !slices.Contains(sides[:], 0)
			})
			f.Allow("fs:rw:" + f.Root + "/tree1")
			UntilRaced(t, "the decoy read once it is added", func() bool {
				leaked, _ := run()
				return leaked > 0
			})
		})
	}
}

func TestAddedHostsAndAddresses(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.Greeter("tcp", "127.0.0.9:80", "hello")
		zone.Set("late.test", "127.0.0.9")
		d := f.Contain(Live, ExecFull, RO(BinDir)).StartShell()
		assert.NotContains(t, d.Does("$P fetch late.test:80"), "hello")
		assert.Empty(t, zone.Queries())
		assert.Equal(t, "EACCES", d.Does("$P greet 127.0.0.1:81"))

		f.Allow("net:connect:late.test:80", "net:listen:localhost:81")
		assert.Equal(t, "ok hello", d.Does("$P fetch late.test:80"))
		assert.Equal(t, "EACCES", d.Does("$P greeting 127.0.0.9:80"))
		assert.NotContains(t, d.Does("$P greet 127.0.0.1:81"), "EACCES")

		f.Subcommand("revoke", "net:connect:late.test:80").Succeeds()
		assert.NotContains(t, d.Does("$P fetch late.test:80"), "hello")
	})
}

func TestAddedProgramsAndWhatCannotBeAdded(t *testing.T) {
	f := NewFixture(t)
	tool := f.WriteProgram(f.Decoy+"/tool", "#!/bin/sh\necho ran\n")
	f.Symlink(f.Decoy, "planted")
	d := f.Contain(Live).StartShell()
	assert.Contains(t, d.Does("basename /a/b"), "Permission denied")
	f.Allow("exec:allowlist:basename")
	assert.Equal(t, "b", d.Does("basename /a/b"))
	assert.Contains(t, d.Does("dirname /a/b"), "Permission denied")
	f.Subcommand("revoke", "exec:allowlist:basename").Succeeds()
	assert.Contains(t, d.Does("basename /a/b"), "Permission denied")

	for spec, reason := range map[string]string{
		"exec:allowlist:" + tool:      "runs programs only from what was granted at the start",
		"exec:allowlist:no-such-tool": "not on the PATH",
		"pty:on":                      "streams were chosen", "eval:on": "CONTAIN_GRANT",
		"fs:ro:/": "terminals and processes", "fs:rw:/proc/sys": "terminals and processes",
		"fs:rw:" + f.Home: "contain's own settings", "fs:ro:missing": "does not exist",
		"fs:ro:planted": "the command can change the symlink",
	} {
		assert.Contains(t, f.Subcommand("allow", "net:connect:a.test", spec).Exits(125).Stderr, reason)
	}
	assert.Empty(t, f.Sessions()[0].Additions, "part of a refused change was made")

	f.Allow("exec:full", "fs:ro:"+f.Decoy)
	assert.Contains(t, d.Does("%s", tool), "Permission denied")
	assert.Equal(t, "ran", d.Does("sh %s", tool))
	d.Wait().Blocked("execute", tool)
	assert.Contains(t, d.Stderr.String(), "runs no program from a tree that was added")
}

func TestModesThatCannotBeWidenedSaySo(t *testing.T) {
	f := NewFixture(t)
	for mode, reason := range map[string]string{
		"--fast": "under --fast", "--kernel-only": "fixed when the command starts",
	} {
		d := f.Parent(Live, mode, NoView).StartShell()
		assert.Contains(t, f.Subcommand("allow", "fs:ro:"+f.Decoy).Exits(125).Stderr, reason)
		assert.NotContains(t, d.Does("$P read %s", f.Secret), SecretText)
		d.Wait()
	}
}

func TestGuardsAreLiftedLiveAndHoldInAnAddedTree(t *testing.T) {
	f := NewFixture(t)
	f.Write(".env", SecretText)
	f.Write("../lib/.env", SecretText)
	f.Write("../lib/.git/hooks/keep", "")
	f.MarkRepository("../lib")
	d := f.AsProject().StartShell()
	f.Allow("fs:rw:../lib")
	assert.Equal(t, "ok", d.Does("$P create ../lib/file text"))
	masked := d.Does("$P read ../lib/.env")
	assert.Contains(t, masked, "ok placeholder")
	assert.Equal(t, "ok\nok text", d.Does("$P create ../lib/.envrc text then read ../lib/.envrc"))
	assert.NoFileExists(t, f.Path("../lib/.envrc"))

	f.Allow("--unguard", "./.env")
	assert.Equal(t, "ok "+SecretText, d.Does("$P read .env"))
	assert.Equal(t, masked, d.Does("$P read ../lib/.env"))
	f.Subcommand("revoke", "--unguard", "./.env").Succeeds()
	assert.Equal(t, masked, d.Does("$P read .env"))
}

func TestAdditionReachesAnAgentsToolsAndTheChildrenThatAskedForIt(t *testing.T) {
	f := NewFixture(t)
	agent := f.WriteProgram(f.Root+"/bin/claude",
		"#!/bin/sh\nwhile read -r line; do eval \"$line\" </dev/null; done; :\n")
	d := &Shell{Process: f.AsProject().Start(agent)}
	assert.Equal(t, "ENOENT", d.Does("%s read %s", ProbePath, f.Secret))
	assert.Contains(t, f.Allow("fs:ro:"+f.Decoy), "and so for the programs that its command starts")
	assert.Equal(t, "ok "+SecretText, d.Does("%s read %s", ProbePath, f.Secret))
	d.Wait()

	d = f.Parent(Live, "--children=fs:ro:"+BinDir).StartShell()
	assert.Contains(t, f.Allow("fs:ro:"+f.Decoy), "not for the programs that its command starts")
	assert.Equal(t, "ENOENT", d.Does("$P read %s", f.Secret))
	assert.Equal(t, SecretText, d.Does("read -r text <%s; echo $text", f.Secret))
	d.Wait()

	other := f.Write(f.Decoy+"/other", "other")
	d = f.Parent(Live).StartShell()
	for name, flag := range map[string]string{"asked": RO(f.Secret), "modest": "--grant=eval:on"} {
		d.Does(`$C -q -g fs:rw:. -g exec:full %[1]s %[2]s -- sh -c '"$0" create %[3]s.up "" then await go `+
			`>/dev/null; cat %[4]s %[5]s >%[3]s 2>/dev/null; :>%[3]s.done' $P & `+
			`$P await %[3]s.up`, RO(BinDir), flag, name, f.Secret, other)
	}
	told := f.Allow("fs:ro:" + f.Decoy)
	assert.Regexp(t, "and so for the child session", told)
	assert.Regexp(t, "not for the child session .*, which asked for less", told)
	d.Does(": >go; $P await asked.done then await modest.done")
	assert.Equal(t, SecretText, f.Read("asked"))
	assert.Empty(t, f.Read("modest"))

	late := fmt.Sprintf("$C -q %s -- $P read %s", RW(f.Decoy), f.Secret)
	assert.Equal(t, "ok "+SecretText, d.Does("%s", late))
	assert.Regexp(t, "EACCES$", d.Does("%s then append %s x", late, f.Secret))
}

func TestAllowPicksFromTheDenialsAndSaves(t *testing.T) {
	f := NewFixture(t)
	notes, out := f.Write(f.Root+"/price$/notes", "notes"), f.Mkdir(f.Root+"/out")
	key := f.Write(f.Home+"/.ssh/id_decoy", DecoyKey)
	const own = "version = 1\n# Mine.\noptional = [ # [of old]\n  'fs:ro:/nowhere']"
	f.Write(f.AdditionsFile(), own)
	d := f.AsProject().StartShell()
	d.Does("$P read %s; $P read '%s'; $P create %s/new text", key, notes, out)
	f.UntilSession("the denials", func(s LiveSession) bool { return s.Denials >= 3 })

	assert.Regexp(t, `(?s)create .*/out\n.*risky: exposes a credential.*-p ssh.*notes`, f.AnswerQuestions(""))
	assert.Empty(t, f.Sessions()[0].Additions)
	f.AnswerQuestions(`y\nwhat\nn\na\n`)
	assert.Equal(t, []string{"fs:rw:" + out, "fs:ro:" + notes}, f.Sessions()[0].Additions)
	assert.NotContains(t, f.AnswerQuestions(""), "notes")

	f.Write(".env", "A=1")
	f.Allow("--save", "--unguard", ".env", "net:connect:a.test:443")
	f.Allow("--save", "net:connect:a.test:443")
	assert.Equal(t, 1, strings.Count(f.Read(f.AdditionsFile()), "a.test"))
	assert.Contains(t, f.Read(f.AdditionsFile()), "# Mine.\n")
	assert.Contains(t, f.Subcommand("revoke", "net:connect:a.test:443").Succeeds().Stderr, "the next run has")
	d.Wait()

	f.AsProject().Probe("read", notes, "then", "read", ".env", "then", "create", out+"/new", "text").
		Prints("ok notes\nok A=1\nEACCES\n")
	assert.Contains(t, f.AsProject().DryRun("true"), "net:connect:a.test:443")
}
