package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSessionsListsTheLiveOnes(t *testing.T) {
	f := newFixture(t)
	f.parent().drive()
	assert.Empty(t, f.sessions())
	assert.Contains(t, f.subcommand("allow", "exec:full").exits(125).stderr, "there is no live session")

	first := f.parent(live).drive()
	first.does("$P read %s", f.secret)
	s := f.untilSession("the denial", func(s liveSession) bool { return s.Denials == 1 })
	assert.Equal(t, f.project, s.Project)
	assert.Regexp(t, `^ID +PROJECT +AGE +DENIALS +COMMAND\n`+s.Session[:8]+` +`+f.project+` +\w+ +1 +/bin/sh -c`, f.subcommand("sessions").stdout)

	other := f.mkdir("../other")
	second := f.containOnly("-P").in(other).drive()
	assert.Contains(t, f.allow("net:connect:a.test"), s.Session[:8], "the one of this project")
	assert.Contains(t, f.outside().in(f.home).run(containPath, "allow", "exec:full").exits(125).stderr, "there are 2 live sessions")
	assert.Contains(t, f.outside().in(other).run(containPath, "allow", "--session", s.Session[:6], "exec:full").succeeds().stdout, s.Session[:8])

	first.wait()
	require.NoError(t, second.cmd.Process.Signal(syscall.SIGKILL))
	second.wait()
	assert.Empty(t, f.sessions())
}

func TestLiveLogNeedsNoFileAndIsBounded(t *testing.T) {
	f := newFixture(t)
	d := f.parent(live, "-q").unaudited().drive()
	id := f.sessions()[0].Session
	follower := f.outside().start(containPath, "log", "--session", id[:8], "--follow")
	d.does("$P read %s", f.secret)
	follower.await(f.secret)
	f.allow("fs:ro:" + f.secret)
	follower.await("fs:ro:" + f.secret + "  by the user")

	d.does("$P refused-creates %s 1500", f.decoy)
	f.untilSession("each denial", func(s liveSession) bool { return s.Denials == 1501 })
	assert.Equal(t, 1000, strings.Count(f.subcommand("log", "--list").succeeds().stdout, "\n"))
	assert.Contains(t, f.subcommand("log", "--report").succeeds().stdout, "--grant fs:rw:"+f.decoy)
	d.wait()
	follower.wait().succeeds()
}

func TestAddedTreeAdmitsEachOperationUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": {live}, "guarded": {live, guardProfile}, "project": {"-P"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			d := f.parent(flags...).drive()
			const changes = "(cd %[1]s && $P mkdir dir then create dir/a text then append dir/a more then truncate dir/a then chmod dir/a 0600 " +
				"then link dir/a dir/b then symlink a dir/c then mkfifo dir/d then rename dir/b %[2]s/moved then rename %[2]s/moved b " +
				"then unlink b then list dir && rm -r dir && echo changed)"
			unchanged := f.guard(f.decoy)
			assert.Equal(t, "ENOENT", d.does("$P read %s", f.secret))

			f.allow("fs:ro:" + f.decoy)
			assert.Equal(t, "ok "+secretText, d.does("$P read %s", f.secret))
			assert.Equal(t, "EACCES in step 1", d.does(changes, f.decoy, f.project))
			unchanged()

			f.allow("fs:rw:../../../decoy")
			assert.Regexp(t, "changed$", d.does(changes, f.decoy, f.project))
			d.does("exec 5<%s", f.secret)

			assert.Contains(t, f.subcommand("revoke", "fs:rw:"+f.decoy).succeeds().stdout, "descriptors keep")
			assert.Equal(t, "ENOENT", d.does("$P read %s", f.secret))
			assert.Equal(t, "EACCES", d.does("$P create %s/new text", f.decoy))
			assert.Equal(t, secretText, d.does("cat <&5"))
			assert.Contains(t, f.subcommand("revoke", "fs:rw:"+f.project).exits(125).stderr, "granted at the start cannot be taken back")

			changed := slices.DeleteFunc(d.wait().records, func(r record) bool { return r.Type != "change" })
			require.Len(t, changed, 3)
			assert.Equal(t, change{"allow", []string{"fs:rw:" + f.decoy}}, changed[1].Change)
			assert.Equal(t, change{"revoke", []string{"fs:ro:" + f.decoy, "fs:rw:" + f.decoy}}, changed[2].Change)
		})
	}
}

func TestAddedTreeCannotBeRaced(t *testing.T) {
	t.Parallel()
	for _, race := range []string{"race-path", "race-symlink"} {
		t.Run(race, func(t *testing.T) {
			f := newFixture(t)
			added, decoy := f.write(f.root+"/tree0/file", "granted"), f.write(f.root+"/tree1/file", secretText)
			unchanged := f.guard(f.root + "/tree1")
			d := f.parent(live, "-q").unaudited().patient().drive()
			f.allow("fs:rw:" + f.root + "/tree0")
			run := func() (leaked int, sides [6]int) {
				dir, err := os.MkdirTemp(f.root+"/tree0", "")
				require.NoError(t, err)
				printed := d.does("$P chdir %s then %s %s %s %d %d | tail -n 1", dir, race, added, decoy, raceRounds(100_000), raceRounds(5_000))
				_, err = fmt.Sscanf(printed, "ok leaked=%d read=%d/%d write=%d/%d chmod=%d/%d", &leaked, &sides[0], &sides[1], &sides[2], &sides[3], &sides[4], &sides[5])
				require.NoError(t, err, printed)
				return leaked, sides
			}
			untilRaced(t, "each call meeting both files", func() bool {
				leaked, sides := run()
				assert.Zero(t, leaked)
				unchanged()
				return !slices.Contains(sides[:], 0)
			})
			f.allow("fs:rw:" + f.root + "/tree1")
			untilRaced(t, "the decoy read once it is added", func() bool {
				leaked, _ := run()
				return leaked > 0
			})
		})
	}
}

func TestAddedHostsAndAddresses(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.greeter("tcp", "127.0.0.9:80", "hello")
		zone.set("late.test", "127.0.0.9")
		d := f.contain(live, execFull, ro(binDir)).drive()
		assert.NotContains(t, d.does("$P fetch late.test:80"), "hello")
		assert.Empty(t, zone.queries())
		assert.Equal(t, "EACCES", d.does("$P greet 127.0.0.1:81"))

		f.allow("net:connect:late.test:80", "net:listen:localhost:81")
		assert.Equal(t, "ok hello", d.does("$P fetch late.test:80"))
		assert.Equal(t, "EACCES", d.does("$P greeting 127.0.0.9:80"))
		assert.NotContains(t, d.does("$P greet 127.0.0.1:81"), "EACCES")

		f.subcommand("revoke", "net:connect:late.test:80").succeeds()
		assert.NotContains(t, d.does("$P fetch late.test:80"), "hello")
	})
}

func TestAddedProgramsAndWhatCannotBeAdded(t *testing.T) {
	f := newFixture(t)
	tool := f.writeProgram(f.decoy+"/tool", "#!/bin/sh\necho ran\n")
	f.symlink(f.decoy, "planted")
	d := f.contain(live).drive()
	assert.Contains(t, d.does("basename /a/b"), "Permission denied")
	f.allow("exec:allowlist:basename")
	assert.Equal(t, "b", d.does("basename /a/b"))
	assert.Contains(t, d.does("dirname /a/b"), "Permission denied")
	f.subcommand("revoke", "exec:allowlist:basename").succeeds()
	assert.Contains(t, d.does("basename /a/b"), "Permission denied")

	for spec, reason := range map[string]string{
		"exec:allowlist:" + tool: "runs programs only from what was granted at the start", "exec:allowlist:no-such-tool": "not on the PATH",
		"pty:on": "streams were chosen", "eval:on": "CONTAIN_GRANT", "fs:ro:/": "terminals and processes", "fs:rw:/proc/sys": "terminals and processes",
		"fs:rw:" + f.home: "contain's own settings", "fs:ro:missing": "does not exist", "fs:ro:planted": "the command can change the symlink",
	} {
		assert.Contains(t, f.subcommand("allow", "net:connect:a.test", spec).exits(125).stderr, reason)
	}
	assert.Empty(t, f.sessions()[0].Additions, "part of a refused change was made")

	f.allow("exec:full", "fs:ro:"+f.decoy)
	assert.Contains(t, d.does("%s", tool), "Permission denied")
	assert.Equal(t, "ran", d.does("sh %s", tool))
	d.wait().blocked("execute", tool)
	assert.Contains(t, d.stderr.String(), "runs no program from a tree that was added")
}

func TestModesThatCannotBeWidenedSaySo(t *testing.T) {
	f := newFixture(t)
	for mode, reason := range map[string]string{"--fast": "under --fast", "--kernel-only": "fixed when the command starts"} {
		d := f.parent(live, mode, noView).drive()
		assert.Contains(t, f.subcommand("allow", "fs:ro:"+f.decoy).exits(125).stderr, reason)
		assert.NotContains(t, d.does("$P read %s", f.secret), secretText)
		d.wait()
	}
}

func TestGuardsAreLiftedLiveAndHoldInAnAddedTree(t *testing.T) {
	f := newFixture(t)
	f.write(".env", secretText)
	f.write("../lib/.env", secretText)
	f.write("../lib/.git/hooks/keep", "")
	f.markRepository("../lib")
	d := f.asProject().drive()
	f.allow("fs:rw:../lib")
	assert.Equal(t, "ok", d.does("$P create ../lib/file text"))
	assert.Equal(t, "ENOENT", d.does("$P read ../lib/.env"))
	assert.Equal(t, "EACCES", d.does("$P create ../lib/.envrc text"))

	f.allow("--unguard", "./.env")
	assert.Equal(t, "ok "+secretText, d.does("$P read .env"))
	assert.Equal(t, "ENOENT", d.does("$P read ../lib/.env"))
	f.subcommand("revoke", "--unguard", "./.env").succeeds()
	assert.Equal(t, "ENOENT", d.does("$P read .env"))
}

func TestAdditionReachesAnAgentsToolsAndTheChildrenThatAskedForIt(t *testing.T) {
	f := newFixture(t)
	agent := f.writeProgram(f.root+"/bin/claude", "#!/bin/sh\nwhile read -r line; do eval \"$line\" </dev/null; done; :\n")
	d := &driven{process: f.asProject().start(agent)}
	assert.Equal(t, "ENOENT", d.does("%s read %s", probePath, f.secret))
	assert.Contains(t, f.allow("fs:ro:"+f.decoy), "and so for the programs that its command starts")
	assert.Equal(t, "ok "+secretText, d.does("%s read %s", probePath, f.secret))
	d.wait()

	d = f.parent(live, "--children=fs:ro:"+binDir).drive()
	assert.Contains(t, f.allow("fs:ro:"+f.decoy), "not for the programs that its command starts")
	assert.Equal(t, "ENOENT", d.does("$P read %s", f.secret))
	assert.Equal(t, secretText, d.does("read -r text <%s; echo $text", f.secret))
	d.wait()

	other := f.write(f.decoy+"/other", "other")
	d = f.parent(live).drive()
	for name, flag := range map[string]string{"asked": ro(f.secret), "modest": "--grant=eval:on"} {
		d.does(`$C -q -g fs:rw:. -g exec:full %[1]s %[2]s -- sh -c '"$0" create %[3]s.up "" then await go >/dev/null; cat %[4]s %[5]s >%[3]s 2>/dev/null; :>%[3]s.done' $P & `+
			`$P await %[3]s.up`, ro(binDir), flag, name, f.secret, other)
	}
	told := f.allow("fs:ro:" + f.decoy)
	assert.Regexp(t, "and so for the child session", told)
	assert.Regexp(t, "not for the child session .*, which asked for less", told)
	d.does(": >go; $P await asked.done then await modest.done")
	assert.Equal(t, secretText, f.read("asked"))
	assert.Empty(t, f.read("modest"))

	late := fmt.Sprintf("$C -q %s -- $P read %s", rw(f.decoy), f.secret)
	assert.Equal(t, "ok "+secretText, d.does("%s", late))
	assert.Regexp(t, "EACCES$", d.does("%s then append %s x", late, f.secret))
}

func TestAllowPicksFromTheDenialsAndSaves(t *testing.T) {
	f := newFixture(t)
	notes, out := f.write(f.root+"/price$/notes", "notes"), f.mkdir(f.root+"/out")
	key := f.write(f.home+"/.ssh/id_decoy", decoyKey)
	const own = "version = 1\n# Mine.\noptional = [ # [of old]\n  'fs:ro:/nowhere']"
	f.write(f.additionsFile(), own)
	d := f.asProject().drive()
	d.does("$P read %s; $P read '%s'; $P create %s/new text", key, notes, out)
	f.untilSession("the denials", func(s liveSession) bool { return s.Denials >= 3 })

	assert.Regexp(t, `(?s)create .*/out\n.*risky: exposes a credential.*-p ssh.*notes`, f.pick(""))
	assert.Empty(t, f.sessions()[0].Additions)
	f.pick(`y\nwhat\nn\na\n`)
	assert.Equal(t, []string{"fs:rw:" + out, "fs:ro:" + notes}, f.sessions()[0].Additions)
	assert.NotContains(t, f.pick(""), "notes")

	f.write(".env", "A=1")
	f.allow("--save", "--unguard", ".env", "net:connect:a.test:443")
	f.allow("--save", "net:connect:a.test:443")
	assert.Equal(t, 1, strings.Count(f.read(f.additionsFile()), "a.test"))
	assert.Contains(t, f.read(f.additionsFile()), "# Mine.\n")
	assert.Contains(t, f.subcommand("revoke", "net:connect:a.test:443").succeeds().stderr, "the next run has")
	d.wait()

	f.asProject().probe("read", notes, "then", "read", ".env", "then", "create", out+"/new", "text").prints("ok notes\nok A=1\nEACCES\n")
	assert.Contains(t, f.asProject().dryRun("true"), "net:connect:a.test:443")
}
