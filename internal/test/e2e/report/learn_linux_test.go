package report

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// learn returns the profile of a script, having checked that the script fails
// without it and passes under it with nothing blocked.
func learn(f *Fixture, script string, args ...string) string {
	f.T.Helper()
	file, command := f.Root+"/learnt.toml", append([]string{"--", "sh", "-ec", script, "sh", ProbePath}, args...)
	assert.NotZero(f.T, f.Subcommand(command...).Status, "the script needs nothing")

	learning := f.Subcommand(append([]string{"learn", "-o", file}, command...)...).Succeeds()
	assert.Regexp(f.T, `^contain: warning: nothing is enforced`, learning.Stderr)
	assert.Contains(f.T, learning.Stderr, "Observed — Policy Would Deny")
	assert.NotContains(f.T, learning.Stderr, "blocked")

	replay := f.Subcommand(append([]string{"-p", file}, command...)...).Prints(learning.Stdout).Succeeds()
	assert.NotContains(f.T, replay.Stderr, "blocked", f.Read(file))
	return f.Read(file)
}

func TestLearnFoldsPathsAndKeepsToWhatWasUsed(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{
		"sdk/lib/a", "sdk/lib/b", "sdk/lib/c", "sdk/unused", ".ssh/config", ".ssh/known_hosts", ".ssh/id.pub",
		".a", ".b", ".c", "price$",
	} {
		f.Write(f.Home+"/"+name, name+"\n")
	}
	f.Write("src/main.c", "source\n")
	f.Mkdir("out")
	profile := learn(f, `
		for file in src/main.c ~/sdk/lib/a ~/sdk/lib/b ~/sdk/lib/c ~/.ssh/config ~/.ssh/known_hosts ~/.ssh/id.pub `+
		`~/.a ~/.b ~/.c ~/price$; do
			read line <"$file"; echo "$line"
		done
		echo >"out/object.$$"; echo >"$TMPDIR/scratch.$$"
		"$1" read src/main.c >/dev/null`)
	for _, spec := range []string{
		"fs:ro:~/Projects/app'", "fs:rw:~/Projects/app/out'", "fs:ro:~/sdk/lib'", "fs:ro:~/.ssh/config'", "fs:ro:~/.a'",
		"exec:allowlist:" + ProbePath,
	} {
		assert.Contains(t, profile, spec)
	}
	for _, tooWide := range []string{
		"~'", "~/'", ":/'", f.Home + "'", "~/.ssh'", "~/sdk'", "exec:full", "object.", "contain-",
	} {
		assert.NotContains(t, afterDescription(profile), tooWide)
	}
}

func afterDescription(profile string) string {
	_, rest, _ := strings.Cut(profile, "grants = ")
	return rest
}

func TestLearnGrantsANewStateDirectoryAndNotItsParent(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(f.Home + "/.cache")
	profile := learn(f, `mkdir -p ~/.tool/state ~/.cache/tool; echo >~/.tool/state/x; echo >~/.cache/tool/y`)
	assert.Regexp(t, `create = \[\s+'fs:rw:~/.cache/tool',\s+'fs:rw:~/.tool'`, profile)
	assert.NotContains(t, profile, "~/.cache'")
}

func TestLearnLeavesOutWhatIsRisky(t *testing.T) {
	f := NewFixture(t)
	decoys := f.PlantDecoys()
	f.Mkdir(f.Root + "/looked-at/inside")
	file := f.Root + "/learnt.toml"
	command := []string{"--", "sh", "-ec",
		`ls /etc >/dev/null 2>&1 || :; cat ~/.npmrc ~/.ssh/id_decoy >/dev/null 2>&1 || :
		echo >~/.cache/loose.lock; dir=$(mktemp -d /tmp/jobXXXXXX); echo >"$dir/file"; rm -r "$dir"; test -d "$1"`,
		"sh", f.Root + "/looked-at"}
	f.Subcommand(append([]string{"learn", "-o", file}, command...)...).Succeeds()
	profile := f.Read(file)
	assert.NotContains(t, afterDescription(profile), "fs:")
	assert.Contains(t, profile, "private = ['/tmp', '~/.cache', '"+f.Root+"/looked-at']")
	assert.Contains(t, profile, "# Not allowed: use /etc: that would expose all of /etc")
	assert.Contains(t, profile, ".ssh/id_decoy: that would expose a credential; -p ssh")
	f.Subcommand(append([]string{"-p", file}, command...)...).Succeeds()
	f.ContainOnly(WithProfile(file)).Run(append([]string{"cat"}, decoys...)...).Exits(1).Prints("")
}

func TestToolsLearnNamesTheProfilesThatFit(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("npm", "git")
	f.PlantDecoys()
	f.Write(f.Home+"/.gitconfig", "[user]\nname = A\n")
	f.Write("package.json", `{"scripts": {"test": "git config user.name && cat ~/data"}}`)
	f.Write(f.Home+"/data", "more\n")
	file := f.Root + "/learnt.toml"
	f.Outside().Env("npm_config_update_notifier=false").
		Run(ContainPath, "learn", "-e", "npm_config_update_notifier", "-o", file, "--", "npm", "test").Succeeds()
	assert.Regexp(t, `include = \['node', 'git'\]\ngrants = \[\s+'fs:ro:~/Projects/app',\s+'fs:ro:~/data'\s+\]`,
		f.Read(file))
	assert.Contains(t, f.ContainOnly(WithProfile(file)).Run("npm", "test").Succeeds().Stdout, "A\nmore\n")
}

func TestLearnSaysWhatItWillNotGrant(t *testing.T) {
	f := NewFixture(t)
	r := f.Subcommand("learn", "--", "sh", "-c", `echo >~/loose; exit 3`).Exits(3)
	assert.Contains(t, r.Stderr, "would take a grant of "+f.Home)
	assert.Contains(t, r.Stderr, "version = 1")
	assert.NotContains(t, r.Stderr, "fs:rw:~'")
	assert.Empty(t, r.Stdout)
}

func TestLearnFindsHostsTerminalsLinksAndBuiltPrograms(t *testing.T) {
	f := NewFixture(t)
	server := f.DecoySocket(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := unix.Getsockname(server)
	require.NoError(t, err)
	port := strconv.Itoa(address.(*unix.SockaddrInet4).Port)
	require.NoError(t, os.Link(f.Secret, f.Path("linked")))
	profile := learn(f, `"$1" read linked; "$1" dial-loopback "$2"; exec 3<>/dev/ptmx; cp "$1" "$TMPDIR/built"; `+
		`"$TMPDIR/built" read linked`, port)
	for _, part := range []string{"net:connect:127.0.0.1:" + port, "pty:on", "exec:full", "hardlinks = 'read'"} {
		assert.Contains(t, profile, part)
	}
}

func TestLearnRefusesAnUnwritableOutputBeforeRunning(t *testing.T) {
	f := NewFixture(t)
	r := f.Subcommand("learn", "-o", "missing/profile.toml", "--", "sh", "-c", "echo >ran").Exits(125)
	assert.Contains(t, r.Stderr, "cannot write the profile")
	assert.NoFileExists(t, f.Path("ran"))
}

// One policy serves both, so check must agree with what really happens.
func TestCheckAgreesWithARun(t *testing.T) {
	f := NewFixture(t)
	docs := f.Mkdir(f.Root + "/docs")
	f.Write(docs+"/page", "text")
	f.Write("own", "text")
	f.Write(f.Project+"2/sibling", "text")
	f.Symlink(f.Secret, "out")
	f.Symlink(docs, f.Decoy+"/in")
	require.NoError(t, os.Link(f.Secret, f.Path("linked")))
	flags := []string{RW(f.Project), RO(docs)}
	verdicts := map[int]int{}
	for _, target := range []string{
		"own", "out", "linked", "../app2/sibling", docs + "/page", f.Decoy + "/in/page", f.Secret, f.Home,
		"/dev/null", "/etc/shadow",
	} {
		for operation, attempt := range map[string][]any{
			"read":         Call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+target, unix.O_RDONLY),
			"metadataRead": Call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+target, unix.F_OK),
			"write":        Call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+target, unix.O_WRONLY),
		} {
			checked := f.Subcommand(append(append([]string{"check"}, flags...), operation, target)...)
			assert.Equal(t, checked.Status, f.ContainOnly(flags...).Probe(attempt...).Status, "%s %s\n%s", operation,
				target, checked.Stdout)
			verdicts[checked.Status]++
		}
	}
	assert.Len(t, verdicts, 2, "both verdicts must occur")
}

func TestDoctorTriesThisHost(t *testing.T) {
	f := NewFixture(t)
	var diagnosis struct {
		Mode       string
		Trials     []struct{ Passed bool }
		Operations []struct{ Operation string }
	}
	require.NoError(t, json.Unmarshal([]byte(f.Subcommand("doctor", "--json").Succeeds().Stdout), &diagnosis))
	assert.Equal(t, "default", diagnosis.Mode)
	assert.Len(t, diagnosis.Trials, map[bool]int{false: 5, true: 6}[HostHasView()])
	assert.Len(t, diagnosis.Operations, 16)
	assert.Regexp(t, `metadataWrite +authorizer`, f.Subcommand("doctor").Succeeds().Stdout)
	assert.Len(t, f.Snapshot(f.Root+"/tmp"), 1, "it left files behind")
}

func TestCheckAllowsAProfilesDirectoryBeforeItsFirstRun(t *testing.T) {
	f := NewFixture(t)
	f.Subcommand("check", "-p", "codex", "create", "~/.codex/state").Succeeds()
	f.Subcommand("check", "-p", "codex", "create", "~/.other").Exits(1)
}

func TestLearnInsideASessionIsStillEnforced(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain(ExecFull, RO(BinDir)).Nest("learn", RO(f.Decoy)).Probe("read", f.Secret).Answers("ENOENT")
	assert.Contains(t, r.Stderr, "runs in its parent's mode")
	assert.NotContains(t, r.Stderr, "nothing is enforced")
	f.Contain(ExecFull, RO(BinDir), RO(f.Decoy)).Nest("learn", RO(f.Decoy)).Probe("read", f.Secret).Succeeds()
}

func TestLearntProfileKeepsTheGuardsAndDomainsThatWereGiven(t *testing.T) {
	f := NewFixture(t)
	f.Write("a$.pem", SecretText)
	f.Write("public.pem", "public")
	f.Write("kept", "before")
	file := f.Root + "/learnt.toml"
	f.Subcommand("learn", "-o", file, RW(f.Project), "--hide=*$.pem", "--hide=p*.pem", "--unguard=public.pem",
		"--protect=kept", "--domain=example.test", "--", ProbePath, "read", "kept").Succeeds()
	assert.Contains(t, f.Read(file), "domains = ['example.test']")
	learnt := f.ContainOnly(WithProfile(file))
	learnt.Probe("read", "public.pem").Answers("ok public")
	learnt.Probe("read", "a$.pem").Answers("ENOENT")
	learnt.Probe("write", "kept", "after").Answers("EACCES")
	assert.Equal(t, "before", f.Read("kept"))
}
