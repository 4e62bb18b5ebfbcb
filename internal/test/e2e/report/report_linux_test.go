package report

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

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestReportNamesWhatWhoAndTheFix(t *testing.T) {
	f := NewFixture(t)
	key := f.Write(f.Home+"/.ssh/id_ed25519", SecretText)
	f.Symlink(f.Home+"/.ssh", "keys")
	r := f.Contain().Unaudited().Probe("read", "./keys/id_ed25519").Prints("ENOENT\n").Exits(1)
	assert.Regexp(t, `\b1 operation blocked`, r.Stderr)
	assert.Regexp(t, `read .*\.ssh/id_ed25519.*keys/id_ed25519.* probe `, r.Stderr)
	assert.Equal(t, []string{"--grant", "fs:ro:" + key}, f.FlagsSuggestedFor(r, "read"))
}

func TestQuietSilencesTheReportButNotTheLog(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain("--quiet").Probe("read", f.Secret).Answers("ENOENT")
	assert.Empty(t, r.Stderr)
	r.Blocked("read", f.Secret)
}

func TestReportIsSilentAboutMissingFiles(t *testing.T) {
	f := NewFixture(t)
	for _, look := range []string{"read", "stat"} {
		assert.Empty(t, f.Contain().Probe(look, f.Home+"/.optional").Answers("ENOENT").Stderr)
	}
}

func TestReportIsGroupedAndBounded(t *testing.T) {
	f := NewFixture(t)
	const times = 200
	var different []string
	for i := range times {
		different = append(different, f.Write(fmt.Sprintf("%s/%d/file", f.Decoy, i), SecretText))
	}
	const script = `for path; do true <"$path"; done 2>/dev/null`

	repeated := f.Contain("--report").Sh(script, slices.Repeat([]string{f.Secret}, times)...)
	assert.Equal(t, 1, strings.Count(repeated.Stderr, "fs:ro:"+f.Secret), "%s", repeated.Stderr)
	assert.Len(t, repeated.Decisions("read", f.Secret), times)

	many := f.Contain().Sh(script+"; exit 1", different...)
	assert.Contains(t, many.Stderr, "blocked")
	assert.Less(t, strings.Count(many.Stderr, "\n"), 50, "%s", many.Stderr)
}

func TestReportNeverSuggestsHomeOrAbove(t *testing.T) {
	f := NewFixture(t)
	for _, args := range [][]any{
		{"create", f.Home + "/.new", "text"}, {"list", f.Home}, {"list", f.Root}, {"list", "/"},
	} {
		r := f.Contain().Probe(args...).Answers("EACCES")
		assert.NotRegexp(t, `(?m)fs:r[ow]:(/|~/?|`+regexp.QuoteMeta(f.Root)+`(/home)?)('| |$)`, r.Stderr)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"two words", "it's", "$(: >injected);`: >injected`", "*", "a,b:c"} {
		path := f.Write(f.Decoy+"/"+name, SecretText)
		flags := f.FlagsSuggestedFor(f.Contain().Probe("read", path), "read")
		assert.Equal(t, []string{"--grant", "fs:ro:" + path}, flags)
		f.Contain(flags...).Probe("read", path).Answers("ok " + SecretText)
	}
	assert.NoFileExists(t, f.Path("injected"))

	for _, name := range []string{"\x1b[2J", "a\rb", "a\nforged", "\u009b2J", "\u202etxt"} {
		path := f.Write(f.Decoy+"/"+name, SecretText)
		r := f.Contain().Probe("read", path)
		r.Blocked("read", path)
		assert.Contains(t, r.Stderr, "blocked")
		assert.NotContains(t, r.Stderr, name)
	}

	program := f.WriteProgram("\x1b[2J", f.Read(ProbePath))
	assert.NotContains(t, f.Contain().Run(program, "read", f.Secret).Answers("ENOENT").Stderr, "\x1b")
}

func TestReportPutsHostsAndWritesBeforeReads(t *testing.T) {
	f := NewFixture(t)
	var files []string
	for i := range 16 {
		files = append(files, f.Write(fmt.Sprintf("%s/%d/file", f.Root, i), ""))
	}
	out := f.Mkdir(f.Root + "/out")
	r := f.Contain(ExecFull, RO(BinDir)).Sh(`probe=$1 out=$2; shift 2; for path; do true <"$path"; done 2>/dev/null
		"$probe" fetch denied.test:80; "$probe" create "$out/new" text`,
		append([]string{ProbePath, out}, files...)...).Exits(1)
	lines := r.ReportLines()
	require.Len(t, lines, 15, r.Stderr)
	assert.Equal(t, []string{"create " + out + "/new", "connect denied.test", "read " + files[15], "read " + files[14]},
		lines[:4])
	assert.Contains(t, r.Stderr, "and 3 more; --report lists them")
	assert.Contains(t, r.SuggestedFlags(), files[0])
}

func TestReportSumsUpASuccess(t *testing.T) {
	f := NewFixture(t)
	plain, key := f.Write(f.Decoy+"/notes", "text"), f.Write(f.Decoy+"/deploy", DecoyKey)
	const reads = `for path; do true <"$path"; done 2>/dev/null; :`
	assert.Equal(t, "contain: 1 operation blocked, and the command did without; --report lists them\n",
		f.Contain().Sh(reads, plain).Succeeds().Stderr)
	assert.Equal(t, "--grant fs:ro:"+plain, f.Contain("--report").Sh(reads, plain).SuggestedFlags())

	r := f.Contain().Sh(reads, key, plain).Succeeds()
	assert.Contains(t, r.Stderr, "[risky: exposes a credential] --grant fs:ro:"+key)
	assert.Empty(t, r.SuggestedFlags())
	assert.Equal(t, "--grant fs:rw:"+plain, f.Contain().Sh(`true >"$1"; :`, plain).Succeeds().SuggestedFlags())
	assert.Contains(t, f.Contain(Hide("own")).Sh(reads, f.Write("own", "")).Succeeds().Stderr, "--unguard")
	assert.Equal(t, "--grant exec:allowlist:id", f.Contain().Sh(`id; :`).Succeeds().SuggestedFlags())
}

func TestLookAtADirectoryDoesNotEarnItsTree(t *testing.T) {
	f := NewFixture(t)
	dir := f.Mkdir(f.Root + "/data")
	r := f.Contain().Sh(`test -d "$1"`, dir).Exits(1)
	assert.Contains(t, r.Stderr, "it only looked")
	assert.NotContains(t, r.Stderr, "fs:ro:")

	file := f.Write(dir+"/file", "")
	assert.Equal(t, "--grant fs:ro:"+file, f.Contain().Sh(`test -d "$1"; test -f "$2"`, dir, file).SuggestedFlags())
	assert.Equal(t, "--grant fs:ro:"+dir, f.Contain().Run("ls", dir).SuggestedFlags())
}

func TestRiskyFlagsAreMarkedAndNotPasted(t *testing.T) {
	f := NewFixture(t)
	f.PlantDecoys()
	f.Write(f.Home+"/.bashrc", "")
	f.Write(f.Root+"/work/other/.git/HEAD", "")
	f.Write(f.Root+"/tool/deep/login.json", `{"password": "hunter22"}`)
	for _, c := range []struct {
		attempt     []any
		mark, paste string
	}{
		{[]any{"read", f.Home + "/.npmrc"}, "a credential", ""},
		{
			[]any{"list", filepath.Dir(f.Mkdir(f.Home + "/.npm/_cacache/index-v5"))},
			"a credential, ~/.npm/_cacache/index-v5", "",
		},
		{[]any{"list", f.Home + "/.gnupg"}, "a credential", ""},
		{[]any{"list", f.Home + "/.cargo"}, "a credential, ~/.cargo/credentials.toml", ""},
		{[]any{"list", f.Root + "/tool"}, "a credential, " + f.Root + "/tool/deep/login.json", ""},
		{[]any{"list", f.Home + "/Projects"}, "other projects", ""},
		{[]any{"list", f.Root + "/work"}, "other projects", ""},
		{[]any{"list", "/etc"}, "all of /etc", ""},
		{[]any{"append", f.Home + "/.bashrc", "x"}, "what later runs outside", ""},
		{[]any{"create", f.Home + "/.cache/other/new", "x"}, "a cache that is trusted outside", ""},
		{
			[]any{"create", "../../.cache/other/new", "x"}, "a cache that is trusted outside",
			"--private " + f.Home + "/.cache/other",
		},
		{[]any{"create", "../../.config/new.json", "x"}, "all of ~/.config", "--private " + f.Home + "/.config"},
	} {
		r := f.Contain().Probe(c.attempt...).Exits(1)
		assert.Contains(t, r.Stderr, "[risky: exposes "+c.mark+"] --grant", c.attempt)
		assert.Equal(t, c.paste, r.SuggestedFlags(), c.attempt)
	}
	assert.NotContains(t, f.Subcommand("check", "read", "../sibling/notes").Exits(1).Stdout, "caution")
	assert.Regexp(t, `caution +that exposes a credential; -p ssh`,
		f.Subcommand("check", "read", "~/.ssh/id_decoy").Exits(1).Stdout)
}

func TestAgentIsNotLentToAProgramThatAsks(t *testing.T) {
	f := NewFixture(t)
	f.Write(f.Home+"/.ssh/id_decoy", DecoyKey)
	f.WriteProgram("ssh", f.Read(ProbePath))
	r := f.Contain(ExecFull).Run(f.WriteProgram("install", "#!/bin/sh\n./ssh read ~/.ssh/id_decoy\n")).Exits(1)
	assert.Contains(t, r.Stderr, "-p ssh")
	assert.NotContains(t, r.Stderr, "fs:ro:")
	assert.Empty(t, r.SuggestedFlags())
}

func TestProfileNamesItsProbes(t *testing.T) {
	f := NewFixture(t)
	optional := f.Write(f.Decoy+"/deep/optional.conf", "")
	f.Symlink(optional, "conf")
	profile := WithProfile(f.Write(f.Root+"/tool.toml",
		fmt.Sprintf("version = 1\nprobes = ['read %s/d* by pro*,other']\n", f.Decoy)))

	r := f.Contain(profile).Probe("read", "conf").Exits(1)
	assert.Empty(t, r.Stderr)
	r.Blocked("read", optional)
	assert.Contains(t, f.Contain().Probe("read", "conf").Stderr, "fs:ro:"+optional)
	assert.Contains(t, f.Contain(profile).Run("cat", "conf").Stderr, "fs:ro:"+optional, "another program")
	assert.Contains(t, f.Contain(profile).Probe("read", optional).Stderr, "fs:ro:"+optional, "the user named it")
}

// The C library's name-service modules look in /run for any program that asks for a user or a host. Here /run holds
// decoys.
func TestAsRootNameServicesAreNotReported(t *testing.T) {
	f := NewRootFixture(t)
	sockets := []string{
		"nscd/socket", "systemd/userdb/io.systemd.DynamicUser", "systemd/resolve/io.systemd.Resolve", "nslcd/socket",
		"samba/winbindd/pipe", "avahi-daemon/socket",
	}
	// systemd's modules open each name of a path in turn.
	lookUps := Steps([]any{"chdir", "/"},
		append([]any{"attempt"}, Call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:run", unix.O_PATH|unix.O_NOFOLLOW)...),
		[]any{"attempt", "list", "/run/systemd/userdb"}, []any{"attempt", "stat", "/run/samba/winbindd"},
		[]any{"attempt", "read", "/etc/userdb/7.user"})
	for _, name := range append(sockets, "userdb/7.user", "dbus/system_bus_socket", "other/file") {
		f.Write(f.Root+"/run/"+name, "")
	}
	for _, name := range sockets {
		lookUps = Steps(lookUps, []any{"attempt", "dial-unix", "/var/run/" + name})
	}
	decoys := [][]any{
		Mount(f.Root+"/run", "/run", "", unix.MS_BIND),
		Mount(f.Write(f.Root+"/nsswitch.conf", "passwd: files systemd\ngroup: files systemd\n"),
			"/etc/nsswitch.conf", "", unix.MS_BIND),
	}
	f.Outside().Mounting(decoys...).Probe("read", "/run/userdb/7.user").Succeeds()
	const script = `"$1" $(cat steps) >/dev/null || exit; id 7007 2>/dev/null; cat "$(cat record)" 2>/dev/null; ` +
		`"$2" why; exit 7`
	f.Write("record", "/run/userdb/7.user")
	for _, session := range []Runner{f.Parent(), f.Parent(Fast), f.AsProject(RO(BinDir))} {
		session = session.Mounting(decoys...)
		f.Write("steps", strings.Join(ProbeWords(lookUps), " "))
		r := session.Sh(script, ProbePath, ContainPath).Exits(7)
		assert.NotRegexp(t, "/run|userdb", r.Stdout+r.Stderr)

		// Only some modules use the system bus, so it is named if nothing else explains a failure.
		f.Write("steps", "attempt dial-unix /run/dbus/system_bus_socket")
		assert.Empty(t, session.Sh(`"$1" $(cat steps)`, ProbePath).Succeeds().Stderr)
		assert.Contains(t, session.Sh(`"$1" $(cat steps); exit 7`, ProbePath).Stderr, "/run/dbus")
		assert.Contains(t, session.Probe("read", "/run/userdb/7.user").Stderr, "/run/userdb/7.user",
			"the user named it")
		assert.Contains(t, session.Probe("attempt", "read", "/run/other/file").Stderr, "1 operation blocked")
	}
}

func TestProbeIsShownIfNothingElseExplainsAFailure(t *testing.T) {
	f := NewFixture(t)
	const file = "/proc/sys/kernel/ostype"
	f.Symlink(file, "setting")
	assert.Equal(t, "--grant fs:ro:"+file, f.Contain().Probe("read", "setting").Exits(1).SuggestedFlags())
	assert.Empty(t, f.Contain(ExecFull, RO(BinDir)).Sh(`"$1" read setting; :`, ProbePath).Succeeds().Stderr)

	docs := f.Mkdir(f.Root + "/docs")
	assert.Equal(t, "--grant fs:rw:"+docs, f.Contain(RO(docs)).Sh(`test -w "$1"`, docs).Exits(1).SuggestedFlags())
}

func TestReportNamesADroppedVariableAndNeverItsValue(t *testing.T) {
	f := NewFixture(t)
	app := f.WriteProgram("app", "#!/bin/sh\nexit $1\n")
	for variable, paste := range map[string]string{
		"DATABASE_URL=postgres://db.test/" + SecretText:              "-e DATABASE_URL",
		"DATABASE_URL=postgres://user:" + SecretText + "@db.test/db": "",
		"https_proxy=http://" + SecretText + ":8080":                 "",
		"SSL_CERT_FILE=/" + SecretText:                               "",
		"SSH_AUTH_SOCK=/" + SecretText:                               "",
		"MAKEFLAGS=" + SecretText:                                    "",
	} {
		name, _, _ := strings.Cut(variable, "=")
		r := f.Contain().Env(variable, "UNRELATED=1").Run(app, "1").Exits(1)
		assert.Contains(t, r.Stderr, name+" was not passed")
		assert.NotContains(t, r.Stderr, "UNRELATED")
		assert.NotContains(t, r.Stderr, SecretText)
		assert.Equal(t, paste, r.SuggestedFlags())
		assert.Empty(t, f.Contain().Env(variable).Run(app, "0").Succeeds().Stderr)
		assert.Empty(t, f.Contain("-e", name).Env(variable).Run(app, "1").Stderr)
	}
	assert.Equal(t, "-e MODE", f.Contain().Env("MODE=x").Sh(`test "$MODE"`).SuggestedFlags())
	assert.Empty(t, f.Contain().Env("API_TOKEN=x").Sh(`test "$API_TOKEN"`).SuggestedFlags())
	logs, err := filepath.Glob(f.Root + "/logs/*/*")
	require.NoError(t, err)
	for _, log := range logs {
		assert.NotContains(t, f.Read(log), SecretText)
	}
}

func TestReportNamesAClosedDescriptor(t *testing.T) {
	f := NewFixture(t)
	app := f.WriteProgram("app", "#!/bin/sh\nread line <&3\n")
	input := f.Write("input", "line\n")
	assert.Contains(t, f.Contain().Inheriting(f.OpenFile(input)).Run(app).Stderr,
		"descriptor 3 was closed; --keep-fd 3")
	assert.Empty(t, f.Contain("--keep-fd=3").Inheriting(f.OpenFile(input)).Run(app).Succeeds().Stderr)
}

func TestReportNamesTheProcessesThatItEnded(t *testing.T) {
	f := NewFixture(t)
	const daemon = `"$1" setsid then create started '' then linger >/dev/null 2>&1 & "$1" await started`
	r := f.Contain(ExecFull, RO(BinDir)).Sh(daemon, ProbePath).Succeeds()
	assert.Equal(t, "contain: ended 1 background process that outlived the command: probe\n", r.Stderr)
	require.NoError(t, os.Remove(f.Path("started")))
	assert.Empty(t, f.Contain(ExecFull, RO(BinDir)).Sh(daemon+`; kill $!; wait`, ProbePath).Succeeds().Stderr)
}

func TestReportNamesAGrantedHostThatWasNotReached(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		vacant, server := f.VacantAddress(), "127.0.0.1:"+f.LoopbackGreeter("hello").Port()
		_, port, _ := strings.Cut(vacant, ":")
		r := f.Contain(MayConnect(vacant)).Probe("greeting", vacant).Exits(1)
		assert.Contains(t, r.Stderr, "localhost:"+port+" is granted, but could not be reached")
		assert.Empty(t, f.Contain(MayConnect(server)).Probe("greeting", server, "then", "read", "missing").
			Exits(1).Stderr)
	})
}

func TestQueuedSignalBetweenProgramsIsRefusedAloud(t *testing.T) {
	f := NewFixture(t)
	r := f.Agent("exec:full", "fs:ro:"+BinDir).
		Sh(`"$1" create started '' then linger >/dev/null & "$1" await started >/dev/null
		"$1" syscall "$2" $! 15 0; kill $!; wait`, ProbePath, fmt.Sprint(unix.SYS_RT_SIGQUEUEINFO)).Answers("EPERM")
	assert.Contains(t, r.Stderr, "with kill, but not with sigqueue")
}

func TestStartWarnsOfAProxyAndOfAnUngrantedBaseURL(t *testing.T) {
	f := NewFixture(t)
	warnings := func(variable string, flags ...string) string {
		return f.Contain(flags...).Env(variable).Run("true").Succeeds().Stderr
	}
	const proxy, base = "https_proxy=http://user:" + SecretText +
		"@proxy.test:8080", "ANTHROPIC_BASE_URL=https://gateway.test/" + SecretText
	assert.Equal(t, "contain: warning: net:connect:proxy.test:8080 reaches the proxy that https_proxy names; "+
		"through a proxy the command can reach any host, whatever the grant says, which --proxy prevents\n",
		warnings(proxy, MayConnect("proxy.test:8080")))
	assert.Contains(t, warnings("http_proxy=127.0.0.1:8080", MayConnect("localhost")), "reaches the proxy")
	assert.Empty(t, warnings(proxy, MayConnect("proxy.test:443"), MayConnect("other.test:8080")))

	assert.Equal(t, "contain: warning: ANTHROPIC_BASE_URL names a host that is not granted; "+
		"add --grant net:connect:gateway.test:443\n", warnings(base, "-p", "claude"))
	assert.Empty(t, warnings(base, "-p", "claude", MayConnect("https://gateway.test")))
	assert.Empty(t, warnings(base))
}

func TestLogGivesTheSameReport(t *testing.T) {
	f := NewFixture(t)
	log, key := f.Root+"/logs/audit.jsonl", f.Write(f.Home+"/.ssh/id_decoy", DecoyKey)
	r := f.Contain("--audit", log).Unaudited().Env("DATABASE_URL=x").
		Sh(`true <"$1"; true <"$2"; id; test "$DATABASE_URL"`, key, f.Write(f.Decoy+"/notes", ""))
	_, live, _ := strings.Cut(r.Exits(1).Stderr, "contain: ")
	assert.Contains(t, r.SuggestedFlags(), "-e DATABASE_URL")
	f.Subcommand("log", "--report", log).Succeeds().Prints("contain: " + live)

	follower := f.Outside().Start(ContainPath, "log", "--follow", "--decision", "deny", log).Await(key)
	f.Contain("--audit", log).Unaudited().Probe("read", f.Secret)
	follower.Await(f.Secret)
	assert.Equal(t, 2, strings.Count("\n"+f.Subcommand("log", "--report", log).Stdout, "\nsession "))
}
