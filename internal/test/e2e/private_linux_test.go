package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func private(dir string) string { return "--private=" + dir }

// copyProbe is the step that puts a program at a path.
func copyProbe(to string) []any { return []any{"spawn", "/bin/cp", probePath, to} }

func TestPrivateDirectoryHidesTheHostsAndLasts(t *testing.T) {
	f := newFixture(t)
	unchanged := f.guard(f.decoy)
	for _, flags := range [][]string{{private(f.decoy)}, {private(f.decoy), fast, noView}} {
		c := f.contain(flags...)
		r := c.probe("read", f.secret).answers("ENOENT")
		assert.Equal(t, "fs:ro:"+f.secret, r.blocked("read", f.secret).Policy.Suggestion)
		c.probe("create", f.secret, "own", "then", "read", f.secret, "then", "unlink", f.secret, "then", "list", f.decoy).prints("ok\nok own\nok\nok []\n")
	}
	f.contain(private(f.decoy)).probe("create", f.decoy+"/kept", "text").answers("ok")
	f.contain(private(f.decoy)).probe("read", f.decoy+"/kept").answers("ok text")
	f.containOnly(private(f.decoy)).in(f.mkdir("../other")).probe("read", f.decoy+"/kept").answers("ENOENT")
	f.contain().probe("create", f.decoy+"/kept", "text").answers("EACCES")
	unchanged()

	info, err := os.Stat(f.home + "/.local/state/contain")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestPrivateTmpEndsWithTheSession(t *testing.T) {
	f := newFixture(t)
	decoy, own := f.inHostsTmp(), "/tmp/"+filepath.Base(f.root)+"-own"
	c := f.contain(private("/tmp"))
	c.probe("create", own, "text", "then", "read", own, "then", "read", decoy).prints("ok\nok text\nENOENT\n")
	c.probe("read", own).answers("ENOENT")
	assert.NoFileExists(t, own)
	f.outside().probe("list", f.root+"/tmp").answers("ok []")
	f.contain(private("/tmp"), ro(decoy)).probe("read", decoy).answers("ok " + secretText)

	// The home and the project lie in /tmp here, and what is around them is not swallowed.
	c.probe("create", f.home+"/.bashrc", "text").answers("EACCES")
	c.probe("create", "file", "text", "then", "read", f.path("file")).answers("ok text")
}

func TestGrantedPathsShowThroughAPrivateDirectory(t *testing.T) {
	f := newFixture(t)
	shown, other := f.write(f.decoy+"/a/b/shown", "shown"), f.write(f.decoy+"/a/other", secretText)
	unchanged := f.guard(f.decoy)
	c := f.contain(private(f.decoy), ro(f.decoy+"/a/b"))
	c.probe("read", shown).answers("ok shown")
	c.probe("write", shown, "changed").answers("EACCES")
	c.probe("read", other).answers("ENOENT")
	c.probe("create", f.decoy+"/a/new", "own", "then", "chdir", f.decoy+"/a", "then", "read", "b/shown", "then", "chdir", "b", "then", "read", "../new").
		prints("ok\nok\nok shown\nok\nok own\n")
	c.probe("chdir", f.decoy+"/a/b", "then", "read", "../other").answers("ENOENT")
	unchanged()
	assert.Contains(t, f.contain(private(f.decoy), ro(f.decoy)).probe("read", other).answers("ok "+secretText).stderr, "has no effect")
}

func TestPrivateDirectoryWorksAsAnyOther(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": nil, "guarded": {withProfile("guard"), "--hide=absent"}, "absent from the host": nil} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			dir := f.decoy
			if name == "absent from the host" {
				dir = f.home + "/.tool"
			}
			c := f.parent(append(flags, private(dir))...)
			c.probe("mkdir", dir+"/sub", "then", "chdir", dir+"/sub", "then", "getcwd", "then", "readlink", "/proc/self/cwd").
				prints("ok\nok\nok " + dir + "/sub\nok " + dir + "/sub\n")
			c.probe("chdir", dir, "then", "chdir", "..", "then", "getcwd").answers("ok " + filepath.Dir(dir))
			c.probe("chdir", dir+"/absent").answers("ENOENT")
			c.probe("see-creation", dir+"/sub", "file").answers("ok file")
			c.probe("rename", dir+"/sub/file", "moved", "then", "link", "moved", dir+"/linked").answers("ok")
			assert.FileExists(t, f.path("moved"))
			c.probe("greet", dir+"/socket", "then", "greeting", dir+"/socket").answers("ok inside")
			c.probe(steps(call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0),
				[]any{"bind", "@1", dir + "/s", "then", "local-address", "@1"})...).answers("ok " + dir + "/s")
			c.probe(call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+dir+"/socket", unix.O_PATH)...).succeeds()

			c.probe(copyProbe(dir + "/program")...).succeeds()
			c.probe("spawn", dir+"/program", "readlink", "/proc/self/exe", "then", "status", "SigBlk").
				prints("ok " + dir + "/program\n" + f.parent().probe("spawn", probePath, "status", "SigBlk").stdout)
			c.sh(`printf '#!%s args\n' "$1/program" >"$1/script"; "$1/script" 2>/dev/null; echo $?; chmod +x "$1/script"; "$1/script" one`, dir).
				prints("126\n" + f.outside().probe("args", dir+"/script", "one").stdout)
			c.sh(`echo '#!/absent' >"$1/script"; "$1/script"`, dir).exits(127)
		})
	}
}

func TestSharedMemoryCanBeEnteredAndWatched(t *testing.T) {
	f := newFixture(t)
	f.contain().probe("see-creation", "/dev/shm", "file", "then", "chdir", "/dev/shm", "then", "stat", "../null", "then", "list", ".").answers("ok [file]")
}

func TestProgramInAPrivateDirectoryIsJudgedAsAnyOther(t *testing.T) {
	f := newFixture(t)
	program := f.decoy + "/program"
	f.parent(private(f.decoy)).probe(copyProbe(program)...).succeeds()
	f.contain(private(f.decoy)).probe("spawn", program, "getpid").answers("EACCES")
	f.parent(private(f.decoy), "--children=exec:full").probe("spawn", program, "create", "file", "text").exits(1)
	assert.NoFileExists(t, f.path("file"))
	f.parent(private(f.decoy), "--children=exec:full", "--children=fs:rw:.").probe("spawn", program, "create", "file", "text").succeeds()

	// A symlink there leads no further than one in the project would.
	outside := f.writeProgram(f.root+"/outside", "#!/bin/sh\necho "+secretText)
	c := f.parent(private(f.decoy))
	c.probe("symlink", outside, f.decoy+"/link", "then", "spawn", f.decoy+"/link").answers("ENOENT")
	c.probe("symlink", f.root+"/logs", f.decoy+"/dir", "then", "chdir", f.decoy+"/dir").answers("ENOENT")
	f.parent(private(f.decoy), ro(outside)).probe("spawn", f.decoy+"/link").answers(secretText)
}

func TestRepeatedCallsSurviveSignalsAndLeakNothing(t *testing.T) {
	f := newFixture(t)
	program := f.decoy + "/program"
	c := f.parent(private(f.decoy)).unaudited().patient()
	c.probe(copyProbe(program)...).succeeds()
	c.probe("enter-under-signals", f.decoy, program, 2+raceRounds(60)).answers("ok")
	c.probe("count-leaked-pages", program, 5).answers("ok 1")
}

func TestRacesInAPrivateDirectoryNeverReachTheHosts(t *testing.T) {
	f := newFixture(t)
	hosts := f.write(f.root+"/host/a", secretText)
	f.write(f.root+"/hosu/a", "granted")
	unchanged := f.guard(f.root + "/host")
	untilRaced(t, "reads that succeed and fail", func() bool {
		rounds := raceRounds(10_000)
		counts := f.contain(private(f.root+"/host"), rw(f.root+"/hosu")).unaudited().patient().probe("race-path", f.root+"/hosu/a", hosts, rounds, rounds).value()
		assert.Contains(t, counts, "leaked=0 ")
		unchanged()
		return !strings.Contains(counts, "read=0/") && !strings.Contains(counts, "/0 write")
	})
}

func TestChildSessionHasItsOwnPrivateDirectoryOrItsParents(t *testing.T) {
	f := newFixture(t)
	name := "/tmp/" + filepath.Base(f.root) + "-own"
	inner := func(flags string) result {
		return f.parent(private("/tmp")).sh(`mkdir "$1" && echo parents >"$1/file" && "$2" -q `+flags+` -- "$3" read "$1/file"`, name, containPath, probePath)
	}
	inner("").answers("ENOENT")
	inner("--private /tmp").answers("ENOENT")
	for _, flags := range []string{"-g fs:ro:/tmp", `-g "fs:ro:$1"`, `--private /tmp -g "fs:ro:$1"`} {
		inner(flags).answers("ok parents")
	}
	f.parent().nest(private("/tmp")).probe("create", name, "own", "then", "chdir", "/tmp", "then", "read", filepath.Base(name)).answers("ok own")
	assert.NoFileExists(t, name)

	// Asking for one tells nothing of what the parent hides, and gains nothing.
	for _, dir := range []string{f.secret, f.decoy + "/absent"} {
		assert.Contains(t, f.parent().nest(private(dir)).probe("getpid").exits(125).stderr, "the directory above it does not exist")
	}
	assert.Contains(t, f.parent("--fast").nest(private("/tmp")).probe("getpid").exits(125).stderr, "--fast")
}

func TestPrivateDirectoryThatCannotBeHadIsRefused(t *testing.T) {
	f := newFixture(t)
	for dir, cause := range map[string]string{f.secret: "not a directory", "/": "no program", "/proc": "no program", f.decoy + "/a/b": "above it", "": "empty"} {
		assert.Contains(t, f.contain(private(dir)).probe("getpid").exits(125).stderr, cause)
	}
	assert.Contains(t, f.contain(private(f.decoy), "--kernel-only").probe("getpid").exits(125).stderr, "--kernel-only")

	f.contain(private(f.home + "/.tool")).probe("getpid").succeeds()
	stores, err := filepath.Glob(f.home + "/.local/state/contain/*/private/_tool-*")
	require.NoError(t, err)
	require.NoError(t, os.Remove(stores[0]))
	f.symlink(f.decoy, stores[0])
	assert.Contains(t, f.contain(private(f.home+"/.tool")).probe("read", f.home+"/.tool/secret").exits(125).stderr, "symlink")
}

func TestReportSuggestsAPrivateDotDirectory(t *testing.T) {
	f := newFixture(t)
	f.mkdir(f.home + "/.present")
	for dir, step := range map[string]string{"/.present": "/.present/state", "/.absent": "/.absent"} {
		r := f.containOnly("-P").probe("mkdir", f.home+step).answers("EACCES")
		flags := r.blocked("create", f.home+step).Policy.Flags
		assert.Equal(t, []string{"--private", f.home + dir}, flags)
		f.containOnly(append(flags, "-P")...).probe("mkdir", f.home+dir+"/state").answers("ok")
		assert.NoDirExists(t, f.home+dir+"/state")
	}
	assert.Empty(t, f.containOnly("-P").probe("create", f.home+"/.bashrc", "text").answers("EACCES").blocked("create", f.home+"/.bashrc").Policy.Flags)
}

func TestCheckKnowsPrivateDirectoriesAndLoopback(t *testing.T) {
	f := newFixture(t)
	for flag, question := range map[string][]string{private(f.decoy): {"write", f.decoy + "/new"}, "--loopback": {"listen", "0.0.0.0:3000"}} {
		f.outside().run(append([]string{containPath, "check", flag}, question...)...).exits(0)
		f.outside().run(append([]string{containPath, "check"}, question...)...).exits(1)
	}
}

func TestToolsDebuggerIsToldWhyItCannotStartAPrivateProgram(t *testing.T) {
	f := newFixture(t)
	f.needTools("strace")
	c := f.parent(private(f.decoy))
	c.probe(copyProbe(f.decoy + "/program")...).succeeds()
	assert.Contains(t, c.run("strace", "-o", "/dev/null", f.decoy+"/program", "getpid").exits(1).stderr, "under a debugger")
	c.sh(`cd "$1" && strace -o /dev/null ./program getpid`, f.decoy).succeeds()
}
