package e2e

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
)

func hide(pattern string) string    { return "--hide=" + pattern }
func protect(pattern string) string { return "--protect=" + pattern }
func unguard(pattern string) string { return "--unguard=" + pattern }

// guarded returns the first denial of an operation, which must be a guard's.
func (r result) guarded(operation, path string) record {
	r.t.Helper()
	denial := r.blocked(operation, path)
	assert.NotEmpty(r.t, denial.Policy.Guard.Kind, "%+v", denial)
	return denial
}

// refusedUntilUnguarded checks that a probe changes nothing under some flags, and works once every guard is lifted.
func (f *fixture) refusedUntilUnguarded(flags []string, args ...any) result {
	f.t.Helper()
	unchanged := f.guard(f.home)
	r := f.contain(flags...).probe(args...).answers("EACCES")
	unchanged()
	r.guarded("", "")
	f.contain(append(flags, unguard("/"))...).probe(args...).succeeds()
	return r
}

func TestProtectedTreeAdmitsOnlyReads(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		tree := f.populate(f.path("tree"))
		unchanged := f.guard(f.project)
		r := a.on(tree, f.contain(protect("tree")))
		if !a.changes() {
			a.works(r)
			return
		}
		unchanged()
		assert.Equal(t, guardRule{"protect", "tree", "grant"}, r.answers("EACCES").guarded(a.operation, "").Policy.Guard)
		a.works(a.on(tree, f.contain(protect("tree"), unguard("tree"))))
	})
}

func TestHiddenTreeAdmitsNothing(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		tree := f.populate(f.path("tree"))
		unchanged := f.guard(f.project)
		r := a.on(tree, f.contain(hide("tree"))).exits(1)
		unchanged()
		if a.name == "openat2" {
			r.answers("ENOSYS")
			return
		}
		assert.Contains(t, []string{"ENOENT", a.errno()}, r.answer())
		r.guarded(a.operation, "")
		a.works(a.on(tree, f.contain(hide("tree"), unguard("tree"))))
	})
}

func TestHiddenFileIsLikeADanglingSymlink(t *testing.T) {
	f := newFixture(t)
	file := f.write("deep/key", secretText)
	f.symlink("deep/key", "alias")
	defer f.guard(f.project)()
	hidden := f.contain(hide("key"))
	for _, step := range [][]any{{"read", file}, {"stat", file}, {"read", "alias"}, {"open", file, unix.O_PATH}, {"create", file, "text"}} {
		hidden.probe(step...).answers("ENOENT").guarded("", file)
	}
	hidden.probe("lstat", file).answers("ok 100644")
	assert.Contains(t, hidden.probe("list", "deep").value(), "key")
	listing := hidden.run("ls", "-l", "deep").succeeds()
	assert.Empty(t, listing.stderr)
	f.contain(hide("other")).probe("read", file).answers("ok " + secretText)
}

func TestHiddenProgramAndSocketCannotBeUsed(t *testing.T) {
	f := newFixture(t)
	script := f.writeProgram("private/script", "#!/bin/sh\necho "+secretText)
	listener, err := net.Listen("unix", f.path("private/socket"))
	require.NoError(t, err)
	defer listener.Close()
	for _, step := range [][]any{{"exec", script, script}, {"dial-unix", "private/socket"}} {
		f.contain(execFull, hide("private")).probe(step...).answers("ENOENT").guarded("", "")
		f.contain(execFull, protect("private")).probe(step...).succeeds()
	}
}

func TestPatternsReadAsInGitignore(t *testing.T) {
	f := newFixture(t)
	files := []string{"a.pem", "sub/a.pem", "sub/deep/a.pem", "sub/deep/b", "out/a", "sub/out", "{x}", "a*"}
	for _, name := range files {
		f.write(name, "")
	}
	for pattern, want := range map[string]string{
		"*.pem": "a.pem sub/a.pem sub/deep/a.pem", "./*.pem": "a.pem", "sub/*.pem": "sub/a.pem", "sub/**/a.p?m": "sub/a.pem sub/deep/a.pem",
		"deep": "sub/deep/a.pem sub/deep/b", "out/": "out/a", "out": "out/a sub/out", "[b-c]": "sub/deep/b", "{x}": "{x}", `a\*`: "a*",
		"~/Projects/*/a.pem": "a.pem", f.project + "/sub/out": "sub/out", "../app/out": "out/a", "A.PEM": "",
		"app": "", // the project's own name
	} {
		r := f.contain(hide(pattern)).sh(`for name; do true <"$name" || echo "$name"; done; true`, files...)
		assert.Equal(t, want, strings.Join(strings.Fields(r.stdout), " "), pattern)
	}
}

func TestPatternsStartWhereTheyWereTyped(t *testing.T) {
	f := newFixture(t)
	file := f.write("sub/key", secretText)
	f.contain("-C", "sub", hide("sub/key")).probe("read", "key").answers("ENOENT").guarded("read", file)
	f.contain("-C", "sub", hide("./key")).probe("read", "key").succeeds()
}

func TestBadPatternIsRefused(t *testing.T) {
	f := newFixture(t)
	for pattern, cause := range map[string]string{"": "empty", "[a": "not closed", "!a": "unguard", "*/../a": "cannot follow", "~other/a": "your own home"} {
		r := f.contain(protect(pattern)).probe("create", "ran", "").exits(125)
		assert.Contains(t, r.stderr, cause)
	}
	assert.NoFileExists(t, f.path("ran"))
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
		"socket":              {"./tools", steps(call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0), []any{"bind", "@1", "tools/socket"})},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write("tools/run", secretText)
			f.write("prepared/run", "")
			f.write("nest/deep/run", "")
			f.mkdir("empty")
			f.symlink("prepared", "pointer")
			f.symlink("nothing", "dangling")
			f.symlink("../prepared/run", "tools/start")
			f.refusedUntilUnguarded([]string{protect(c.pattern)}, c.step...)
		})
	}
}

func TestOtherNameOfAGuardedFileIsRefused(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.write("key", secretText), f.path("twin")))
	unchanged := f.guard(f.project)
	f.contain(hide("key")).probe("read", "twin").answers("EACCES").blocked("read", f.path("twin"))
	f.contain(protect("key")).probe("read", "twin", "then", "write", "twin", "text").answers("EACCES")
	unchanged()
	f.contain(protect("other")).probe("write", "twin", "text").succeeds()
}

func TestOpenDescriptorGivesNoMoreThanItHad(t *testing.T) {
	f := newFixture(t)
	f.write("file", secretText)
	reopen := func(step ...any) []any {
		return steps([]any{"open", "file", unix.O_RDONLY}, []any{"join", "/proc/self/fd/", "@1"}, step)
	}
	flags := []string{protect("file")}
	f.refusedUntilUnguarded(flags, reopen("write", "@2", "text")...)
	f.refusedUntilUnguarded(flags, reopen(call(unix.SYS_FCHMOD, "@1", 0o600)...)...)
	f.refusedUntilUnguarded(flags, reopen(call(unix.SYS_LINKAT, unix.AT_FDCWD, "str:file", unix.AT_FDCWD, "str:twin", unix.AT_SYMLINK_FOLLOW)...)...)
}

func TestWhatTheSessionMakesUnderAHiddenNameIsItsOwn(t *testing.T) {
	f := newFixture(t)
	f.write("old/key", secretText)
	hidden := f.contain(execFull, hide("key"), hide("vault"))
	hidden.sh(`set -e
		echo a >key; echo b >>key; cat key
		echo c >draft; mv draft key; cat key
		mkdir vault; echo d >vault/file; ls vault; mv vault moved; mv moved vault; cat vault/file
		mkdir -p pack/age; echo e >pack/age/key; mv pack unpacked; cat unpacked/age/key; rm -r unpacked vault
	`).succeeds().prints("a\nb\nc\nfile\nd\ne\n")
	hidden.probe("read", "key").answers("ENOENT") // to the next session it is the user's
	hidden.probe("create", "mine", "", "then", "rename", "mine", "old/key").answers("EACCES")
	assert.Equal(t, secretText, f.read("old/key"))
}

func TestFileThatTheUserPutsInPlaceIsHidden(t *testing.T) {
	f := newFixture(t)
	p := f.contain(hide("key")).start(probePath, "create", "key", "own", "then", "read", "key", "then", "wait", "then", "read", "key").await("ready")
	require.NoError(t, os.Remove(f.path("key")))
	f.write("key", secretText) // it would get the same inode, were that not held
	p.wait().answers("ENOENT")
}

func TestDirectoryThatCannotBeListedIsNotMoved(t *testing.T) {
	f := newFixture(t)
	file := f.write("tools/run", "")
	r := f.contain(execFull, protect("run")).sh(`chmod 300 tools; mv tools aside; chmod 700 tools`).succeeds()
	r.guarded("rename", "")
	assert.FileExists(t, file)
	f.contain(execFull).sh(`chmod 300 tools; mv tools aside; chmod 700 aside`).succeeds()
}

func TestGuardedFileCannotGoToTheTemporaryDirectory(t *testing.T) {
	f := newFixture(t)
	f.write("config/key", secretText)
	defer f.guard(f.project)()
	for _, step := range []string{"rename config/key", "rename config", "link config/key"} {
		script := fmt.Sprintf(`exec "$1" %s "$TMPDIR/taken"`, step)
		f.contain(execFull, ro(probePath), hide("key")).sh(script, probePath).answers("EACCES").guarded(strings.Fields(step)[0], "")
	}
	f.contain(execFull, protect("key")).sh(`cd "$TMPDIR" && echo own >key && cat key && rm key`).succeeds().prints("own\n")
}

func TestInstalledPackagesCanBeRemovedAndInstalledAgain(t *testing.T) {
	f := newFixture(t)
	for _, dir := range []string{"node_modules/pkg", ".venv/lib/site-packages/pkg"} {
		for _, name := range []string{".env", "cert.pem", ".vscode/tasks.json", ".git/hooks/pre-commit", ".git/config", "Makefile"} {
			f.write(dir+"/"+name, "")
		}
	}
	f.outside().sh(`tar cf "$1" node_modules .venv`, f.path("packages.tar")).succeeds()
	r := f.contain(execFull, withProfile("guard"), hide("*.pem"), protect("Makefile")).
		sh(`rm -r node_modules .venv && tar xf packages.tar --no-same-owner && cat node_modules/pkg/.env node_modules/pkg/cert.pem`).succeeds()
	assert.Empty(t, r.stderr)
	f.refusedUntilUnguarded([]string{protect("Makefile")}, "rename", "node_modules/pkg", "pkg")
}

// At a terminal, rm first asks whether it may write each file, and passes over one that is said to be absent.
func TestToolsHiddenPackageFileIsRemovedAtATerminal(t *testing.T) {
	f := newFixture(t)
	f.write("node_modules/pkg/cert.pem", "")
	r := f.contain(execFull, hide("*.pem")).sh(`yes | rm ---presume-input-tty -r node_modules`).succeeds()
	assert.NotContains(t, r.stderr, "contain:")
	assert.NoDirExists(t, f.path("node_modules"))
}

func TestGuardedSessionKeepsItsTerminalAndPipes(t *testing.T) {
	f := newFixture(t)
	f.contain(ptyOn, hide("key")).onScreen("/bin/sh", "-c", "echo shown >/dev/tty").ends().prints("shown\n")
	f.contain(ptyOn, hide("key")).probe("tty-open", "/dev/tty").answers("ENXIO")
	f.contain(ptyOn, hide("key")).probe("tty-pair").answers("ok hihi")
	f.contain(execFull, hide("key")).sh(`mkfifo pipe; (sleep 0.1; : >made; cat pipe) & echo through >pipe; wait; echo out >/dev/stdout; echo >/dev/null`).
		succeeds().prints("through\nout\n")
}

func TestGuardIsNamedWhereverItDecides(t *testing.T) {
	f := newFixture(t)
	file := f.write("a [b]*/key", secretText)
	r := f.contain(hide("k?y")).probe("read", file)
	assert.Equal(t, []guardRule{{"hide", "k?y", "grant"}}, r.records[0].Guards)
	assert.Contains(t, r.stderr, "it is hidden (--hide 'k?y')")
	assert.Contains(t, r.stderr, "Caution: --unguard lets the command read")
	f.contain(append(f.pasted(r, "read"), hide("k?y"))...).probe("read", file).answers("ok " + secretText)

	flags := []string{rw(f.project), hide("k?y")}
	assert.Regexp(t, `guard +--hide 'k\?y'\nto allow it +--unguard .*\ncaution `, f.subcommand(slices.Concat([]string{"check"}, flags, []string{"read", file})...).exits(1).stdout)
	assert.Regexp(t, `guards:\n  hide k\?y +grant\n`, f.subcommand(append(flags, "--dry-run", "true")...).succeeds().stdout)
	f.subcommand(append(flags, "--audit", f.root+"/log", "cat", file)...).exits(1)
	assert.Contains(t, f.subcommand("log", "--list", "--decision=deny", f.root+"/log").succeeds().stdout, "blocked by --hide 'k?y'")
}

func TestIdleFlagsAreWarnedOf(t *testing.T) {
	f := newFixture(t)
	hooks := f.mkdir(".git/hooks")
	assert.Contains(t, f.contain(ro(hooks)).run("true").succeeds().stderr, "use --protect "+hooks)
	assert.Empty(t, f.containOnly(ro(f.project), rw(hooks)).run("true").succeeds().stderr)
	assert.Contains(t, f.contain(unguard("a")).run("true").succeeds().stderr, "--unguard has no effect")
}
