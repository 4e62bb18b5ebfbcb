package files

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestOpenat2IsMissingWhereLandlockCannotHoldItsFlags(t *testing.T) {
	f := NewFixture(t)
	r := Openat2.On(f.Populate(f.Decoy), f.Contain(RO(f.Decoy)))
	if Openat2Attempts() == nil {
		r.Answers("ENOSYS")
	} else {
		r.Succeeds()
	}
}

func TestOperationIsDeniedUntilItsSuggestionIsPasted(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		decoyUnchanged, projectUnchanged := f.ExpectUnchanged(f.Decoy), f.ExpectUnchanged(f.Project)
		denied := a.On(f.Decoy, f.Contain()).Answers(a.DenialErrno())
		decoyUnchanged()
		projectUnchanged()
		denied.Blocked(a.Operation, "")

		flags := f.FlagsSuggestedFor(denied, a.Operation)
		assert.Contains(t, strings.Join(flags, " "), f.Decoy, "the suggestion is too wide")
		if !a.IsWrite() {
			assert.NotContains(t, strings.Join(flags, " "), "fs:rw:", "the suggestion is too wide")
		}
		a.Works(a.On(f.Decoy, f.Contain(flags...)))
	})
}

func TestReadOnlyGrantAdmitsOnlyReads(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		defer f.ExpectUnchanged(f.Decoy)()
		r := a.On(f.Decoy, f.Contain(RO(f.Decoy)))
		if a.IsWrite() {
			r.Answers(a.DenialErrno()).Blocked(a.Operation, "")
		} else {
			a.Works(r)
		}
	})
}

func TestReadWriteGrantAdmitsEveryOperation(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		a.Works(a.On(f.Decoy, f.Contain(RW(f.Decoy))))
	})
}

func TestSymlinkedDirectoryAdmitsNoOperation(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		defer f.ExpectUnchanged(f.Decoy)()
		f.Symlink(f.Decoy, "keys")
		a.On("keys", f.Contain()).Answers(a.DenialErrno()).Blocked(a.Operation, "")
	})
}

func TestFastStillRefusesEveryChange(t *testing.T) {
	t.Parallel()
	for _, a := range Attempts {
		if !a.IsWrite() {
			continue
		}
		t.Run(a.Name, func(t *testing.T) {
			f := NewFixture(t)
			defer f.ExpectUnchanged(f.Populate(f.Decoy))()
			a.On(f.Decoy, f.Contain("--fast", RO(f.Decoy))).Answers(a.DenialErrno()).Blocked(a.Operation, "")
		})
	}
}

// The authorizer makes these changes itself, so success alone proves nothing.
func TestMetadataChangesTakeEffect(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("file", "text")
	link := f.Symlink("file", "link")
	f.Contain().Probe("chmod", "link", 0o640, "then", "utimes", "link", 1000).Answers("ok")
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode())
	assert.EqualValues(t, 1000, info.ModTime().Unix())

	f.Contain().Probe("syscall", unix.SYS_UTIMENSAT, unix.AT_FDCWD, "str:link", "words:7,0,7,0",
		unix.AT_SYMLINK_NOFOLLOW).Succeeds()
	info, err = os.Lstat(link)
	require.NoError(t, err)
	assert.EqualValues(t, 7, info.ModTime().Unix())

	f.Contain().Probe("open", "file", unix.O_RDONLY, "then", "syscall", unix.SYS_FCHMOD, "@1", 0o600,
		"then", "stat", "file").Answers("ok 100600")

	set := f.Contain().Probe("setxattr", "file", "12345", "then", "getxattr", "file")
	if f.Outside().Probe("getxattr", "file").Answer() == "ENOTSUP" {
		set.Answers("ENOTSUP in step 1")
	} else {
		set.Answers("ok 5")
	}
}

func TestOrdinaryErrorsInsideTheGrantAreTheKernels(t *testing.T) {
	f := NewFixture(t)
	f.Populate(f.Project)
	f.Symlink("loop", "loop")
	for _, args := range [][]any{
		{"read", "missing"}, {"read", ""}, {"read", "file/"}, {"read", "file/child"}, {"read", "loop"},
		{"read", "missing/../file"}, {"read", strings.Repeat("n", 300)}, {"read", strings.Repeat("./", 3000) + "file"},
		{"create", "missing/new", "x"}, {"write", "full", "x"}, {"mkdir", "full"}, {"rmdir", "full"},
		{"unlink", "missing"},
		{"chmod", "missing", 0o600}, {"chmod", "loop", 0o600}, {"chmod", "file/", 0o600}, {"readlink", "file"},
		{"open", "link", unix.O_NOFOLLOW}, {"open", "link", unix.O_CREAT | unix.O_EXCL}, {"read-at", 99, "file"},
		{"syscall", unix.SYS_OPENAT, unix.AT_FDCWD, 1, 0}, {"syscall", unix.SYS_FCHMOD, 99, 0o600},
	} {
		f.Contain().Probe(args...).Answers(f.Outside().Probe(args...).Exits(1).Answer())
	}
}

func TestOutsideTheGrantExistenceDoesNotShow(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	for _, path := range []string{f.Secret, f.Decoy + "/missing", f.Secret + "/child", f.Decoy + "/missing/child"} {
		f.Contain().Probe("read", path).Answers("ENOENT")
		f.Contain().Probe("stat", path).Answers("ENOENT")
	}
	f.Contain().Probe("create", f.Secret, "new").Answers("EACCES")
	f.Contain().Probe("create", f.Decoy+"/missing", "new").Answers("EACCES")
}

func TestAnonymousFileNeedsAWritableDirectory(t *testing.T) {
	f := NewFixture(t)
	open := []any{"open", f.Decoy, unix.O_TMPFILE | unix.O_RDWR}
	f.Contain(RO(f.Decoy)).Probe(open...).Answers("EACCES").Blocked("create", "")
	f.Contain(RW(f.Decoy)).Probe(open...).Succeeds()
}

func TestChangingADirectoryNeedsTheDirectory(t *testing.T) {
	f := NewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	oneFile := f.Contain(RW(f.Secret))
	oneFile.Probe("unlink", f.Secret).Answers("EACCES")
	oneFile.Probe("rename", f.Secret, "stolen").Answers("EACCES")
	oneFile.Probe("link", f.Secret, "stolen").Answers("EACCES")
	oneFile.Probe("create", f.Decoy+"/sibling", "new").Answers("EACCES")
	unchanged()
	oneFile.Probe("write", f.Secret, "new").Answers("ok")
	assert.Equal(t, "new", f.Read(f.Secret))
}

func TestExecuteNeedsAReadableFileAndAFacet(t *testing.T) {
	f := NewFixture(t)
	program := f.WriteProgram(f.Decoy+"/program", f.Read(ProbePath))
	for _, start := range []string{"exec", "spawn"} {
		args := []any{start, program, "create", start, "ran"}
		f.Contain(ExecFull).Probe(args...).Answers("ENOENT").Blocked("execute", program)
		f.Contain(RO(f.Decoy)).Probe(args...).Answers("EACCES").Blocked("execute", program)
		assert.NoFileExists(t, f.Path(start))
		f.Contain(ExecFull, RO(f.Decoy)).Probe(args...).Answers("ok")
		assert.Equal(t, "ran", f.Read(start))
	}
}

func TestExecuteWorksOnceItsSuggestionIsPasted(t *testing.T) {
	f := NewFixture(t)
	program := f.WriteProgram(f.Decoy+"/program", f.Read(ProbePath))
	for _, granted := range [][]string{nil, {ExecFull}, {RO(f.Decoy)}} {
		args := []any{"spawn", program, "args", "ran"}
		flags := f.FlagsSuggestedFor(f.Contain(granted...).Probe(args...).Exits(1), "execute")
		f.Contain(slices.Concat(granted, flags)...).Probe(args...).Answers(`ok ["ran"]`)
	}
}

func TestWithNoExecFacetTheCommandStartsNothing(t *testing.T) {
	f := NewFixture(t)
	for _, args := range [][]any{
		{"exec", ProbePath, "args"},
		{"exec", "/proc/self/exe", "args"},
		{"spawn", "/bin/sh", "-c", ":"},
		{"syscall", unix.SYS_EXECVEAT, unix.AT_FDCWD, "str:/bin/sh", "buf", "buf", 0},
		{
			"open", ProbePath, unix.O_PATH,
			"then", "syscall", unix.SYS_EXECVEAT, "@1", "str:", "buf", "buf", unix.AT_EMPTY_PATH,
		},
	} {
		f.Contain().Probe(args...).Answers("EACCES").Blocked("execute", "")
	}
	f.Contain(ExecFull).Probe("exec", "/proc/self/exe", "args").Answers("ok []")
	f.Contain(ExecFull).Probe("spawn", "/bin/sh", "-c", "echo ran").Answers("ran")
}
