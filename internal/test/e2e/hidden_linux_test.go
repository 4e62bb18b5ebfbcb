package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestDetourDoesNotShowThatADirectoryExists(t *testing.T) {
	t.Parallel()
	// Each step is given a prefix that leads to / by way of a hidden directory.
	for name, step := range map[string]func(f *fixture, root string) []any{
		"read":      func(f *fixture, root string) []any { return []any{"read", root + f.path("file")} },
		"rename to": func(f *fixture, root string) []any { return []any{"rename", "file", root + f.path("new")} },
		"link to":   func(f *fixture, root string) []any { return []any{"link", "file", root + f.path("new")} },
		"rename what is missing": func(f *fixture, root string) []any {
			return []any{"rename", "/usr/no-such-file", root + f.path("new")}
		},
		"connect":  func(_ *fixture, root string) []any { return []any{"dial-unix", root + "/dev/null"} },
		"exec":     func(_ *fixture, root string) []any { return []any{"exec", root + probePath, "getcwd"} },
		"terminal": func(_ *fixture, root string) []any { return []any{"read", root + "/dev/tty"} },
		"interpreter": func(f *fixture, root string) []any {
			return []any{"exec", f.writeProgram("script", "#!"+root+"/bin/sh\necho ok\n")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write("file", "text")
			f.symlink("/", f.root+"/top")
			present := f.contain(execFull).probe(step(f, f.decoy+"/../top")...).exits(1)
			absent := f.contain(execFull).probe(step(f, f.root+"/absent/../top")...).exits(1)
			assert.Equal(t, absent.answer(), present.answer())
			assert.NoFileExists(t, f.path("new"))
			if name != "rename what is missing" && name != "connect" && name != "terminal" {
				f.contain(execFull, ro(f.decoy)).probe(step(f, f.decoy+"/../top")...).succeeds()
			}
		})
	}
}

func TestDetourToAnInheritedFileShowsNothing(t *testing.T) {
	f := newFixture(t)
	input, err := os.Open(f.write(f.root+"/input", "text"))
	require.NoError(t, err)
	defer input.Close()
	redirect := func(cmd *exec.Cmd) { cmd.Stdin = input }
	route := f.decoy + strings.Repeat("/..", strings.Count(f.decoy, "/")) + "/proc/self/fd/0"
	f.contain().with(redirect).probe("stat", route).answers("ENOENT")
	f.contain(ro(f.decoy)).with(redirect).probe("stat", route).succeeds()
}

func TestConnectDoesNotShowThatAFileExists(t *testing.T) {
	f := newFixture(t)
	f.contain().probe("dial-unix", f.secret).answers("EACCES")
	f.contain().probe("dial-unix", f.decoy+"/absent").answers("EACCES")
	f.contain(rw(f.decoy)).probe("dial-unix", f.secret).answers("ECONNREFUSED")
	f.contain(ro(f.decoy)).probe("dial-unix", f.decoy+"/absent").answers("ENOENT")
}

func TestRelativeSymlinkIntoTheGrantCanBeCrossed(t *testing.T) {
	f := newFixture(t)
	f.write("file", "text")
	link := f.symlink("../Projects/app/file", f.home+"/bin/link")
	f.contain().probe("lstat", link, "then", "stat", link, "then", "read", link).answers("ok text")
	f.contain().probe("stat", f.home+"/bin").answers("ENOENT")
}

func TestAncestorCannotBeWatchedThroughADescriptor(t *testing.T) {
	f := newFixture(t)
	args := []any{"open", f.home, unix.O_PATH, "then", "join", "/proc/self/fd/", "@1", "then", "watch", "@2"}
	f.contain().probe(args...).answers("EACCES").blocked("directoryEnumerate", f.home)
	f.contain(ro(f.home)).probe(args...).answers("ok")
}

func TestProcSelfOfAThreadIsItsProcess(t *testing.T) {
	f := newFixture(t)
	below := f.mkdir("a/b/c/d")
	args := []any{"stat-from-thread", below, "/proc/self/cwd/../../../decoy/secret"}
	if imitatedHost == "docker" {
		f.contain().probe(args...).refusedByHost() // no thread can have a directory of its own
		return
	}
	f.contain().probe(args...).answers("ENOENT").blocked("metadataRead", f.secret)
	f.contain(ro(f.decoy)).probe(args...).answers("ok")
}

func TestHardLinksSurviveTheRenamingOfADirectory(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.write("a/file", "text"), f.mkdir("b")+"/file"))
	f.contain().probe("read", "a/file", "then", "rename", "b", "c", "then", "read", "a/file").answers("ok text")
}
