package guard

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

func nameOf(canonical string) string { return pattern.Fold(path.Base(canonical)) }

// listedRole is gitRole, except that it may return noRole for an unlisted file. That spares most paths an lstat.
func (s *Set) listedRole(f file) role {
	if !mayBeListed(f.path) {
		return noRole
	}
	return s.gitRole(f)
}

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

// sees is mayExist for a path near f, as the path will be once f has been moved.
func (f file) sees(canonical string) bool { return mayExist(f.onDisk(canonical)) }

// mayExist reports whether a path exists, or cannot be shown not to.
func mayExist(name string) bool {
	_, err := resolve.Lstat(name)
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) &&
		!errors.Is(err, unix.ENAMETOOLONG) && !errors.Is(err, unix.ELOOP)
}

// isGitDir recognises a git directory by the name .git or else, as git does, by its entries. The name does not count
// among installed packages, since a package may come with a .git that is no repository.
func (s *Set) isGitDir(f file, dir string) bool {
	return s.isGitDirByName(dir) || isComplete(func(name string) bool { return f.sees(dir + "/" + name) })
}

func (s *Set) isGitDirByName(dir string) bool {
	return nameOf(dir) == ".git" && !s.isBeneath(dir, dependencyDirs)
}

func isComplete(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// completes reports whether f's arrival would turn its parent directory into a git directory.
func (s *Set) completes(f file) bool {
	name, dir := nameOf(f.path), resolve.Dir(f.path)
	isRequired := knownRoles[name] == structural || knownRoles[name] == commonDir
	willHave := func(other string) bool { return pattern.Fold(other) == name || f.sees(dir+"/"+other) }
	return isRequired && s.guardsGitAt(f) && !s.isGitDir(f, dir) && isComplete(willHave)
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

func (s *Set) refuseGit(canonical, reason string) *refusal {
	return &refusal{Guard: *s.git, Path: canonical, Reason: reason}
}

// These are the reasons for refusing a change to a repository.
const (
	isSymlink    = "git would follow a symlink in its own directory"
	isRepository = "HEAD, objects and refs side by side would make the directory a repository"
	isHook       = "git would run it as a hook"
	isUnjudged   = "it tells git what to run, and cannot be judged when it is written in this way"
	isGitsOwn    = "it tells git what to run"
	isNoData     = "it is not among the plain data of a repository, so git or an add-on may take settings from it"
)

func (s *Set) alterGit(f file) *refusal {
	// Git init changes the configuration's mode to try the filesystem, and records the answer.
	switch r := s.gitRole(f); {
	case r == unlisted || r == fixed:
		return s.refuseGit(f.path, isNoData)
	case r == hook || (r == hooksDir || r == sampleHook || r == pointer) && !s.own.hasMade(f.id(f.path)):
		return s.refuseGit(f.path, isGitsOwn)
	}
	return nil
}

func (s *Set) rewriteGit(f file, c change) *refusal {
	if r := s.listedRole(f); r.isJudged() {
		return s.judgeContents(f, r, c)
	}
	return s.alterGit(f)
}

// replaceGit judges the loss of a file that another is renamed over.
func (s *Set) replaceGit(f file, c change) *refusal {
	if r := s.listedRole(f); r == structural || r.isJudged() && c.Contents != nil && f.isRegular() {
		return nil // the new file is judged against the old one
	}
	return s.leaveGit(f)
}

func (s *Set) leaveGit(f file) *refusal {
	r, dir := s.listedRole(f), resolve.Dir(f.path)
	mayGo := true
	switch {
	case r == noRole || s.isBeneath(f.path, dependencyDirs):
	case r == structural:
		// Without HEAD, objects or refs, the directory's hooks and configuration would no longer be guarded.
		mayGo = s.isGitDirByName(dir) ||
			s.plantedHook(dir) == "" && (!f.sees(dir+"/config") || s.own.hasMade(f.id(dir+"/config")))
	case r == hook:
		mayGo = false
	case r == fixed:
		return s.refuseGit(f.path, isNoData)
	case r == unlisted || r >= options:
	default:
		mayGo = s.own.hasMade(f.id(f.path)) || isPrunable(dir)
	}
	if !mayGo {
		return s.refuseGit(f.path, isGitsOwn)
	}
	return nil
}

// isWorkTreeRecord reports whether a git directory is a repository's record of a linked work tree.
func isWorkTreeRecord(gitDir string) bool { return nameOf(resolve.Dir(gitDir)) == "worktrees" }

// isPrunable reports whether a directory is the record of a work tree that is gone.
func isPrunable(dir string) bool {
	if !isWorkTreeRecord(dir) {
		return false
	}
	text, err := gitdir.ReadFile(dir + "/gitdir")
	return err != nil || !mayExist(gitdir.From(dir, strings.TrimSpace(text)))
}

func (s *Set) carryGit(old, moved file, c change) *refusal {
	switch r := s.gitRole(moved); {
	case moved.path == moved.to:
	case s.gitRole(old) == r && (r == tableList || r == config && s.own.hasMade(old.id(old.path))):
		return nil // the file was judged when it was written, and no process has it open
	case r == structural && !s.mayBeGitDir(moved, resolve.Dir(moved.path)):
		return s.refuseGit(resolve.Dir(moved.path), isRepository)
	}
	if moved.path != moved.to {
		c.Contents = nil
	}
	return s.arriveGit(moved, c)
}

func (s *Set) arriveGit(f file, c change) *refusal {
	if s.git == nil {
		return nil
	}
	isLasting := f.kind == unix.S_IFLNK && !isSymlinkTest(f.path, c.Target)
	if isLasting && (s.isInGitDir(f) || s.completes(f)) && s.guardsGitAt(f) {
		return s.refuseGit(f.path, isSymlink)
	}
	if s.completes(f) {
		if _, r := s.judgeNewGitDir(resolve.Dir(f.path), c.Notes); r != nil {
			return r
		}
	}
	if nameOf(f.path) == ".git" && f.kind == unix.S_IFDIR && s.guardsGitAt(f) {
		if r := s.judgeNewWorkTree(f, c.Notes); r != nil {
			return r
		}
	}
	switch r := s.gitRole(f); {
	case r == hook:
		return s.refuseGit(f.path, isHook)
	case r == unlisted || r == fixed:
		return s.refuseGit(f.path, isNoData)
	case r == hooksDir && f.kind != unix.S_IFDIR, r.isJudged() && !f.isRegular():
		return s.refuseGit(f.path, isGitsOwn)
	case r.isJudged():
		return s.judgeContents(f, r, c)
	}
	return nil
}

// isSymlinkTest recognises the symlink by which git init, or libgit2, tries the filesystem.
func isSymlinkTest(canonical, target string) bool {
	return target == "testing" && matchesAny(nameOf(canonical), symlinkTests)
}
