package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
)

// gitUser reads the user's configuration, and trusts none of its files that a contained program could have written.
func (h *host) gitUser() gitdata.User {
	return gitdata.User{Home: project.Home(), Trusts: func(file string) bool { return !h.isSuspect(file) }}
}

// gitPrograms returns the names under which git starts itself, and the helpers that speak to another repository.
func (h *host) gitPrograms() []string {
	if !h.isInstalled("git") {
		return nil
	}
	env := []string{"HOME=" + project.Home(), "PATH=/usr/bin:/bin", "GIT_DIR=/dev/null", "GIT_CONFIG_GLOBAL=/dev/null"}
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

// gitSettings returns the user's configuration files and the files that they name, but never git's credentials.
func (h *host) gitSettings() (paths []string) {
	if config := xdgConfig(); config != "" {
		paths = []string{config + "/git/ignore", config + "/git/attributes"}
	}
	user := h.gitUser()
	shared := user.Shared()
	paths = append(paths, slices.DeleteFunc(shared.Files, func(file string) bool { return !exists(file) })...)
	keys := strings.Fields("core.excludesfile core.attributesfile core.hookspath commit.template init.templatedir")
	for _, named := range user.Paths(shared.Settings, keys...) {
		if filepath.IsAbs(named) && !h.isPersonal(resolve.Canonical(named)) {
			paths = append(paths, named)
		}
	}
	return paths
}

// gitRepository returns what a linked worktree or a submodule needs of the repository that it points to. The project
// can forge that pointer, so the repository must point back.
func (h *host) gitRepository() (readable, writable []string) {
	top := h.Project
	for !exists(top + "/.git") {
		if top == filepath.Dir(top) {
			return nil, nil
		}
		top = filepath.Dir(top)
	}
	target, isPointer := gitdir.PointerTarget(readText(top + "/.git"))
	if !isPointer {
		return nil, nil
	}
	dir := resolve.Canonical(gitdir.From(top, target))
	switch common := filepath.Dir(filepath.Dir(dir)); {
	case isWorktreeOf(top, dir) && exists(common+"/HEAD") && exists(common+"/objects"):
		// The shared hooks and configuration stay read-only.
		readable, writable = []string{common}, []string{dir}
		for _, name := range []string{"objects", "refs", "logs", "reftable", "lfs", "rr-cache"} {
			if path := common + "/" + name; resolve.Canonical(path) == path {
				writable = append(writable, path)
			}
		}
	case isSubmoduleOf(top, dir):
		readable, writable = []string{dir}, []string{dir}
	}
	if !touches(top, h.writable) {
		writable = nil
	}
	return readable, writable
}

func isWorktreeOf(top, dir string) bool {
	back := strings.TrimRight(readText(dir+"/gitdir"), "\r\n")
	// Only the directory of back is resolved, since the project can make its .git a symlink to another worktree's.
	return filepath.Base(filepath.Dir(dir)) == "worktrees" && filepath.Base(back) == ".git" &&
		resolve.Canonical(gitdir.From(dir, filepath.Dir(back))) == top
}

func isSubmoduleOf(top, dir string) bool {
	superproject, inside, ok := strings.Cut(dir, "/.git/")
	isModule := strings.HasPrefix(inside, "modules/") && resolve.Within(top, superproject) ||
		strings.HasPrefix(inside, "worktrees/") && strings.Contains(inside, "/modules/")
	if !ok || !isModule {
		return false
	}
	text, _ := gitdir.ReadFile(dir + "/config") // a file that cannot be read points nowhere
	settings, _ := gitdata.ParseConfig(text)
	return slices.ContainsFunc(settings, func(s gitdata.Setting) bool {
		return s.Is("core.worktree") && resolve.Canonical(gitdir.From(dir, s.Value)) == top
	})
}
