// Package project finds a directory's project, the profiles that suit it, and where contain keeps its files.
package project

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/option"
)

// Root returns the canonical top of the work tree that a directory is in, or else the directory.
// A repository of dotfiles in the home directory does not count, nor one that a stranger has put above it.
func Root(dir string) string {
	dir = resolve.Canonical(dir)
	for top := dir; Check(top) == nil; top = filepath.Dir(top) {
		if user := ownerOf(top + "/.git"); (user == os.Geteuid() || user == ownerOf(dir)) && gitdir.DirOf(top) != "" {
			return top
		}
	}
	return dir
}

// Check says why a canonical directory is too much to be a project, if it is.
func Check(root string) error { return CheckUnder(resolve.Canonical(Home()), root) }

// CheckUnder is Check for a caller that has the canonical home directory.
func CheckUnder(home, root string) error {
	var what string
	switch {
	case root == "/":
		what = "the whole machine"
	case root == home:
		what = "your home directory"
	case resolve.Within(home, root):
		what = "above your home directory"
	case isShared(root):
		what = "shared with every other program"
	default:
		return nil
	}
	return option.Errorf("%s cannot be the project, since it is %s; change to the project's directory, "+
		"or name it with %s", root, what, option.Dir)
}

func isShared(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&os.ModeSticky != 0 && info.Mode()&0o002 != 0
}

func ownerOf(name string) int {
	var st syscall.Stat_t
	if syscall.Lstat(name, &st) != nil {
		return -1
	}
	return int(st.Uid)
}

// Home returns "" if there is no home directory.
func Home() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Clean(home)
	}
	return ""
}

// EnvDir returns the directory that a variable names, or else one in the home directory, or "".
// A relative value would point into the project, and is ignored.
func EnvDir(variable, inHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	} else if inHome == "" {
		return ""
	}
	return Beneath(Home(), inHome)
}
