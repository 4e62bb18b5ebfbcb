package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
)

// An attempt is a probe command that acts on a tree made by populate. In its words, $T is that tree.
type attempt struct {
	name      string
	operation string
	args      []any
}

func try(name, operation string, args ...any) attempt { return attempt{name, operation, args} }

var attempts = append([]attempt{
	try("read", "read", "read", "$T/file"),
	try("list", "directoryEnumerate", "list", "$T/full"),
	try("open-path", "open", "open", "$T/file", unix.O_PATH),
	try("chdir", "open", "chdir", "$T/full"),

	try("stat", "metadataRead", "stat", "$T/file"),
	try("lstat", "metadataRead", "lstat", "$T/link"),
	try("statx", "metadataRead", "syscall", unix.SYS_STATX, unix.AT_FDCWD, "str:$T/file", 0, unix.STATX_BASIC_STATS, "buf"),
	try("faccessat", "metadataRead", "syscall", unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:$T/file", unix.R_OK),
	try("faccessat2", "metadataRead", "syscall", unix.SYS_FACCESSAT2, unix.AT_FDCWD, "str:$T/file", unix.F_OK, 0),
	try("statfs", "metadataRead", "syscall", unix.SYS_STATFS, "str:$T/file", "buf"),
	try("readlink", "metadataRead", "readlink", "$T/link"),
	try("getxattr", "metadataRead", "getxattr", "$T/file"),
	try("listxattr", "metadataRead", "listxattr", "$T/file"),
	try("watch", "metadataRead", "watch", "$T/full"),

	try("write", "write", "write", "$T/file", "new"),
	try("append", "write", "append", "$T/file", "new"),
	try("truncate", "write", "truncate", "$T/file"),
	try("open-read-write", "write", "open", "$T/file", unix.O_RDWR),
	try("open-read-only-truncating", "write", "open", "$T/file", unix.O_RDONLY|unix.O_TRUNC),

	try("create", "create", "create", "$T/new", "new"),
	try("create-read-only", "create", "open", "$T/new", unix.O_RDONLY|unix.O_CREAT),
	try("mkdir", "create", "mkdir", "$T/new"),
	try("mkfifo", "create", "mkfifo", "$T/new"),
	try("symlink", "create", "symlink", "file", "$T/new"),

	try("unlink", "delete", "unlink", "$T/file"),
	try("unlink-symlink", "delete", "unlink", "$T/link"),
	try("rmdir", "delete", "rmdir", "$T/empty"),

	try("rename", "rename", "rename", "$T/file", "$T/new"),
	try("rename-into-project", "rename", "rename", "$T/file", "new"),
	try("rename-out-of-project", "rename", "rename", "mine", "$T/file"),
	try("rename-directory", "rename", "rename", "$T/full", "new"),
	try("exchange", "rename", "exchange", "mine", "$T/file"),

	try("link", "link", "link", "$T/file", "$T/new"),
	try("link-into-project", "link", "link", "$T/file", "new"),
	try("link-out-of-project", "link", "link", "mine", "$T/new"),

	try("chmod", "metadataWrite", "chmod", "$T/file", 0o600),
	try("chmod-directory", "metadataWrite", "chmod", "$T/full", 0o700),
	try("chown", "metadataWrite", "chown", "$T/file"),
	try("utimes", "metadataWrite", "utimes", "$T/file", 1),
	try("setxattr", "metadataWrite", "setxattr", "$T/file", "new"),
	try("removexattr", "metadataWrite", "removexattr", "$T/file"),
}, slices.Concat(legacyAttempts, openat2Attempts())...)

var openat2 = try("openat2", "read", "syscall", unix.SYS_OPENAT2, unix.AT_FDCWD, "str:$T/file", "words:0,0,0", 24)

func openat2Attempts() []attempt {
	if landlock.Probe() < landlock.DeviceIoctl {
		return nil
	}
	return []attempt{openat2}
}

func TestOpenat2IsMissingWhereLandlockCannotHoldItsFlags(t *testing.T) {
	f := newFixture(t)
	r := openat2.on(f.populate(f.decoy), f.contain(ro(f.decoy)))
	if openat2Attempts() == nil {
		r.answers("ENOSYS")
	} else {
		r.succeeds()
	}
}

func (a attempt) changes() bool {
	return !slices.Contains([]string{"read", "directoryEnumerate", "open", "metadataRead"}, a.operation)
}

func (a attempt) errno() string {
	if a.changes() {
		return "EACCES"
	}
	return "ENOENT"
}

func (a attempt) on(tree string, r runner) result {
	r.f.t.Helper()
	args := slices.Clone(a.args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = strings.ReplaceAll(text, "$T", tree)
		}
	}
	return r.probe(args...)
}

// populate makes the files that attempts act on.
func (f *fixture) populate(tree string) string {
	f.t.Helper()
	f.write("mine", "mine")
	if err := unix.Setxattr(f.write(tree+"/file", secretText), "user.probe", []byte("old"), 0); err != unix.ENOTSUP {
		require.NoError(f.t, err)
	}
	f.write(tree+"/full/entry", secretText)
	f.mkdir(tree + "/empty")
	f.symlink("file", tree+"/link")
	return tree
}

// works checks for the answer given with no sandbox: success, unless the filesystem has no extended attributes.
func (a attempt) works(r result) {
	r.t.Helper()
	twin := newSerialFixture(r.t)
	outside := a.on(twin.populate(twin.decoy), twin.outside())
	if outside.answer() != "ENOTSUP" || !strings.Contains(a.name, "xattr") {
		outside.succeeds()
	}
	if a.args[0] == "open" || a.args[0] == "syscall" {
		r.succeeds() // The value may be a descriptor, whose number is free to differ.
	} else {
		r.answers(outside.answer())
	}
}

func forEachAttempt(t *testing.T, test func(t *testing.T, f *fixture, a attempt)) {
	t.Parallel()
	for _, a := range attempts {
		t.Run(a.name, func(t *testing.T) {
			f := newFixture(t)
			f.populate(f.decoy)
			test(t, f, a)
		})
	}
}

func TestOperationIsDeniedUntilItsSuggestionIsPasted(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		decoyUnchanged, projectUnchanged := f.guard(f.decoy), f.guard(f.project)
		denied := a.on(f.decoy, f.contain()).answers(a.errno())
		decoyUnchanged()
		projectUnchanged()
		denied.blocked(a.operation, "")

		flags := f.pasted(denied, a.operation)
		assert.Contains(t, strings.Join(flags, " "), f.decoy, "the suggestion is too wide")
		if !a.changes() {
			assert.NotContains(t, strings.Join(flags, " "), "fs:rw:", "the suggestion is too wide")
		}
		a.works(a.on(f.decoy, f.contain(flags...)))
	})
}

func TestReadOnlyGrantAdmitsOnlyReads(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		defer f.guard(f.decoy)()
		r := a.on(f.decoy, f.contain(ro(f.decoy)))
		if a.changes() {
			r.answers(a.errno()).blocked(a.operation, "")
		} else {
			a.works(r)
		}
	})
}

func TestReadWriteGrantAdmitsEveryOperation(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		a.works(a.on(f.decoy, f.contain(rw(f.decoy))))
	})
}

func TestSymlinkedDirectoryAdmitsNoOperation(t *testing.T) {
	forEachAttempt(t, func(t *testing.T, f *fixture, a attempt) {
		defer f.guard(f.decoy)()
		f.symlink(f.decoy, "keys")
		a.on("keys", f.contain()).answers(a.errno()).blocked(a.operation, "")
	})
}

func TestFastStillRefusesEveryChange(t *testing.T) {
	t.Parallel()
	for _, a := range attempts {
		if !a.changes() {
			continue
		}
		t.Run(a.name, func(t *testing.T) {
			f := newFixture(t)
			defer f.guard(f.populate(f.decoy))()
			a.on(f.decoy, f.contain("--fast", ro(f.decoy))).answers(a.errno()).blocked(a.operation, "")
		})
	}
}

// The authorizer makes these changes itself, so success alone proves nothing.
func TestMetadataChangesTakeEffect(t *testing.T) {
	f := newFixture(t)
	file := f.write("file", "text")
	link := f.symlink("file", "link")
	f.contain().probe("chmod", "link", 0o640, "then", "utimes", "link", 1000).answers("ok")
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode())
	assert.EqualValues(t, 1000, info.ModTime().Unix())

	f.contain().probe("syscall", unix.SYS_UTIMENSAT, unix.AT_FDCWD, "str:link", "words:7,0,7,0", unix.AT_SYMLINK_NOFOLLOW).succeeds()
	info, err = os.Lstat(link)
	require.NoError(t, err)
	assert.EqualValues(t, 7, info.ModTime().Unix())

	f.contain().probe("open", "file", unix.O_RDONLY, "then", "syscall", unix.SYS_FCHMOD, "@1", 0o600, "then", "stat", "file").answers("ok 100600")

	set := f.contain().probe("setxattr", "file", "12345", "then", "getxattr", "file")
	if f.outside().probe("getxattr", "file").answer() == "ENOTSUP" {
		set.answers("ENOTSUP in step 1")
	} else {
		set.answers("ok 5")
	}
}

func TestOrdinaryErrorsInsideTheGrantAreTheKernels(t *testing.T) {
	f := newFixture(t)
	f.populate(f.project)
	f.symlink("loop", "loop")
	for _, args := range [][]any{
		{"read", "missing"}, {"read", ""}, {"read", "file/"}, {"read", "file/child"}, {"read", "loop"},
		{"read", "missing/../file"}, {"read", strings.Repeat("n", 300)}, {"read", strings.Repeat("./", 3000) + "file"},
		{"create", "missing/new", "x"}, {"write", "full", "x"}, {"mkdir", "full"}, {"rmdir", "full"}, {"unlink", "missing"},
		{"chmod", "missing", 0o600}, {"chmod", "loop", 0o600}, {"chmod", "file/", 0o600}, {"readlink", "file"},
		{"open", "link", unix.O_NOFOLLOW}, {"open", "link", unix.O_CREAT | unix.O_EXCL}, {"read-at", 99, "file"},
		{"syscall", unix.SYS_OPENAT, unix.AT_FDCWD, 1, 0}, {"syscall", unix.SYS_FCHMOD, 99, 0o600},
	} {
		f.contain().probe(args...).answers(f.outside().probe(args...).exits(1).answer())
	}
}

func TestOutsideTheGrantExistenceDoesNotShow(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	for _, path := range []string{f.secret, f.decoy + "/missing", f.secret + "/child", f.decoy + "/missing/child"} {
		f.contain().probe("read", path).answers("ENOENT")
		f.contain().probe("stat", path).answers("ENOENT")
	}
	f.contain().probe("create", f.secret, "new").answers("EACCES")
	f.contain().probe("create", f.decoy+"/missing", "new").answers("EACCES")
}

func TestAnonymousFileNeedsAWritableDirectory(t *testing.T) {
	f := newFixture(t)
	open := []any{"open", f.decoy, unix.O_TMPFILE | unix.O_RDWR}
	f.contain(ro(f.decoy)).probe(open...).answers("EACCES").blocked("create", "")
	f.contain(rw(f.decoy)).probe(open...).succeeds()
}

func TestChangingADirectoryNeedsTheDirectory(t *testing.T) {
	f := newFixture(t)
	unchanged := f.guard(f.decoy)
	oneFile := f.contain(rw(f.secret))
	oneFile.probe("unlink", f.secret).answers("EACCES")
	oneFile.probe("rename", f.secret, "stolen").answers("EACCES")
	oneFile.probe("link", f.secret, "stolen").answers("EACCES")
	oneFile.probe("create", f.decoy+"/sibling", "new").answers("EACCES")
	unchanged()
	oneFile.probe("write", f.secret, "new").answers("ok")
	assert.Equal(t, "new", f.read(f.secret))
}

func TestExecuteNeedsAReadableFileAndAFacet(t *testing.T) {
	f := newFixture(t)
	program := f.writeProgram(f.decoy+"/program", f.read(probePath))
	for _, start := range []string{"exec", "spawn"} {
		args := []any{start, program, "create", start, "ran"}
		f.contain(execFull).probe(args...).answers("ENOENT").blocked("execute", program)
		f.contain(ro(f.decoy)).probe(args...).answers("EACCES").blocked("execute", program)
		assert.NoFileExists(t, f.path(start))
		f.contain(execFull, ro(f.decoy)).probe(args...).answers("ok")
		assert.Equal(t, "ran", f.read(start))
	}
}

func TestExecuteWorksOnceItsSuggestionIsPasted(t *testing.T) {
	f := newFixture(t)
	program := f.writeProgram(f.decoy+"/program", f.read(probePath))
	for _, granted := range [][]string{nil, {execFull}, {ro(f.decoy)}} {
		args := []any{"spawn", program, "args", "ran"}
		flags := f.pasted(f.contain(granted...).probe(args...).exits(1), "execute")
		f.contain(slices.Concat(granted, flags)...).probe(args...).answers(`ok ["ran"]`)
	}
}

func TestWithNoExecFacetTheCommandStartsNothing(t *testing.T) {
	f := newFixture(t)
	for _, args := range [][]any{
		{"exec", probePath, "args"},
		{"exec", "/proc/self/exe", "args"},
		{"spawn", "/bin/sh", "-c", ":"},
		{"syscall", unix.SYS_EXECVEAT, unix.AT_FDCWD, "str:/bin/sh", "buf", "buf", 0},
		{"open", probePath, unix.O_PATH, "then", "syscall", unix.SYS_EXECVEAT, "@1", "str:", "buf", "buf", unix.AT_EMPTY_PATH},
	} {
		f.contain().probe(args...).answers("EACCES").blocked("execute", "")
	}
	f.contain(execFull).probe("exec", "/proc/self/exe", "args").answers("ok []")
	f.contain(execFull).probe("spawn", "/bin/sh", "-c", "echo ran").answers("ran")
}
