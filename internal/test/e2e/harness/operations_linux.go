package harness

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/test/landlocktest"
)

// An Attempt is a probe command that acts on a tree made by Populate. In its arguments, $T is that tree.
type Attempt struct {
	Name      string
	Operation string
	args      []any
}

func try(name, operation string, args ...any) Attempt { return Attempt{name, operation, args} }

var Attempts = append([]Attempt{
	try("read", "read", "read", "$T/file"),
	try("list", "directoryEnumerate", "list", "$T/full"),
	try("open-path", "open", "open", "$T/file", unix.O_PATH),
	try("chdir", "open", "chdir", "$T/full"),

	try("stat", "metadataRead", "stat", "$T/file"),
	try("lstat", "metadataRead", "lstat", "$T/link"),
	try("statx", "metadataRead", "syscall", unix.SYS_STATX, unix.AT_FDCWD, "str:$T/file", 0,
		unix.STATX_BASIC_STATS, "buf"),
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
}, slices.Concat(legacyAttempts, Openat2Attempts())...)

var Openat2 = try("openat2", "read", "syscall", unix.SYS_OPENAT2, unix.AT_FDCWD, "str:$T/file", "words:0,0,0", 24)

func Openat2Attempts() []Attempt {
	if landlocktest.ABI() < landlock.DeviceIoctl {
		return nil
	}
	return []Attempt{Openat2}
}

// IsWrite reports whether the attempt would change the tree.
func (a Attempt) IsWrite() bool {
	return !slices.Contains([]string{"read", "directoryEnumerate", "open", "metadataRead"}, a.Operation)
}

// DenialErrno is the errno that the attempt gets on a tree that is not granted.
func (a Attempt) DenialErrno() string {
	if a.IsWrite() {
		return "EACCES"
	}
	return "ENOENT"
}

// On runs the attempt on a tree.
func (a Attempt) On(tree string, r Runner) Result {
	r.F.T.Helper()
	args := slices.Clone(a.args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = strings.ReplaceAll(text, "$T", tree)
		}
	}
	return r.Probe(args...)
}

// Populate makes the files that attempts act on.
func (f *Fixture) Populate(tree string) string {
	f.T.Helper()
	f.Write("mine", "mine")
	if err := unix.Setxattr(f.Write(tree+"/file", SecretText), "user.probe", []byte("old"), 0); err != unix.ENOTSUP {
		require.NoError(f.T, err)
	}
	f.Write(tree+"/full/entry", SecretText)
	f.Mkdir(tree + "/empty")
	f.Symlink("file", tree+"/link")
	return tree
}

// Works checks that the attempt answered as it does with no sandbox: success, unless the filesystem has no extended
// attributes.
func (a Attempt) Works(r Result) {
	r.T.Helper()
	twin := NewSerialFixture(r.T)
	outside := a.On(twin.Populate(twin.Decoy), twin.Outside())
	if outside.Answer() != "ENOTSUP" || !strings.Contains(a.Name, "xattr") {
		outside.Succeeds()
	}
	if a.args[0] == "open" || a.args[0] == "syscall" {
		r.Succeeds() // The value may be a descriptor, whose number is free to differ.
	} else {
		r.Answers(outside.Answer())
	}
}

// ForEachAttempt runs a subtest for each attempt, with the fixture's decoy directory populated.
func ForEachAttempt(t *testing.T, test func(t *testing.T, f *Fixture, a Attempt)) {
	t.Parallel()
	for _, a := range Attempts {
		t.Run(a.Name, func(t *testing.T) {
			f := NewFixture(t)
			f.Populate(f.Decoy)
			test(t, f, a)
		})
	}
}
