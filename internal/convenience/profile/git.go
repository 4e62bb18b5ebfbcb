package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/convenience/project"
	"github.com/contain/contain/internal/core/gitdata"
	"github.com/contain/contain/internal/core/resolve"
)

// gitPaths returns the paths that one configuration file gives for some keys, in which * stands for a subsection.
func (h *host) gitPaths(file string, keys ...string) (paths []string) {
	data, _ := readSmall(file) // git too passes over a file that is absent
	all, _ := gitdata.ParseConfig(string(data))
	for _, s := range all {
		if s.Value == "" || !slices.Contains(keys, s.Key()) && !slices.Contains(keys, s.Section+".*."+s.Name) {
			continue
		}
		if rest, inHome := strings.CutPrefix(s.Value, "~/"); inHome {
			s.Value = underHome(rest)
		}
		paths = append(paths, s.Value)
	}
	return paths
}

// gitPrograms returns the names under which git starts itself, and the helpers that speak to another repository.
func (h *host) gitPrograms() []string {
	if !h.isInstalled("git") {
		return nil
	}
	env := []string{"HOME=" + underHome(""), "PATH=/usr/bin:/bin", "GIT_DIR=" + os.DevNull, "GIT_CONFIG_GLOBAL=" + os.DevNull}
	helpers := strings.TrimSpace(h.ask("git", env, "--exec-path"))
	if !isProgram(helpers + "/git") {
		return nil
	}
	names := []string{"git", helpers + "/git"}
	for _, name := range []string{"git-remote-http", "git-remote-https"} {
		if isProgram(helpers + "/" + name) {
			names = append(names, helpers+"/"+name)
		}
	}
	return names
}

// gitSettings returns the user's configuration files and the files that they
// name. The credentials that git keeps beside them are not among these.
func (h *host) gitSettings() (paths []string) {
	files := []string{underHome(".gitconfig"), project.EnvDir("GIT_CONFIG_GLOBAL", ""), project.EnvDir("GIT_CONFIG_SYSTEM", ""), "/etc/gitconfig"}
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
		for _, included := range h.gitPaths(file, "include.path", "includeif.*.path") {
			files = append(files, gitdata.From(filepath.Dir(file), included))
		}
		for _, named := range h.gitPaths(file, "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir") {
			if filepath.IsAbs(named) && !h.isPersonal(resolve.Canonical(named)) {
				paths = append(paths, named)
			}
		}
	}
	return paths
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
	target, isPointer := gitdata.PointerTarget(readLine(top + "/.git"))
	if !isPointer {
		return nil, nil
	}
	dir := resolve.Canonical(gitdata.From(top, target))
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
		resolve.Canonical(gitdata.From(dir, filepath.Dir(back))) == top
}

func (h *host) isSubmoduleOf(top, dir string) bool {
	superproject, inside, ok := strings.Cut(dir, "/.git/")
	isModule := strings.HasPrefix(inside, "modules/") && resolve.Within(top, superproject) ||
		strings.HasPrefix(inside, "worktrees/") && strings.Contains(inside, "/modules/")
	return ok && isModule && slices.ContainsFunc(h.gitPaths(dir+"/config", "core.worktree"), func(back string) bool {
		return resolve.Canonical(gitdata.From(dir, back)) == top
	})
}

func readLine(file string) string {
	data, _ := readSmall(file) // an unreadable pointer points nowhere
	return strings.TrimRight(string(data), "\r\n")
}
