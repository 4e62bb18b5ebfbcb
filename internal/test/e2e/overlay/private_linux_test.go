package overlay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// copyProbe is the step that puts a program at a path.
func copyProbe(to string) []any { return []any{"spawn", "/bin/cp", ProbePath, to} }

func TestPrivateDirectoryHidesTheHostsAndLasts(t *testing.T) {
	f := NewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, flags := range [][]string{{Private(f.Decoy)}, {Private(f.Decoy), Fast, NoView}} {
		c := f.Contain(flags...)
		r := c.Probe("read", f.Secret).Answers("ENOENT")
		assert.Equal(t, "fs:ro:"+f.Secret, r.Blocked("read", f.Secret).Policy.Suggestion)
		c.Probe("create", f.Secret, "own", "then", "read", f.Secret, "then", "unlink", f.Secret,
			"then", "list", f.Decoy).Prints("ok\nok own\nok\nok []\n")
	}
	f.Contain(Private(f.Decoy)).Probe("create", f.Decoy+"/kept", "text").Answers("ok")
	f.Contain(Private(f.Decoy)).Probe("read", f.Decoy+"/kept").Answers("ok text")
	f.ContainOnly(Private(f.Decoy)).In(f.Mkdir("../other")).Probe("read", f.Decoy+"/kept").Answers("ENOENT")
	f.Contain().Probe("create", f.Decoy+"/kept", "text").Answers("EACCES")
	unchanged()

	info, err := os.Stat(f.Home + "/.local/state/contain")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestPrivateTmpLastsWithTheProject(t *testing.T) {
	f := NewFixture(t)
	decoy, own := f.DecoyInHostTmp(), "/tmp/"+filepath.Base(f.Root)+"-own"
	c := f.Contain(Private("/tmp"))
	f.Parent(Private("/tmp")).Sh("printf text >" + own).Succeeds()
	c.Probe("read", own, "then", "read", decoy).Prints("ok text\nENOENT\n")
	f.ContainOnly(Private("/tmp")).In(f.Mkdir("../other")).Probe("read", own).Answers("ENOENT")
	assert.NoFileExists(t, own)
	f.Outside().Probe("list", f.Root+"/tmp").Answers("ok []")
	f.Contain(Private("/tmp"), RO(decoy)).Probe("read", decoy).Answers("ok " + SecretText)

	// The home and the project lie in /tmp here, and what is around them is not swallowed.
	c.Probe("create", f.Home+"/.bashrc", "text").Answers("EACCES")
	c.Probe("create", "file", "text", "then", "read", f.Path("file")).Answers("ok text")
}

func TestGrantedPathsShowThroughAPrivateDirectory(t *testing.T) {
	f := NewFixture(t)
	shown, other := f.Write(f.Decoy+"/a/b/shown", "shown"), f.Write(f.Decoy+"/a/other", SecretText)
	unchanged := f.ExpectUnchanged(f.Decoy)
	c := f.Contain(Private(f.Decoy), RO(f.Decoy+"/a/b"))
	c.Probe("read", shown).Answers("ok shown")
	c.Probe("write", shown, "changed").Answers("EACCES")
	c.Probe("read", other).Answers("ENOENT")
	c.Probe("create", f.Decoy+"/a/new", "own", "then", "chdir", f.Decoy+"/a", "then", "read", "b/shown",
		"then", "chdir", "b", "then", "read", "../new").
		Prints("ok\nok\nok shown\nok\nok own\n")
	c.Probe("chdir", f.Decoy+"/a/b", "then", "read", "../other").Answers("ENOENT")
	unchanged()
	assert.Contains(t, f.Contain(Private(f.Decoy), RO(f.Decoy)).Probe("read", other).Answers("ok "+SecretText).Stderr,
		"has no effect")
}

func TestPrivateDirectoryWorksAsAnyOther(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"plain": nil, "guarded": {WithProfile("guard"), "--hide=absent"}, "absent from the host": nil,
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			dir := f.Decoy
			if name == "absent from the host" {
				dir = f.Home + "/.tool"
			}
			c := f.Parent(append(flags, Private(dir))...)
			c.Probe("mkdir", dir+"/sub", "then", "chdir", dir+"/sub", "then", "getcwd",
				"then", "readlink", "/proc/self/cwd").
				Prints("ok\nok\nok " + dir + "/sub\nok " + dir + "/sub\n")
			c.Probe("chdir", dir, "then", "chdir", "..", "then", "getcwd").Answers("ok " + filepath.Dir(dir))
			c.Probe("chdir", dir+"/absent").Answers("ENOENT")
			c.Probe("see-creation", dir+"/sub", "file").Answers("ok file")
			c.Probe("rename", dir+"/sub/file", "moved", "then", "link", "moved", dir+"/linked").Answers("ok")
			assert.FileExists(t, f.Path("moved"))
			c.Probe("greet", dir+"/socket", "then", "greeting", dir+"/socket").Answers("ok inside")
			c.Probe(Steps(Call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0),
				[]any{"bind", "@1", dir + "/s", "then", "local-address", "@1"})...).Answers("ok " + dir + "/s")
			c.Probe(Call(unix.SYS_OPENAT, unix.AT_FDCWD, "str:"+dir+"/socket", unix.O_PATH)...).Succeeds()

			c.Probe(copyProbe(dir + "/program")...).Succeeds()
			c.Probe("spawn", dir+"/program", "readlink", "/proc/self/exe", "then", "status", "SigBlk").
				Prints("ok " + dir + "/program\n" + f.Parent().Probe("spawn", ProbePath, "status", "SigBlk").Stdout)
			c.Sh(`printf '#!%s args\n' "$1/program" >"$1/script"; "$1/script" 2>/dev/null; echo $?; `+
				`chmod +x "$1/script"; "$1/script" one`, dir).
				Prints("126\n" + f.Outside().Probe("args", dir+"/script", "one").Stdout)
			c.Sh(`echo '#!/absent' >"$1/script"; "$1/script"`, dir).Exits(127)
		})
	}
}

func TestSharedMemoryCanBeEnteredAndWatched(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Probe("see-creation", "/dev/shm", "file", "then", "chdir", "/dev/shm", "then", "stat", "../null",
		"then", "list", ".").Answers("ok [file]")
}

func TestProgramInAPrivateDirectoryIsJudgedAsAnyOther(t *testing.T) {
	f := NewFixture(t)
	program := f.Decoy + "/program"
	f.Parent(Private(f.Decoy)).Probe(copyProbe(program)...).Succeeds()
	f.Contain(Private(f.Decoy)).Probe("spawn", program, "getpid").Answers("EACCES")
	f.Parent(Private(f.Decoy), "--children=exec:full").Probe("spawn", program, "create", "file", "text").Exits(1)
	assert.NoFileExists(t, f.Path("file"))
	f.Parent(Private(f.Decoy), "--children=exec:full", "--children=fs:rw:.").
		Probe("spawn", program, "create", "file", "text").Succeeds()

	// A symlink there leads no further than one in the project would.
	outside := f.WriteProgram(f.Root+"/outside", "#!/bin/sh\necho "+SecretText)
	c := f.Parent(Private(f.Decoy))
	c.Probe("symlink", outside, f.Decoy+"/link", "then", "spawn", f.Decoy+"/link").Answers("ENOENT")
	c.Probe("symlink", f.Root+"/logs", f.Decoy+"/dir", "then", "chdir", f.Decoy+"/dir").Answers("ENOENT")
	f.Parent(Private(f.Decoy), RO(outside)).Probe("spawn", f.Decoy+"/link").Answers(SecretText)
}

func TestRepeatedCallsSurviveSignalsAndLeakNothing(t *testing.T) {
	f := NewFixture(t)
	program := f.Decoy + "/program"
	c := f.Parent(Private(f.Decoy)).Unaudited().Slow()
	c.Probe(copyProbe(program)...).Succeeds()
	c.Probe("enter-under-signals", f.Decoy, program, 2+RaceRounds(60)).Answers("ok")
	c.Probe("count-leaked-pages", program, 5).Answers("ok 1")
}

func TestRacesInAPrivateDirectoryNeverReachTheHosts(t *testing.T) {
	f := NewFixture(t)
	hosts := f.Write(f.Root+"/host/a", SecretText)
	f.Write(f.Root+"/hosu/a", "granted")
	unchanged := f.ExpectUnchanged(f.Root + "/host")
	UntilRaced(t, "reads that succeed and fail", func() bool {
		rounds := RaceRounds(10_000)
		counts := f.Contain(Private(f.Root+"/host"), RW(f.Root+"/hosu")).Unaudited().Slow().
			Probe("race-path", f.Root+"/hosu/a", hosts, rounds, rounds).Value()
		assert.Contains(t, counts, "leaked=0 ")
		unchanged()
		return !strings.Contains(counts, "read=0/") && !strings.Contains(counts, "/0 write")
	})
}

func TestChildSessionHasItsOwnPrivateDirectoryOrItsParents(t *testing.T) {
	f := NewFixture(t)
	name := "/tmp/" + filepath.Base(f.Root) + "-own"
	inner := func(flags string) Result {
		return f.Parent(Private("/tmp")).Sh(`d=/tmp/$1; mkdir -p "$d" && echo parents >"$d/file" && "$2" -q `+
			flags+` -- "$3" read "$d/file"`, filepath.Base(name), ContainPath, ProbePath)
	}
	inner("").Answers("ENOENT")
	inner("--private /tmp").Answers("ENOENT")
	for _, flags := range []string{"-g fs:ro:/tmp", `-g "fs:ro:$d"`, `--private /tmp -g "fs:ro:$d"`} {
		inner(flags).Answers("ok parents")
	}
	f.Parent().Nest(Private("/tmp")).Probe("create", name, "own", "then", "chdir", "/tmp",
		"then", "read", filepath.Base(name)).Answers("ok own")
	assert.NoFileExists(t, name)

	// Asking for one tells nothing of what the parent hides, and gains nothing.
	for _, dir := range []string{f.Secret, f.Decoy + "/absent"} {
		assert.Contains(t, f.Parent().Nest(Private(dir)).Probe("getpid").Exits(125).Stderr,
			"the directory above it does not exist")
	}
	assert.Contains(t, f.Parent("--fast").Nest(Private("/tmp")).Probe("getpid").Exits(125).Stderr, "--fast")
}

func TestPrivateDirectoryThatCannotBeHadIsRefused(t *testing.T) {
	f := NewFixture(t)
	for dir, cause := range map[string]string{
		f.Secret: "not a directory", "/": "no program", "/proc": "no program",
		f.Decoy + "/a/b": "above it", "": "empty",
	} {
		assert.Contains(t, f.Contain(Private(dir)).Probe("getpid").Exits(125).Stderr, cause)
	}
	assert.Contains(t, f.Contain(Private(f.Decoy), "--kernel-only").Probe("getpid").Exits(125).Stderr, "--kernel-only")

	f.Contain(Private(f.Home + "/.tool")).Probe("getpid").Succeeds()
	stores, err := filepath.Glob(f.Home + "/.local/state/contain/*/private/_tool-*")
	require.NoError(t, err)
	require.NoError(t, os.Remove(stores[0]))
	f.Symlink(f.Decoy, stores[0])
	assert.Contains(t, f.Contain(Private(f.Home+"/.tool")).Probe("read", f.Home+"/.tool/secret").Exits(125).Stderr,
		"symlink")
}

func TestReportSuggestsAPrivateDotDirectory(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(f.Home + "/.present")
	for dir, step := range map[string]string{"/.present": "/.present/state", "/.absent": "/.absent"} {
		r := f.ContainOnly("-P").Probe("mkdir", f.Home+step).Answers("EACCES")
		flags := r.Blocked("create", f.Home+step).Policy.Flags
		assert.Equal(t, []string{"--private", f.Home + dir}, flags)
		f.ContainOnly(append(flags, "-P")...).Probe("mkdir", f.Home+dir+"/state").Answers("ok")
		assert.NoDirExists(t, f.Home+dir+"/state")
	}
	assert.Empty(t, f.ContainOnly("-P").Probe("create", f.Home+"/.bashrc", "text").
		Answers("EACCES").Blocked("create", f.Home+"/.bashrc").Policy.Flags)
}

func TestCheckKnowsPrivateDirectoriesAndLoopback(t *testing.T) {
	f := NewFixture(t)
	for flag, question := range map[string][]string{
		Private(f.Decoy): {"write", f.Decoy + "/new"}, "--loopback": {"listen", "0.0.0.0:3000"},
	} {
		f.Outside().Run(append([]string{ContainPath, "check", flag}, question...)...).Exits(0)
		f.Outside().Run(append([]string{ContainPath, "check"}, question...)...).Exits(1)
	}
}

func TestToolsDebuggerIsToldWhyItCannotStartAPrivateProgram(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("strace")
	c := f.Parent(Private(f.Decoy))
	c.Probe(copyProbe(f.Decoy + "/program")...).Succeeds()
	assert.Contains(t, c.Run("strace", "-o", "/dev/null", f.Decoy+"/program", "getpid").Exits(1).Stderr,
		"under a debugger")
	c.Sh(`cd "$1" && strace -o /dev/null ./program getpid`, f.Decoy).Succeeds()
}
