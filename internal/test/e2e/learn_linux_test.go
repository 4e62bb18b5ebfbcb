package e2e

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// subcommand runs one of contain's own, in the project.
func (f *fixture) subcommand(args ...string) result {
	f.t.Helper()
	return f.outside().run(append([]string{containPath}, args...)...)
}

// learn returns the profile of a script, having checked that the script fails
// without it and passes under it with nothing blocked.
func (f *fixture) learn(script string, args ...string) string {
	f.t.Helper()
	file, command := f.root+"/learnt.toml", append([]string{"--", "sh", "-ec", script, "sh", probePath}, args...)
	assert.NotZero(f.t, f.subcommand(command...).status, "the script needs nothing")

	learning := f.subcommand(append([]string{"learn", "-o", file}, command...)...).succeeds()
	assert.Regexp(f.t, `^contain: warning: nothing is enforced`, learning.stderr)
	assert.Contains(f.t, learning.stderr, "Observed — Policy Would Deny")
	assert.NotContains(f.t, learning.stderr, "blocked")

	replay := f.subcommand(append([]string{"-p", file}, command...)...).prints(learning.stdout).succeeds()
	assert.NotContains(f.t, replay.stderr, "blocked", f.read(file))
	return f.read(file)
}

func TestLearnFoldsPathsAndKeepsToWhatWasUsed(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"sdk/lib/a", "sdk/lib/b", "sdk/lib/c", "sdk/unused", ".ssh/config", ".ssh/known_hosts", ".ssh/id.pub", ".a", ".b", ".c", "price$"} {
		f.write(f.home+"/"+name, name+"\n")
	}
	f.write("src/main.c", "source\n")
	f.mkdir("out")
	profile := f.learn(`
		for file in src/main.c ~/sdk/lib/a ~/sdk/lib/b ~/sdk/lib/c ~/.ssh/config ~/.ssh/known_hosts ~/.ssh/id.pub ~/.a ~/.b ~/.c ~/price$; do
			read line <"$file"; echo "$line"
		done
		echo >"out/object.$$"; echo >"$TMPDIR/scratch.$$"
		"$1" read src/main.c >/dev/null`)
	for _, spec := range []string{"fs:ro:~/Projects/app'", "fs:rw:~/Projects/app/out'", "fs:ro:~/sdk/lib'", "fs:ro:~/.ssh/config'", "fs:ro:~/.a'", "exec:allowlist:" + probePath} {
		assert.Contains(t, profile, spec)
	}
	for _, tooWide := range []string{"~'", "~/'", ":/'", f.home + "'", "~/.ssh'", "~/sdk'", "exec:full", "object.", "contain-"} {
		assert.NotContains(t, afterDescription(profile), tooWide)
	}
}

func afterDescription(profile string) string {
	_, rest, _ := strings.Cut(profile, "grants = ")
	return rest
}

func TestLearnGrantsANewStateDirectoryAndNotItsParent(t *testing.T) {
	f := newFixture(t)
	f.mkdir(f.home + "/.cache")
	profile := f.learn(`mkdir -p ~/.tool/state ~/.cache/tool; echo >~/.tool/state/x; echo >~/.cache/tool/y`)
	assert.Regexp(t, `create = \[\s+'fs:rw:~/.cache/tool',\s+'fs:rw:~/.tool'`, profile)
	assert.NotContains(t, profile, "~/.cache'")
}

func TestLearnLeavesOutWhatIsRisky(t *testing.T) {
	f := newFixture(t)
	decoys := f.plantDecoys()
	f.mkdir(f.root + "/looked-at/inside")
	file := f.root + "/learnt.toml"
	command := []string{"--", "sh", "-ec", `ls /etc >/dev/null 2>&1 || :; cat ~/.npmrc ~/.ssh/id_decoy >/dev/null 2>&1 || :
		echo >~/.cache/loose.lock; dir=$(mktemp -d /tmp/jobXXXXXX); echo >"$dir/file"; rm -r "$dir"; test -d "$1"`, "sh", f.root + "/looked-at"}
	f.subcommand(append([]string{"learn", "-o", file}, command...)...).succeeds()
	profile := f.read(file)
	assert.NotContains(t, afterDescription(profile), "fs:")
	assert.Contains(t, profile, "private = ['/tmp', '~/.cache', '"+f.root+"/looked-at']")
	assert.Contains(t, profile, "# Not allowed: use /etc: that would expose all of /etc")
	assert.Contains(t, profile, ".ssh/id_decoy: that would expose a credential; -p ssh")
	f.subcommand(append([]string{"-p", file}, command...)...).succeeds()
	f.containOnly(withProfile(file)).run(append([]string{"cat"}, decoys...)...).exits(1).prints("")
}

func TestToolsLearnNamesTheProfilesThatFit(t *testing.T) {
	f := newFixture(t)
	f.needTools("npm", "git")
	f.plantDecoys()
	f.write(f.home+"/.gitconfig", "[user]\nname = A\n")
	f.write("package.json", `{"scripts": {"test": "git config user.name && cat ~/data"}}`)
	f.write(f.home+"/data", "more\n")
	file := f.root + "/learnt.toml"
	f.outside().env("npm_config_update_notifier=false").run(containPath, "learn", "-e", "npm_config_update_notifier", "-o", file, "--", "npm", "test").succeeds()
	assert.Regexp(t, `include = \['node', 'git'\]\ngrants = \[\s+'fs:ro:~/Projects/app',\s+'fs:ro:~/data'\s+\]`, f.read(file))
	assert.Contains(t, f.containOnly(withProfile(file)).run("npm", "test").succeeds().stdout, "A\nmore\n")
}

func TestLearnSaysWhatItWillNotGrant(t *testing.T) {
	f := newFixture(t)
	r := f.subcommand("learn", "--", "sh", "-c", `echo >~/loose; exit 3`).exits(3)
	assert.Contains(t, r.stderr, "would take a grant of "+f.home)
	assert.Contains(t, r.stderr, "version = 1")
	assert.NotContains(t, r.stderr, "fs:rw:~'")
	assert.Empty(t, r.stdout)
}

func TestLearnFindsHostsTerminalsLinksAndBuiltPrograms(t *testing.T) {
	f := newFixture(t)
	server := f.decoySocket(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := unix.Getsockname(server)
	require.NoError(t, err)
	port := strconv.Itoa(address.(*unix.SockaddrInet4).Port)
	require.NoError(t, os.Link(f.secret, f.path("linked")))
	profile := f.learn(`"$1" read linked; "$1" dial-loopback "$2"; exec 3<>/dev/ptmx; cp "$1" "$TMPDIR/built"; "$TMPDIR/built" read linked`, port)
	for _, part := range []string{"net:connect:127.0.0.1:" + port, "pty:on", "exec:full", "hardlinks = 'read'"} {
		assert.Contains(t, profile, part)
	}
}

func TestLearnRefusesAnUnwritableOutputBeforeRunning(t *testing.T) {
	f := newFixture(t)
	r := f.subcommand("learn", "-o", "missing/profile.toml", "--", "sh", "-c", "echo >ran").exits(125)
	assert.Contains(t, r.stderr, "cannot write the profile")
	assert.NoFileExists(t, f.path("ran"))
}

// One policy serves both, so check must agree with what really happens.
func TestCheckAgreesWithARun(t *testing.T) {
	f := newFixture(t)
	docs := f.mkdir(f.root + "/docs")
	f.write(docs+"/page", "text")
	f.write("own", "text")
	f.write(f.project+"2/sibling", "text")
	f.symlink(f.secret, "out")
	f.symlink(docs, f.decoy+"/in")
	require.NoError(t, os.Link(f.secret, f.path("linked")))
	flags := []string{rw(f.project), ro(docs)}
	verdicts := map[int]int{}
	for _, target := range []string{"own", "out", "linked", "../app2/sibling", docs + "/page", f.decoy + "/in/page", f.secret, f.home, "/dev/null", "/etc/shadow"} {
		for operation, attempt := range map[string][]any{
			"read":         call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+target, unix.O_RDONLY),
			"metadataRead": call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+target, unix.F_OK),
			"write":        call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+target, unix.O_WRONLY),
		} {
			checked := f.subcommand(append(append([]string{"check"}, flags...), operation, target)...)
			assert.Equal(t, checked.status, f.containOnly(flags...).probe(attempt...).status, "%s %s\n%s", operation, target, checked.stdout)
			verdicts[checked.status]++
		}
	}
	assert.Len(t, verdicts, 2, "both verdicts must occur")
}

func TestDoctorTriesThisHost(t *testing.T) {
	f := newFixture(t)
	var diagnosis struct {
		Mode       string
		Trials     []struct{ Passed bool }
		Operations []struct{ Operation string }
	}
	require.NoError(t, json.Unmarshal([]byte(f.subcommand("doctor", "--json").succeeds().stdout), &diagnosis))
	assert.Equal(t, "default", diagnosis.Mode)
	assert.Len(t, diagnosis.Trials, map[bool]int{false: 5, true: 6}[hostHasView()])
	assert.Len(t, diagnosis.Operations, 16)
	assert.Regexp(t, `metadataWrite +authorizer`, f.subcommand("doctor").succeeds().stdout)
	assert.Len(t, f.snapshot(f.root+"/tmp"), 1, "it left files behind")
}

func TestCheckAllowsAProfilesDirectoryBeforeItsFirstRun(t *testing.T) {
	f := newFixture(t)
	f.subcommand("check", "-p", "codex", "create", "~/.codex/state").succeeds()
	f.subcommand("check", "-p", "codex", "create", "~/.other").exits(1)
}

func TestLearnInsideASessionIsStillEnforced(t *testing.T) {
	f := newFixture(t)
	r := f.contain(execFull, ro(binDir)).nest("learn", ro(f.decoy)).probe("read", f.secret).answers("ENOENT")
	assert.Contains(t, r.stderr, "runs in its parent's mode")
	assert.NotContains(t, r.stderr, "nothing is enforced")
	f.contain(execFull, ro(binDir), ro(f.decoy)).nest("learn", ro(f.decoy)).probe("read", f.secret).succeeds()
}
