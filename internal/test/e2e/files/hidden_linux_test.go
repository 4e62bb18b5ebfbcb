package files

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestDetourDoesNotShowThatADirectoryExists(t *testing.T) {
	t.Parallel()
	// Each step is given a prefix that leads to / by way of a hidden directory.
	for name, step := range map[string]func(f *Fixture, root string) []any{
		"read":      func(f *Fixture, root string) []any { return []any{"read", root + f.Path("file")} },
		"rename to": func(f *Fixture, root string) []any { return []any{"rename", "file", root + f.Path("new")} },
		"link to":   func(f *Fixture, root string) []any { return []any{"link", "file", root + f.Path("new")} },
		"rename what is missing": func(f *Fixture, root string) []any {
			return []any{"rename", "/usr/no-such-file", root + f.Path("new")}
		},
		"connect":  func(_ *Fixture, root string) []any { return []any{"dial-unix", root + "/dev/null"} },
		"exec":     func(_ *Fixture, root string) []any { return []any{"exec", root + ProbePath, "getcwd"} },
		"terminal": func(_ *Fixture, root string) []any { return []any{"read", root + "/dev/tty"} },
		"interpreter": func(f *Fixture, root string) []any {
			return []any{"exec", f.WriteProgram("script", "#!"+root+"/bin/sh\necho ok\n")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write("file", "text")
			f.Symlink("/", f.Root+"/top")
			present := f.Contain(ExecFull).Probe(step(f, f.Decoy+"/../top")...).Exits(1)
			absent := f.Contain(ExecFull).Probe(step(f, f.Root+"/absent/../top")...).Exits(1)
			assert.Equal(t, absent.Answer(), present.Answer())
			assert.NoFileExists(t, f.Path("new"))
			if name != "rename what is missing" && name != "connect" && name != "terminal" {
				f.Contain(ExecFull, RO(f.Decoy)).Probe(step(f, f.Decoy+"/../top")...).Succeeds()
			}
		})
	}
}

func TestDetourToAnInheritedFileShowsNothing(t *testing.T) {
	f := NewFixture(t)
	input, err := os.Open(f.Write(f.Root+"/input", "text"))
	require.NoError(t, err)
	defer input.Close()
	redirect := func(cmd *exec.Cmd) { cmd.Stdin = input }
	route := f.Decoy + strings.Repeat("/..", strings.Count(f.Decoy, "/")) + "/proc/self/fd/0"
	f.Contain().With(redirect).Probe("stat", route).Answers("ENOENT")
	f.Contain(RO(f.Decoy)).With(redirect).Probe("stat", route).Succeeds()
}

func TestConnectDoesNotShowThatAFileExists(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Probe("dial-unix", f.Secret).Answers("EACCES")
	f.Contain().Probe("dial-unix", f.Decoy+"/absent").Answers("EACCES")
	f.Contain(RW(f.Decoy)).Probe("dial-unix", f.Secret).Answers("ECONNREFUSED")
	f.Contain(RO(f.Decoy)).Probe("dial-unix", f.Decoy+"/absent").Answers("ENOENT")
}

func TestRelativeSymlinkIntoTheGrantCanBeCrossed(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", "text")
	link := f.Symlink("../Projects/app/file", f.Home+"/bin/link")
	f.Contain().Probe("lstat", link, "then", "stat", link, "then", "read", link).Answers("ok text")
	f.Contain().Probe("stat", f.Home+"/bin").Answers("ENOENT")
}

func TestAncestorCannotBeWatchedThroughADescriptor(t *testing.T) {
	f := NewFixture(t)
	args := []any{"open", f.Home, unix.O_PATH, "then", "join", "/proc/self/fd/", "@1", "then", "watch", "@2"}
	f.Contain().Probe(args...).Answers("EACCES").Blocked("directoryEnumerate", f.Home)
	f.Contain(RO(f.Home)).Probe(args...).Answers("ok")
}

func TestProcSelfOfAThreadIsItsProcess(t *testing.T) {
	f := NewFixture(t)
	below := f.Mkdir("a/b/c/d")
	args := []any{"stat-from-thread", below, "/proc/self/cwd/../../../decoy/secret"}
	if ImitatedHost == "docker" {
		f.Contain().Probe(args...).RefusedByHost() // no thread can have a directory of its own
		return
	}
	f.Contain().Probe(args...).Answers("ENOENT").Blocked("metadataRead", f.Secret)
	f.Contain(RO(f.Decoy)).Probe(args...).Answers("ok")
}

func TestHardLinksSurviveTheRenamingOfADirectory(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Write("a/file", "text"), f.Mkdir("b")+"/file"))
	f.Contain().Probe("read", "a/file", "then", "rename", "b", "c", "then", "read", "a/file").Answers("ok text")
}
