package guard

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/gitdata"
	"github.com/contain/contain/internal/core/resolve"
)

// role is what a file is to git.
type role uint8

// The roles. Those from pointer on are judged by their contents.
const (
	noRole     role = iota
	structural      // HEAD, objects or refs
	stateDir        // of a rebase or cherry-pick
	hooksDir
	sampleHook
	hook
	pointer // a .git that is not a directory
	commonDir
	config
	options
	todoList
	strategy
)

// roles is by path from a git directory.
var roles = map[string]role{
	"head": structural, "objects": structural, "refs": structural, "hooks": hooksDir, "rebase-merge": stateDir, "sequencer": stateDir,
	"commondir": commonDir, "config": config, "config.worktree": config,
	"sequencer/opts": options, "rebase-merge/git-rebase-todo": todoList, "rebase-merge/strategy": strategy,
}

func (r role) isJudged() bool { return r >= pointer }

func nameOf(canonical string) string { return fold(path.Base(canonical)) }

func (s *Set) guardsGitAt(f file) bool {
	return s.git != nil && s.isGranted(f.path) && !s.isExempt(f.path, f.isRegular())
}

// gitRole returns what f is to a repository that is guarded.
func (s *Set) gitRole(f file) role {
	if s.git == nil {
		return noRole
	}
	if r := s.roleAnywhere(f); r != noRole && s.guardsGitAt(f) {
		return r
	}
	return noRole
}

func (s *Set) roleAnywhere(f file) role {
	name, dir := nameOf(f.path), resolve.Dir(f.path)
	for above := dir; above != "/"; above = resolve.Dir(above) {
		if nameOf(above) == "hooks" && s.isGitDir(f, resolve.Dir(above)) {
			if above == dir && f.isRegular() && strings.HasSuffix(name, ".sample") {
				return sampleHook
			}
			return hook
		}
	}
	switch r := roles[name]; {
	case name == ".git" && f.kind != unix.S_IFDIR:
		return pointer
	case r == commonDir && f.sees(dir+"/HEAD"), r != noRole && s.isGitDir(f, dir):
		return r
	case roles[nameOf(dir)] == stateDir && s.isGitDir(f, resolve.Dir(dir)):
		return roles[nameOf(dir)+"/"+name]
	}
	return noRole
}

// sees reports whether a path near f exists, or cannot be shown not to.
func (f file) sees(canonical string) bool {
	_, err := resolve.Lstat(f.onDisk(canonical))
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
}

// isGitDir goes by the name or else, as git does, by what the directory holds.
// A package may come with a .git that is no repository.
func (s *Set) isGitDir(f file, dir string) bool {
	return s.isGitDirByName(dir) || isComplete(func(name string) bool { return f.sees(dir + "/" + name) })
}

func (s *Set) isGitDirByName(dir string) bool {
	return nameOf(dir) == ".git" && !s.isBeneath(dir, dependencyDirs)
}

func isComplete(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// completes reports whether f's arrival would make a git directory of the one that it arrives in.
func (s *Set) completes(f file) bool {
	name, dir := nameOf(f.path), resolve.Dir(f.path)
	return (roles[name] == structural || roles[name] == commonDir) && s.guardsGitAt(f) && !s.isGitDir(f, dir) &&
		isComplete(func(other string) bool { return fold(other) == name || f.sees(dir+"/"+other) })
}

// outerGitDir returns the outermost git directory that is called .git, or whose modules or worktrees a path is in.
func (s *Set) outerGitDir(f file) (outer string) {
	for dir := f.path; dir != "/"; dir = resolve.Dir(dir) {
		name, above := nameOf(dir), resolve.Dir(dir)
		if nameOf(above) == ".git" || (name == "modules" || name == "worktrees") && s.isGitDir(f, above) {
			outer = above
		}
	}
	return outer
}

func (s *Set) refuseGit(canonical, reason string) *Refusal {
	return &Refusal{Guard: *s.git, Path: canonical, Reason: reason}
}

const (
	isHook      = "git would run it as a hook"
	isUnjudged  = "it tells git what to run, and cannot be judged when it is written in this way"
	isGitsOwn   = "it tells git what to run"
	symlinkTest = "testing" // the target of the symlink by which git init tries the filesystem
)

func (s *Set) alterGit(f file) *Refusal {
	// Git init changes the configuration's mode to try the filesystem, and records the answer.
	if r := s.gitRole(f); r == hook || (r == hooksDir || r == sampleHook || r == pointer) && !s.own.hasMade(f.id(f.path)) {
		return s.refuseGit(f.path, isGitsOwn)
	}
	return nil
}

func (s *Set) rewriteGit(f file, c Change) *Refusal {
	if r := s.gitRole(f); r.isJudged() {
		return s.judgeContents(f, r, c.Contents)
	}
	return nil
}

// replaceGit judges the loss of a file that another is renamed over.
func (s *Set) replaceGit(f file, c Change) *Refusal {
	if r := s.gitRole(f); r == structural || r.isJudged() && c.Contents != nil && f.isRegular() {
		return nil // the newcomer is judged against it
	}
	return s.leaveGit(f)
}

func (s *Set) leaveGit(f file) *Refusal {
	r, dir := s.gitRole(f), resolve.Dir(f.path)
	mayGo := true
	switch {
	case r == noRole || s.isBeneath(f.path, dependencyDirs):
	case r == structural:
		// Without it, the rest of the directory would no longer be guarded.
		mayGo = s.isGitDirByName(dir) || s.plantedHook(dir) == "" && (!f.sees(dir+"/config") || s.own.hasMade(f.id(dir+"/config")))
	case r == hook:
		mayGo = false
	case r == stateDir || r >= options:
	default:
		mayGo = s.own.hasMade(f.id(f.path)) || isPrunable(dir)
	}
	if !mayGo {
		return s.refuseGit(f.path, isGitsOwn)
	}
	return nil
}

// isPrunable reports whether a directory is the record of a work tree that is gone.
func isPrunable(dir string) bool {
	if nameOf(resolve.Dir(dir)) != "worktrees" {
		return false
	}
	text, err := gitdata.ReadFile(dir + "/gitdir")
	return err != nil || !(file{}).sees(gitdata.From(dir, strings.TrimSpace(text)))
}

func (s *Set) carryGit(old, moved file, c Change) *Refusal {
	switch r := s.gitRole(moved); {
	case moved.path == moved.to:
	case r == config && s.gitRole(old) == config && s.own.hasMade(old.id(old.path)):
		return nil // it was judged when it was written, and nothing has it open
	case r == structural && !s.mayBeGitDir(moved, resolve.Dir(moved.path)):
		return s.refuseGit(resolve.Dir(moved.path), isRepository)
	}
	if moved.path != moved.to {
		c.Contents = nil
	}
	return s.arriveGit(moved, c)
}

func (s *Set) arriveGit(f file, c Change) *Refusal {
	if s.git == nil {
		return nil
	}
	if f.kind == unix.S_IFLNK && c.Target != symlinkTest && s.outerGitDir(f) != "" && s.guardsGitAt(f) {
		return s.refuseGit(f.path, "git would follow a symlink in its own directory")
	}
	if s.completes(f) {
		if _, r := s.judgeNewGitDir(resolve.Dir(f.path)); r != nil {
			return r
		}
	}
	switch r := s.gitRole(f); {
	case r == hook:
		return s.refuseGit(f.path, isHook)
	case (r == hooksDir || r == stateDir) && f.kind != unix.S_IFDIR, r.isJudged() && !f.isRegular():
		return s.refuseGit(f.path, isGitsOwn)
	case r.isJudged():
		return s.judgeContents(f, r, c.Contents)
	}
	return nil
}

const isRepository = "HEAD, objects and refs side by side would make the directory a repository"

// mayBeGitDir allows a repository in the project only under a name that shows it for one.
func (s *Set) mayBeGitDir(f file, dir string) bool {
	f.path = dir
	return !s.isInProject(dir) || strings.HasSuffix(nameOf(dir), ".git") || s.outerGitDir(f) != ""
}

// judgeNewGitDir judges all that a directory gathered while it was not yet a git directory.
// It returns the contents that it judged, by path.
func (s *Set) judgeNewGitDir(dir string) (map[string]string, *Refusal) {
	if !s.mayBeGitDir(file{}, dir) {
		return nil, s.refuseGit(dir, isRepository)
	}
	if name := s.plantedHook(dir); name != "" {
		return nil, s.refuseGit(name, isHook)
	}
	judged := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		r, f := roles[name], file{path: dir + "/" + name, kind: unix.S_IFREG}
		if !r.isJudged() && r != stateDir || !f.sees(f.path) || s.isExempt(f.path, r.isJudged()) {
			continue
		}
		if st, err := resolve.Lstat(f.path); err != nil || st.Is(unix.S_IFLNK) {
			return nil, s.refuseGit(f.path, isGitsOwn)
		} else if r == stateDir {
			continue
		} else if st.Links > 1 {
			return nil, s.refuseGit(f.path, isUnjudged) // a copy could reveal a file from outside the grant
		}
		text, err := gitdata.ReadFile(f.path)
		if err != nil || s.Covers(f.path, true) {
			return nil, s.refuseGit(f.path, isUnjudged)
		}
		if reason := s.objection(f.path, r, "", text); reason != "" {
			return nil, s.refuseGit(f.path, reason)
		}
		judged[f.path] = text
	}
	return judged, nil
}

// plantedHook returns something in a directory's hooks that is more than a sample, or "".
func (s *Set) plantedHook(gitDir string) string {
	dir := gitDir + "/hooks"
	if !(file{}).sees(dir) || s.isExempt(dir, false) {
		return ""
	}
	entries, err := list(dir)
	if err != nil {
		return dir
	}
	for _, f := range entries {
		if (!f.isRegular() || !strings.HasSuffix(f.path, ".sample")) && !s.isExempt(f.path, f.isRegular()) {
			return f.path
		}
	}
	return ""
}
