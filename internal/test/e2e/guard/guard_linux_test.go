package guard

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func unguard(pattern string) string { return "--unguard=" + pattern }

// refusedUntilUnguarded checks that a probe changes nothing under some flags, and works once every guard is lifted.
func refusedUntilUnguarded(f *Fixture, flags []string, args ...any) Result {
	f.T.Helper()
	unchanged := f.ExpectUnchanged(f.Home)
	r := f.Contain(flags...).Probe(args...).Answers("EACCES")
	unchanged()
	r.Guarded("", "")
	f.Contain(append(flags, unguard("/"))...).Probe(args...).Succeeds()
	return r
}

func TestProtectedTreeAdmitsOnlyReads(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		tree := f.Populate(f.Path("tree"))
		unchanged := f.ExpectUnchanged(f.Project)
		r := a.On(tree, f.Contain(Protect("tree")))
		if !a.IsWrite() {
			a.Works(r)
			return
		}
		unchanged()
		assert.Equal(t, GuardRule{Kind: "protect", Pattern: "tree", Origin: "grant"},
			r.Answers("EACCES").Guarded(a.Operation, "").Policy.Guard)
		a.Works(a.On(tree, f.Contain(Protect("tree"), unguard("tree"))))
	})
}

func TestHiddenTreeAdmitsNothing(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		tree := f.Populate(f.Path("tree"))
		unchanged := f.ExpectUnchanged(f.Project)
		r := a.On(tree, f.Contain(Hide("tree"))).Exits(1)
		unchanged()
		if a.Name == "openat2" {
			r.Answers("ENOSYS")
			return
		}
		assert.Contains(t, []string{"ENOENT", a.DenialErrno()}, r.Answer())
		r.Guarded(a.Operation, "")
		a.Works(a.On(tree, f.Contain(Hide("tree"), unguard("tree"))))
	})
}

func TestHiddenFileIsLikeADanglingSymlink(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("deep/key", SecretText)
	f.Symlink("deep/key", "alias")
	defer f.ExpectUnchanged(f.Project)()
	hidden := f.Contain(Hide("key"))
	for _, step := range [][]any{
		{"read", file}, {"stat", file}, {"read", "alias"}, {"open", file, unix.O_PATH}, {"create", file, "text"},
	} {
		hidden.Probe(step...).Answers("ENOENT").Guarded("", file)
	}
	hidden.Probe("lstat", file).Answers("ok 100644")
	assert.Contains(t, hidden.Probe("list", "deep").Value(), "key")
	listing := hidden.Run("ls", "-l", "deep").Succeeds()
	assert.Empty(t, listing.Stderr)
	f.Contain(Hide("other")).Probe("read", file).Answers("ok " + SecretText)
}

func TestHiddenProgramAndSocketCannotBeUsed(t *testing.T) {
	f := NewFixture(t)
	script := f.WriteProgram("private/script", "#!/bin/sh\necho "+SecretText)
	listener, err := net.Listen("unix", f.Path("private/socket"))
	require.NoError(t, err)
	defer listener.Close()
	for _, step := range [][]any{{"exec", script, script}, {"dial-unix", "private/socket"}} {
		f.Contain(ExecFull, Hide("private")).Probe(step...).Answers("ENOENT").Guarded("", "")
		f.Contain(ExecFull, Protect("private")).Probe(step...).Succeeds()
	}
}

func TestPatternsReadAsInGitignore(t *testing.T) {
	f := NewFixture(t)
	files := []string{"a.pem", "sub/a.pem", "sub/deep/a.pem", "sub/deep/b", "out/a", "sub/out", "{x}", "a*"}
	for _, name := range files {
		f.Write(name, "")
	}
	for pattern, want := range map[string]string{
		"*.pem": "a.pem sub/a.pem sub/deep/a.pem", "./*.pem": "a.pem", "sub/*.pem": "sub/a.pem",
		"sub/**/a.p?m": "sub/a.pem sub/deep/a.pem",
		"deep":         "sub/deep/a.pem sub/deep/b", "out/": "out/a", "out": "out/a sub/out", "[b-c]": "sub/deep/b",
		"{x}": "{x}", `a\*`: "a*",
		"~/Projects/*/a.pem": "a.pem", f.Project + "/sub/out": "sub/out", "../app/out": "out/a", "A.PEM": "",
		"app": "", // the project's own name
	} {
		r := f.Contain(Hide(pattern)).Sh(`for name; do true <"$name" || echo "$name"; done; true`, files...)
		assert.Equal(t, want, strings.Join(strings.Fields(r.Stdout), " "), pattern)
	}
}

func TestPatternsStartWhereTheyWereTyped(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("sub/key", SecretText)
	f.Contain("-C", "sub", Hide("sub/key")).Probe("read", "key").Answers("ENOENT").Guarded("read", file)
	f.Contain("-C", "sub", Hide("./key")).Probe("read", "key").Succeeds()
}

func TestBadPatternIsRefused(t *testing.T) {
	f := NewFixture(t)
	for pattern, cause := range map[string]string{
		"": "empty", "[a": "not closed", "!a": "unguard", "*/../a": "cannot follow", "~other/a": "your own home",
	} {
		r := f.Contain(Protect(pattern)).Probe("create", "ran", "").Exits(125)
		assert.Contains(t, r.Stderr, cause)
	}
	assert.NoFileExists(t, f.Path("ran"))
}

func TestProtectedPathCannotBeReplacedByMovingADirectory(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pattern string
		step    []any
	}{
		"absent":              {"./tools/absent", []any{"create", "tools/absent", ""}},
		"parent out":          {"./tools/run", []any{"rename", "tools", "aside"}},
		"parent out, by name": {"run", []any{"rename", "tools", "aside"}},
		"prepared in":         {"./new/run", []any{"rename", "prepared", "new"}},
		"prepared, deep":      {"./new/*/run", []any{"rename", "nest", "new"}},
		"exchanged":           {"./empty/run", []any{"exchange", "empty", "prepared"}},
		"symlink made":        {"./new/run", []any{"symlink", "prepared", "new"}},
		"symlink moved in":    {"./new/run", []any{"rename", "pointer", "new"}},
		"symlink removed":     {"./pointer/run", []any{"unlink", "pointer"}},
		"through a symlink":   {"./pointer/run", []any{"write", "prepared/run", "text"}},
		"symlink's target":    {"./pointer", []any{"write", "prepared/run", "text"}},
		"target, by name":     {"start", []any{"write", "prepared/run", "text"}},
		"dangling target":     {"./dangling", []any{"create", "nothing", "text"}},
		"link in a directory": {"./tools", []any{"write", "prepared/run", "text"}},
		"socket": {
			"./tools", Steps(Call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0),
				[]any{"bind", "@1", "tools/socket"}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write("tools/run", SecretText)
			f.Write("prepared/run", "")
			f.Write("nest/deep/run", "")
			f.Mkdir("empty")
			f.Symlink("prepared", "pointer")
			f.Symlink("nothing", "dangling")
			f.Symlink("../prepared/run", "tools/start")
			refusedUntilUnguarded(f, []string{Protect(c.pattern)}, c.step...)
		})
	}
}

func TestOtherNameOfAGuardedFileIsRefused(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Write("key", SecretText), f.Path("twin")))
	unchanged := f.ExpectUnchanged(f.Project)
	f.Contain(Hide("key")).Probe("read", "twin").Answers("EACCES").Blocked("read", f.Path("twin"))
	f.Contain(Protect("key")).Probe("read", "twin", "then", "write", "twin", "text").Answers("EACCES")
	unchanged()
	f.Contain(Protect("other")).Probe("write", "twin", "text").Succeeds()
}

func TestOpenDescriptorGivesNoMoreThanItHad(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", SecretText)
	reopen := func(step ...any) []any {
		return Steps([]any{"open", "file", unix.O_RDONLY}, []any{"join", "/proc/self/fd/", "@1"}, step)
	}
	flags := []string{Protect("file")}
	refusedUntilUnguarded(f, flags, reopen("write", "@2", "text")...)
	refusedUntilUnguarded(f, flags, reopen(Call(unix.SYS_FCHMOD, "@1", 0o600)...)...)
	refusedUntilUnguarded(f, flags, reopen(Call(unix.SYS_LINKAT, unix.AT_FDCWD, "str:file", unix.AT_FDCWD, "str:twin",
		unix.AT_SYMLINK_FOLLOW)...)...)
}

func TestWhatTheSessionMakesUnderAHiddenNameIsItsOwn(t *testing.T) {
	f := NewFixture(t)
	f.Write("old/key", SecretText)
	hidden := f.Contain(ExecFull, Hide("key"), Hide("vault"))
	hidden.Sh(`set -e
		echo a >key; echo b >>key; cat key
		echo c >draft; mv draft key; cat key
		mkdir vault; echo d >vault/file; ls vault; mv vault moved; mv moved vault; cat vault/file
		mkdir -p pack/age; echo e >pack/age/key; mv pack unpacked; cat unpacked/age/key; rm -r unpacked vault
	`).Succeeds().Prints("a\nb\nc\nfile\nd\ne\n")
	hidden.Probe("read", "key").Answers("ENOENT") // to the next session it is the user's
	hidden.Probe("create", "mine", "", "then", "rename", "mine", "old/key").Answers("EACCES")
	assert.Equal(t, SecretText, f.Read("old/key"))
}

func TestFileThatTheUserPutsInPlaceIsHidden(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain(Hide("key")).Start(ProbePath, "create", "key", "own", "then", "read", "key", "then", "wait",
		"then", "read", "key").Await("ready")
	require.NoError(t, os.Remove(f.Path("key")))
	f.Write("key", SecretText) // it would get the same inode, were that not held
	p.Wait().Answers("ENOENT")
}

func TestDirectoryThatCannotBeListedIsNotMoved(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("tools/run", "")
	r := f.Contain(ExecFull, Protect("run")).Sh(`chmod 300 tools; mv tools aside; chmod 700 tools`).Succeeds()
	r.Guarded("rename", "")
	assert.FileExists(t, file)
	f.Contain(ExecFull).Sh(`chmod 300 tools; mv tools aside; chmod 700 aside`).Succeeds()
}

func TestGuardedFileCannotGoToTheTemporaryDirectory(t *testing.T) {
	f := NewFixture(t)
	f.Write("config/key", SecretText)
	defer f.ExpectUnchanged(f.Project)()
	for _, step := range []string{"rename config/key", "rename config", "link config/key"} {
		script := fmt.Sprintf(`exec "$1" %s "$TMPDIR/taken"`, step)
		f.Contain(ExecFull, RO(ProbePath), Hide("key")).Sh(script, ProbePath).
			Answers("EACCES").Guarded(strings.Fields(step)[0], "")
	}
	f.Contain(ExecFull, Protect("key")).Sh(`cd "$TMPDIR" && echo own >key && cat key && rm key`).
		Succeeds().Prints("own\n")
}

func TestInstalledPackagesCanBeRemovedAndInstalledAgain(t *testing.T) {
	f := NewFixture(t)
	for _, dir := range []string{"node_modules/pkg", ".venv/lib/site-packages/pkg"} {
		for _, name := range []string{
			".env", "cert.pem", ".vscode/tasks.json", ".git/hooks/pre-commit", ".git/config", "Makefile",
		} {
			f.Write(dir+"/"+name, "")
		}
	}
	f.Outside().Sh(`tar cf "$1" node_modules .venv`, f.Path("packages.tar")).Succeeds()
	state := "XDG_STATE_HOME=" + f.Root + "/state" // the last check wants the home to stay as it is
	r := f.Contain(ExecFull, WithProfile("guard"), Hide("*.pem"), Protect("Makefile")).Env(state).
		Sh(`rm -r node_modules .venv && tar xf packages.tar --no-same-owner && ` +
			`cat node_modules/pkg/.env node_modules/pkg/cert.pem`).Succeeds()
	assert.NotContains(t, r.Stderr, "blocked")
	assert.FileExists(t, f.Path("node_modules/pkg/.vscode/tasks.json"))
	assert.NoFileExists(t, f.Path("node_modules/pkg/.git/hooks/pre-commit"))
	f.Contain(GuardProfile).Env(state).Probe("stat", "node_modules/pkg/.git/hooks/pre-commit").Succeeds()
	refusedUntilUnguarded(f, []string{Protect("Makefile")}, "rename", "node_modules/pkg", "pkg")
}

// At a terminal, rm first asks whether it may write each file, and passes over one that is said to be absent.
func TestToolsHiddenPackageFileIsRemovedAtATerminal(t *testing.T) {
	f := NewFixture(t)
	f.Write("node_modules/pkg/cert.pem", "")
	r := f.Contain(ExecFull, Hide("*.pem")).Sh(`yes | rm ---presume-input-tty -r node_modules`).Succeeds()
	assert.NotContains(t, r.Stderr, "contain:")
	assert.NoDirExists(t, f.Path("node_modules"))
}

func TestGuardedSessionKeepsItsTerminalAndPipes(t *testing.T) {
	f := NewFixture(t)
	f.Contain(PTYOn, Hide("key")).OnScreen("/bin/sh", "-c", "echo shown >/dev/tty").Ends().Prints("shown\n")
	f.Contain(PTYOn, Hide("key")).Probe("tty-open", "/dev/tty").Answers("ENXIO")
	f.Contain(PTYOn, Hide("key")).Probe("tty-pair").Answers("ok hihi")
	f.Contain(ExecFull, Hide("key")).Sh(`mkfifo pipe; (sleep 0.1; : >made; cat pipe) & echo through >pipe; wait; ` +
		`echo out >/dev/stdout; echo >/dev/null`).
		Succeeds().Prints("through\nout\n")
}

func TestGuardIsNamedWhereverItDecides(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("a [b]*/key", SecretText)
	r := f.Contain(Hide("k?y")).Probe("read", file)
	assert.Equal(t, []GuardRule{{Kind: "hide", Pattern: "k?y", Origin: "grant"}}, r.Records[0].Guards)
	assert.Contains(t, r.Stderr, "it is hidden (--hide 'k?y')")
	assert.Contains(t, r.Stderr, "Caution: --unguard lets the command read")
	f.Contain(append(f.FlagsSuggestedFor(r, "read"), Hide("k?y"))...).Probe("read", file).Answers("ok " + SecretText)

	flags := []string{RW(f.Project), Hide("k?y")}
	assert.Regexp(t, `guard +--hide 'k\?y'\nto allow it +--unguard .*\ncaution `,
		f.Subcommand(slices.Concat([]string{"check"}, flags, []string{"read", file})...).Exits(1).Stdout)
	assert.Regexp(t, `guards:\n  hide k\?y +grant\n`, f.Subcommand(append(flags, "--dry-run", "true")...).
		Succeeds().Stdout)
	f.Subcommand(append(flags, "--audit", f.Root+"/log", "cat", file)...).Exits(1)
	assert.Contains(t, f.Subcommand("log", "--list", "--decision=deny", f.Root+"/log").Succeeds().Stdout,
		"blocked by --hide 'k?y'")
}

func TestIdleFlagsAreWarnedOf(t *testing.T) {
	f := NewFixture(t)
	hooks := f.Mkdir(".git/hooks")
	assert.Contains(t, f.Contain(RO(hooks)).Run("true").Succeeds().Stderr, "use --protect "+hooks)
	assert.Empty(t, f.ContainOnly(RO(f.Project), RW(hooks)).Run("true").Succeeds().Stderr)
	assert.Contains(t, f.Contain(unguard("a")).Run("true").Succeeds().Stderr, "--unguard has no effect")
}
