package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestReportNamesWhatWhoAndTheFix(t *testing.T) {
	f := newFixture(t)
	key := f.write(f.home+"/.ssh/id_ed25519", secretText)
	f.symlink(f.home+"/.ssh", "keys")
	r := f.contain().unaudited().probe("read", "./keys/id_ed25519").prints("ENOENT\n").exits(1)
	assert.Regexp(t, `\b1 operation blocked`, r.stderr)
	assert.Regexp(t, `read .*\.ssh/id_ed25519.*keys/id_ed25519.* probe `, r.stderr)
	assert.Equal(t, []string{"--grant", "fs:ro:" + key}, f.pasted(r, "read"))
}

func TestQuietSilencesTheReportButNotTheLog(t *testing.T) {
	f := newFixture(t)
	r := f.contain("--quiet").probe("read", f.secret).answers("ENOENT")
	assert.Empty(t, r.stderr)
	r.blocked("read", f.secret)
}

func TestReportIsSilentAboutMissingFiles(t *testing.T) {
	f := newFixture(t)
	for _, look := range []string{"read", "stat"} {
		assert.Empty(t, f.contain().probe(look, f.home+"/.optional").answers("ENOENT").stderr)
	}
}

func TestReportIsGroupedAndBounded(t *testing.T) {
	f := newFixture(t)
	const times = 200
	var different []string
	for i := range times {
		different = append(different, f.write(fmt.Sprintf("%s/%d/file", f.decoy, i), secretText))
	}
	const script = `for path; do true <"$path"; done 2>/dev/null`

	repeated := f.contain("--report").sh(script, slices.Repeat([]string{f.secret}, times)...)
	assert.Equal(t, 1, strings.Count(repeated.stderr, "fs:ro:"+f.secret), "%s", repeated.stderr)
	assert.Len(t, repeated.decisions("read", f.secret), times)

	many := f.contain().sh(script+"; exit 1", different...)
	assert.Contains(t, many.stderr, "blocked")
	assert.Less(t, strings.Count(many.stderr, "\n"), 50, "%s", many.stderr)
}

func TestReportNeverSuggestsHomeOrAbove(t *testing.T) {
	f := newFixture(t)
	for _, args := range [][]any{{"create", f.home + "/.new", "text"}, {"list", f.home}, {"list", f.root}, {"list", "/"}} {
		r := f.contain().probe(args...).answers("EACCES")
		assert.NotRegexp(t, `(?m)fs:r[ow]:(/|~/?|`+regexp.QuoteMeta(f.root)+`(/home)?)('| |$)`, r.stderr)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"two words", "it's", "$(: >injected);`: >injected`", "*", "a,b:c"} {
		path := f.write(f.decoy+"/"+name, secretText)
		flags := f.pasted(f.contain().probe("read", path), "read")
		assert.Equal(t, []string{"--grant", "fs:ro:" + path}, flags)
		f.contain(flags...).probe("read", path).answers("ok " + secretText)
	}
	assert.NoFileExists(t, f.path("injected"))

	for _, name := range []string{"\x1b[2J", "a\rb", "a\nforged", "\u009b2J", "\u202etxt"} {
		path := f.write(f.decoy+"/"+name, secretText)
		r := f.contain().probe("read", path)
		r.blocked("read", path)
		assert.Contains(t, r.stderr, "blocked")
		assert.NotContains(t, r.stderr, name)
	}

	program := f.writeProgram("\x1b[2J", f.read(probePath))
	assert.NotContains(t, f.contain().run(program, "read", f.secret).answers("ENOENT").stderr, "\x1b")
}

// reportLines returns the operation and the target of each line of the table.
func (r result) reportLines() (lines []string) {
	for line := range strings.Lines(r.stderr) {
		if fields := strings.Fields(line); len(fields) > 3 && line[:2] == "  " && line[2] != ' ' && fields[0] != "and" {
			lines = append(lines, fields[0]+" "+fields[1])
		}
	}
	return lines
}

func TestReportPutsHostsAndWritesBeforeReads(t *testing.T) {
	f := newFixture(t)
	var files []string
	for i := range 16 {
		files = append(files, f.write(fmt.Sprintf("%s/%d/file", f.root, i), ""))
	}
	out := f.mkdir(f.root + "/out")
	r := f.contain(execFull, ro(binDir)).sh(`probe=$1 out=$2; shift 2; for path; do true <"$path"; done 2>/dev/null
		"$probe" fetch denied.test:80; "$probe" create "$out/new" text`, append([]string{probePath, out}, files...)...).exits(1)
	lines := r.reportLines()
	require.Len(t, lines, 15, r.stderr)
	assert.Equal(t, []string{"create " + out + "/new", "connect denied.test", "read " + files[15], "read " + files[14]}, lines[:4])
	assert.Contains(t, r.stderr, "and 3 more; --report lists them")
	assert.Contains(t, r.toPaste(), files[0])
}

func TestReportSumsUpASuccess(t *testing.T) {
	f := newFixture(t)
	plain, key := f.write(f.decoy+"/notes", "text"), f.write(f.decoy+"/deploy", decoyKey)
	const reads = `for path; do true <"$path"; done 2>/dev/null; :`
	assert.Equal(t, "contain: 1 operation blocked, and the command did without; --report lists them\n", f.contain().sh(reads, plain).succeeds().stderr)
	assert.Equal(t, "--grant fs:ro:"+plain, f.contain("--report").sh(reads, plain).toPaste())

	r := f.contain().sh(reads, key, plain).succeeds()
	assert.Contains(t, r.stderr, "[risky: exposes a credential] --grant fs:ro:"+key)
	assert.Empty(t, r.toPaste())
	assert.Equal(t, "--grant fs:rw:"+plain, f.contain().sh(`true >"$1"; :`, plain).succeeds().toPaste())
	assert.Contains(t, f.contain(hide("own")).sh(reads, f.write("own", "")).succeeds().stderr, "--unguard")
	assert.Equal(t, "--grant exec:allowlist:id", f.contain().sh(`id; :`).succeeds().toPaste())
}

func TestLookAtADirectoryDoesNotEarnItsTree(t *testing.T) {
	f := newFixture(t)
	dir := f.mkdir(f.root + "/data")
	r := f.contain().sh(`test -d "$1"`, dir).exits(1)
	assert.Contains(t, r.stderr, "it only looked")
	assert.NotContains(t, r.stderr, "fs:ro:")

	file := f.write(dir+"/file", "")
	assert.Equal(t, "--grant fs:ro:"+file, f.contain().sh(`test -d "$1"; test -f "$2"`, dir, file).toPaste())
	assert.Equal(t, "--grant fs:ro:"+dir, f.contain().run("ls", dir).toPaste())
}

func TestRiskyFlagsAreMarkedAndNotPasted(t *testing.T) {
	f := newFixture(t)
	f.plantDecoys()
	f.write(f.home+"/.bashrc", "")
	f.write(f.root+"/work/other/.git/HEAD", "")
	f.write(f.root+"/tool/deep/login.json", `{"password": "hunter22"}`)
	for _, c := range []struct {
		attempt     []any
		mark, paste string
	}{
		{[]any{"read", f.home + "/.npmrc"}, "a credential", ""},
		{[]any{"list", filepath.Dir(f.mkdir(f.home + "/.npm/_cacache/index-v5"))}, "a credential, ~/.npm/_cacache/index-v5", ""},
		{[]any{"list", f.home + "/.gnupg"}, "a credential", ""},
		{[]any{"list", f.home + "/.cargo"}, "a credential, ~/.cargo/credentials.toml", ""},
		{[]any{"list", f.root + "/tool"}, "a credential, " + f.root + "/tool/deep/login.json", ""},
		{[]any{"list", f.home + "/Projects"}, "other projects", ""},
		{[]any{"list", f.root + "/work"}, "other projects", ""},
		{[]any{"list", "/etc"}, "all of /etc", ""},
		{[]any{"append", f.home + "/.bashrc", "x"}, "what later runs outside", ""},
		{[]any{"create", f.home + "/.cache/other/new", "x"}, "a cache that is trusted outside", ""},
		{[]any{"create", "../../.cache/other/new", "x"}, "a cache that is trusted outside", "--private " + f.home + "/.cache/other"},
		{[]any{"create", "../../.config/new.json", "x"}, "all of ~/.config", "--private " + f.home + "/.config"},
	} {
		r := f.contain().probe(c.attempt...).exits(1)
		assert.Contains(t, r.stderr, "[risky: exposes "+c.mark+"] --grant", c.attempt)
		assert.Equal(t, c.paste, r.toPaste(), c.attempt)
	}
	assert.NotContains(t, f.subcommand("check", "read", "../sibling/notes").exits(1).stdout, "caution")
	assert.Regexp(t, `caution +that exposes a credential; -p ssh`, f.subcommand("check", "read", "~/.ssh/id_decoy").exits(1).stdout)
}

func TestAgentIsNotLentToAProgramThatAsks(t *testing.T) {
	f := newFixture(t)
	f.write(f.home+"/.ssh/id_decoy", decoyKey)
	f.writeProgram("ssh", f.read(probePath))
	r := f.contain(execFull).run(f.writeProgram("install", "#!/bin/sh\n./ssh read ~/.ssh/id_decoy\n")).exits(1)
	assert.Contains(t, r.stderr, "-p ssh")
	assert.NotContains(t, r.stderr, "fs:ro:")
	assert.Empty(t, r.toPaste())
}

func TestProfileNamesItsProbes(t *testing.T) {
	f := newFixture(t)
	optional := f.write(f.decoy+"/deep/optional.conf", "")
	f.symlink(optional, "conf")
	profile := withProfile(f.write(f.root+"/tool.toml", fmt.Sprintf("version = 1\nprobes = ['read %s/d* by pro*,other']\n", f.decoy)))

	r := f.contain(profile).probe("read", "conf").exits(1)
	assert.Empty(t, r.stderr)
	r.blocked("read", optional)
	assert.Contains(t, f.contain().probe("read", "conf").stderr, "fs:ro:"+optional)
	assert.Contains(t, f.contain(profile).run("cat", "conf").stderr, "fs:ro:"+optional, "another program")
	assert.Contains(t, f.contain(profile).probe("read", optional).stderr, "fs:ro:"+optional, "the user named it")
}

// The C library's name-service modules look in /run for any program that asks for a user or a host. Here /run holds decoys.
func TestAsRootNameServicesAreNotReported(t *testing.T) {
	f := newRootFixture(t)
	sockets := []string{"nscd/socket", "systemd/userdb/io.systemd.DynamicUser", "systemd/resolve/io.systemd.Resolve", "nslcd/socket", "samba/winbindd/pipe", "avahi-daemon/socket"}
	// systemd's modules open each name of a path in turn.
	lookUps := steps([]any{"chdir", "/"}, append([]any{"attempt"}, call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:run", unix.O_PATH|unix.O_NOFOLLOW)...),
		[]any{"attempt", "list", "/run/systemd/userdb"}, []any{"attempt", "stat", "/run/samba/winbindd"}, []any{"attempt", "read", "/etc/userdb/7.user"})
	for _, name := range append(sockets, "userdb/7.user", "dbus/system_bus_socket", "other/file") {
		f.write(f.root+"/run/"+name, "")
	}
	for _, name := range sockets {
		lookUps = steps(lookUps, []any{"attempt", "dial-unix", "/var/run/" + name})
	}
	decoys := [][]any{
		mount(f.root+"/run", "/run", "", unix.MS_BIND),
		mount(f.write(f.root+"/nsswitch.conf", "passwd: files systemd\ngroup: files systemd\n"), "/etc/nsswitch.conf", "", unix.MS_BIND),
	}
	f.outside().mounting(decoys...).probe("read", "/run/userdb/7.user").succeeds()
	const script = `"$1" $(cat steps) >/dev/null || exit; id 7007 2>/dev/null; cat "$(cat record)" 2>/dev/null; "$2" why; exit 7`
	f.write("record", "/run/userdb/7.user")
	for _, session := range []runner{f.parent(), f.parent(fast), f.asProject(ro(binDir))} {
		session = session.mounting(decoys...)
		f.write("steps", strings.Join(probeWords(lookUps), " "))
		r := session.sh(script, probePath, containPath).exits(7)
		assert.NotRegexp(t, "/run|userdb", r.stdout+r.stderr)

		// Only some modules use the system bus, so it is named if nothing else explains a failure.
		f.write("steps", "attempt dial-unix /run/dbus/system_bus_socket")
		assert.Empty(t, session.sh(`"$1" $(cat steps)`, probePath).succeeds().stderr)
		assert.Contains(t, session.sh(`"$1" $(cat steps); exit 7`, probePath).stderr, "/run/dbus")
		assert.Contains(t, session.probe("read", "/run/userdb/7.user").stderr, "/run/userdb/7.user", "the user named it")
		assert.Contains(t, session.probe("attempt", "read", "/run/other/file").stderr, "1 operation blocked")
	}
}

func TestProbeIsShownIfNothingElseExplainsAFailure(t *testing.T) {
	f := newFixture(t)
	const file = "/proc/sys/kernel/ostype"
	f.symlink(file, "setting")
	assert.Equal(t, "--grant fs:ro:"+file, f.contain().probe("read", "setting").exits(1).toPaste())
	assert.Empty(t, f.contain(execFull, ro(binDir)).sh(`"$1" read setting; :`, probePath).succeeds().stderr)

	docs := f.mkdir(f.root + "/docs")
	assert.Equal(t, "--grant fs:rw:"+docs, f.contain(ro(docs)).sh(`test -w "$1"`, docs).exits(1).toPaste())
}

func TestReportNamesADroppedVariableAndNeverItsValue(t *testing.T) {
	f := newFixture(t)
	app := f.writeProgram("app", "#!/bin/sh\nexit $1\n")
	for variable, paste := range map[string]string{
		"DATABASE_URL=postgres://db.test/" + secretText:              "-e DATABASE_URL",
		"DATABASE_URL=postgres://user:" + secretText + "@db.test/db": "",
		"https_proxy=http://" + secretText + ":8080":                 "",
		"SSL_CERT_FILE=/" + secretText:                               "",
		"SSH_AUTH_SOCK=/" + secretText:                               "",
		"MAKEFLAGS=" + secretText:                                    "",
	} {
		name, _, _ := strings.Cut(variable, "=")
		r := f.contain().env(variable, "UNRELATED=1").run(app, "1").exits(1)
		assert.Contains(t, r.stderr, name+" was not passed")
		assert.NotContains(t, r.stderr, "UNRELATED")
		assert.NotContains(t, r.stderr, secretText)
		assert.Equal(t, paste, r.toPaste())
		assert.Empty(t, f.contain().env(variable).run(app, "0").succeeds().stderr)
		assert.Empty(t, f.contain("-e", name).env(variable).run(app, "1").stderr)
	}
	assert.Equal(t, "-e MODE", f.contain().env("MODE=x").sh(`test "$MODE"`).toPaste())
	assert.Empty(t, f.contain().env("API_TOKEN=x").sh(`test "$API_TOKEN"`).toPaste())
	logs, err := filepath.Glob(f.root + "/logs/*/*")
	require.NoError(t, err)
	for _, log := range logs {
		assert.NotContains(t, f.read(log), secretText)
	}
}

func TestReportNamesAClosedDescriptor(t *testing.T) {
	f := newFixture(t)
	app := f.writeProgram("app", "#!/bin/sh\nread line <&3\n")
	input := f.write("input", "line\n")
	assert.Contains(t, f.contain().holding(f.openFile(input)).run(app).stderr, "descriptor 3 was closed; --keep-fd 3")
	assert.Empty(t, f.contain("--keep-fd=3").holding(f.openFile(input)).run(app).succeeds().stderr)
}

func TestReportNamesTheProcessesThatItEnded(t *testing.T) {
	f := newFixture(t)
	const daemon = `"$1" setsid then create started '' then linger >/dev/null 2>&1 & "$1" await started`
	r := f.contain(execFull, ro(binDir)).sh(daemon, probePath).succeeds()
	assert.Equal(t, "contain: ended 1 background process that outlived the command: probe\n", r.stderr)
	require.NoError(t, os.Remove(f.path("started")))
	assert.Empty(t, f.contain(execFull, ro(binDir)).sh(daemon+`; kill $!; wait`, probePath).succeeds().stderr)
}

func TestReportNamesAGrantedHostThatWasNotReached(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		vacant, server := f.vacantAddress(), "127.0.0.1:"+f.loopbackGreeter("hello").port()
		_, port, _ := strings.Cut(vacant, ":")
		r := f.contain(mayConnect(vacant)).probe("greeting", vacant).exits(1)
		assert.Contains(t, r.stderr, "localhost:"+port+" is granted, but could not be reached")
		assert.Empty(t, f.contain(mayConnect(server)).probe("greeting", server, "then", "read", "missing").exits(1).stderr)
	})
}

func TestQueuedSignalBetweenProgramsIsRefusedAloud(t *testing.T) {
	f := newFixture(t)
	r := f.agent("exec:full", "fs:ro:"+binDir).sh(`"$1" create started '' then linger >/dev/null & "$1" await started >/dev/null
		"$1" syscall "$2" $! 15 0; kill $!; wait`, probePath, fmt.Sprint(unix.SYS_RT_SIGQUEUEINFO)).answers("EPERM")
	assert.Contains(t, r.stderr, "with kill, but not with sigqueue")
}

func TestStartWarnsOfAProxyAndOfAnUngrantedBaseURL(t *testing.T) {
	f := newFixture(t)
	warnings := func(variable string, flags ...string) string {
		return f.contain(flags...).env(variable).run("true").succeeds().stderr
	}
	const proxy, base = "https_proxy=http://user:" + secretText + "@proxy.test:8080", "ANTHROPIC_BASE_URL=https://gateway.test/" + secretText
	assert.Equal(t, "contain: warning: net:connect:proxy.test:8080 reaches the proxy that https_proxy names; "+
		"through a proxy the command can reach any host, whatever the grant says, which --proxy prevents\n", warnings(proxy, mayConnect("proxy.test:8080")))
	assert.Contains(t, warnings("http_proxy=127.0.0.1:8080", mayConnect("localhost")), "reaches the proxy")
	assert.Empty(t, warnings(proxy, mayConnect("proxy.test:443"), mayConnect("other.test:8080")))

	assert.Equal(t, "contain: warning: ANTHROPIC_BASE_URL names a host that is not granted; add --grant net:connect:gateway.test:443\n", warnings(base, "-p", "claude"))
	assert.Empty(t, warnings(base, "-p", "claude", mayConnect("https://gateway.test")))
	assert.Empty(t, warnings(base))
}

func TestLogGivesTheSameReport(t *testing.T) {
	f := newFixture(t)
	log, key := f.root+"/logs/audit.jsonl", f.write(f.home+"/.ssh/id_decoy", decoyKey)
	r := f.contain("--audit", log).unaudited().env("DATABASE_URL=x").sh(`true <"$1"; true <"$2"; id; test "$DATABASE_URL"`, key, f.write(f.decoy+"/notes", ""))
	_, live, _ := strings.Cut(r.exits(1).stderr, "contain: ")
	assert.Contains(t, r.toPaste(), "-e DATABASE_URL")
	f.subcommand("log", "--report", log).succeeds().prints("contain: " + live)

	follower := f.outside().start(containPath, "log", "--follow", "--decision", "deny", log).await(key)
	f.contain("--audit", log).unaudited().probe("read", f.secret)
	follower.await(f.secret)
	assert.Equal(t, 2, strings.Count("\n"+f.subcommand("log", "--report", log).stdout, "\nsession "))
}
