package profile

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
)

// askGit runs the user's git where it sees no repository, and returns "" if it fails.
func (h *host) askGit(args ...string) string {
	found := h.onPath("git")
	if len(found) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	git := exec.CommandContext(ctx, found[0], args...)
	git.Dir, git.WaitDelay = "/", time.Second
	git.Env = []string{"HOME=" + underHome(""), "PATH=/usr/bin:/bin", "GIT_DIR=" + os.DevNull, "GIT_CONFIG_GLOBAL=" + os.DevNull}
	output, _ := git.Output()
	return string(output)
}

// gitPaths returns the paths that one configuration file gives for some keys.
func (h *host) gitPaths(file, keyPattern string) (paths []string) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	for entry := range strings.SplitSeq(h.askGit("config", "--file", file, "--no-includes", "--null", "--type=path", "--get-regexp", keyPattern), "\x00") {
		if _, path, _ := strings.Cut(entry, "\n"); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// gitPrograms returns the names under which git starts itself.
func (h *host) gitPrograms() []string {
	// The entry is pinned to the first git on PATH, which the project may have put there.
	if first, err := exec.LookPath("git"); err != nil || h.isSuspect(first) {
		return nil
	}
	if helper := strings.TrimSpace(h.askGit("--exec-path")) + "/git"; isProgram(helper) {
		return []string{"git", helper}
	}
	return nil
}

// gitSettings returns the user's configuration files and the files that they
// name. The credentials that git keeps beside them are not among these.
func (h *host) gitSettings() (paths []string) {
	files := []string{underHome(".gitconfig"), envDir("GIT_CONFIG_GLOBAL", ""), envDir("GIT_CONFIG_SYSTEM", ""), "/etc/gitconfig"}
	for _, git := range h.onPath("git") {
		files = append(files, filepath.Dir(filepath.Dir(git))+"/etc/gitconfig") // Homebrew's and conda's
	}
	if config := xdgConfig(); config != "" {
		files, paths = append(files, config+"/git/config"), []string{config + "/git/ignore", config + "/git/attributes"}
	}
	for i := 0; i < len(files) && i < maxProfiles; i++ {
		file := files[i]
		if !exists(file) || slices.Contains(paths, file) {
			continue
		}
		paths = append(paths, file)
		if h.isSuspect(file) {
			continue
		}
		for _, included := range h.gitPaths(file, `^include(if\..*)?\.path$`) {
			files = append(files, fromDir(filepath.Dir(file), included))
		}
		for _, named := range h.gitPaths(file, `^(core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir)$`) {
			if filepath.IsAbs(named) && !h.isPersonal(resolve.Canonical(named)) {
				paths = append(paths, named)
			}
		}
	}
	return paths
}

func fromDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// gitRepository returns what a linked worktree or a submodule needs of the
// repository that it points to. The project can forge that pointer, so the
// repository must point back.
func (h *host) gitRepository() (readable, writable []string) {
	top := h.Project
	for !exists(top + "/.git") {
		if top == filepath.Dir(top) {
			return nil, nil
		}
		top = filepath.Dir(top)
	}
	target, isPointer := strings.CutPrefix(readLine(top+"/.git"), "gitdir: ")
	if !isPointer {
		return nil, nil
	}
	dir := resolve.Canonical(fromDir(top, target))
	switch common := filepath.Dir(filepath.Dir(dir)); {
	case isWorktreeOf(top, dir) && exists(common+"/HEAD") && exists(common+"/objects"):
		// The shared hooks and configuration stay read-only.
		readable, writable = []string{common}, []string{dir}
		for _, name := range []string{"objects", "refs", "logs", "reftable", "lfs", "rr-cache"} {
			if path := common + "/" + name; resolve.Canonical(path) == path {
				writable = append(writable, path)
			}
		}
	case h.isSubmoduleOf(top, dir):
		readable, writable = []string{dir}, []string{dir}
	}
	if !touches(top, h.writable) {
		writable = nil
	}
	return readable, writable
}

func isWorktreeOf(top, dir string) bool {
	back := readLine(dir + "/gitdir")
	// Only its directory is resolved: the project can make its .git a symlink to another worktree's.
	return filepath.Base(filepath.Dir(dir)) == "worktrees" && filepath.Base(back) == ".git" &&
		resolve.Canonical(fromDir(dir, filepath.Dir(back))) == top
}

func (h *host) isSubmoduleOf(top, dir string) bool {
	superproject, inside, ok := strings.Cut(dir, "/.git/")
	isModule := strings.HasPrefix(inside, "modules/") && resolve.Within(top, superproject) ||
		strings.HasPrefix(inside, "worktrees/") && strings.Contains(inside, "/modules/")
	return ok && isModule && slices.ContainsFunc(h.gitPaths(dir+"/config", `^core\.worktree$`), func(back string) bool {
		return resolve.Canonical(fromDir(dir, back)) == top
	})
}

func readLine(file string) string {
	data, _ := readSmall(file) // an unreadable pointer points nowhere
	return strings.TrimRight(string(data), "\r\n")
}
