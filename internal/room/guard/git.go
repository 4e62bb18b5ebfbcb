package guard

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/pattern"
)

// This file says which changes of a repository are held. It looks at the real files alone, since those are what a git
// outside finds.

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
	if r := roleAnywhere(f); r != noRole && s.guardsGitAt(f) {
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

// isGitDir recognises a git directory by the name .git or else, as git does, by its entries.
func (f file) isGitDir(dir string) bool {
	return nameOf(dir) == ".git" || isComplete(func(name string) bool { return f.sees(dir + "/" + name) })
}

func isComplete(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// completes reports whether f's arrival would turn its parent directory into a git directory.
func (s *Set) completes(f file) bool {
	name, dir := nameOf(f.path), resolve.Dir(f.path)
	isRequired := knownRoles[name] == structural || knownRoles[name] == commonDir
	willHave := func(other string) bool { return pattern.Fold(other) == name || f.sees(dir+"/"+other) }
	return isRequired && s.guardsGitAt(f) && !f.isGitDir(dir) && isComplete(willHave)
}

// outerGitDir returns the outermost git directory that is called .git, or whose modules or worktrees a path is in.
func outerGitDir(canonical string) (outer string) {
	for dir := canonical; dir != "/"; dir = resolve.Dir(dir) {
		name, above := nameOf(dir), resolve.Dir(dir)
		if nameOf(above) == ".git" || (name == "modules" || name == "worktrees") && (file{}).isGitDir(above) {
			outer = above
		}
	}
	return outer
}

func (s *Set) holdsGit(act policy.Act, f file) policy.Holding {
	var isHeld bool
	switch isRemoval := act == policy.Remove || act == policy.Replace; {
	case s.git == nil:
	case isRemoval && f.isDir() && s.isContainer(f):
		return policy.Container
	case isRemoval:
		isHeld = s.holdsRemoval(act, f)
	case act == policy.Arrive:
		isHeld = s.holdsArrival(f)
	default:
		// Git init changes the configuration's mode to try the filesystem.
		r := s.gitRole(f)
		isHeld = r > structural && (act != policy.Alter || r != config)
	}
	if isHeld {
		return policy.Held
	}
	return policy.Plain
}

// isContainer reports whether the deletions in a directory stay held when the directory goes. Otherwise a session could
// remove a repository or a submodule's, and make it again with other remotes.
func (s *Set) isContainer(dir file) bool {
	isGits := nameOf(dir.path) == ".git" || strings.Contains(pattern.Fold(dir.path)+"/", ".git/modules/")
	return isGits && s.guardsGitAt(dir) || s.listedRole(dir) == hooksDir
}

func (s *Set) holdsRemoval(act policy.Act, f file) bool {
	switch r, dir := s.listedRole(f), resolve.Dir(f.path); r {
	case structural:
		// Without HEAD, objects or refs, the directory's hooks and settings would no longer be held.
		return act == policy.Remove && nameOf(dir) != ".git" && f.sees(dir+"/config")
	case hook, fixed, pointer, commonDir, config:
		return !isPrunable(dir)
	}
	return false
}

func (s *Set) holdsArrival(f file) bool {
	dir := resolve.Dir(f.path)
	if f.kind == unix.S_IFLNK && (gitDirAbove(f) != "" || s.completes(f)) && s.guardsGitAt(f) {
		return true
	} else if s.completes(f) && s.gathered(dir) == nil {
		return true
	} else if nameOf(f.path) == ".git" && f.isDir() && s.guardsGitAt(f) {
		return s.hasPlantedHook(dir, nil)
	}
	switch r := s.gitRole(f); r {
	case hooksDir:
		return !f.isDir()
	case sampleHook: // git init copies its samples first, and the user may one day rename one
		return f.sees(resolve.Dir(dir) + "/config")
	default:
		return r > structural
	}
}

// isWorkTreeRecord reports whether a git directory is a repository's record of a linked work tree.
func isWorkTreeRecord(gitDir string) bool { return nameOf(resolve.Dir(gitDir)) == "worktrees" }

// isPrunable reports whether a directory is the record of a work tree that is gone.
func isPrunable(dir string) bool {
	if !isWorkTreeRecord(dir) || outerGitDir(dir) == "" {
		return false
	}
	text, err := gitdir.ReadFile(dir + "/gitdir")
	return err != nil || !mayExist(gitdir.From(dir, strings.TrimSpace(text)))
}

// gathered judges the files that a directory has gathered before it becomes a git directory. If all are harmless, it
// returns the text of each that is judged by its contents. Otherwise it returns nil.
func (s *Set) gathered(gitDir string) map[string]string {
	judged := map[string]string{}
	walkMove(file{path: gitDir, kind: unix.S_IFDIR}, gitDir, func(f, _ file, err error) bool {
		r := noRole
		if f.path != gitDir && !s.isExempt(f.path, f.isRegular()) {
			r = roleIn(f.path[len(gitDir)+1:], f.kind)
		}
		isHarmless := err == nil && f.kind != unix.S_IFLNK && r != unlisted && r != fixed && r != hook
		if isHarmless && r.isJudged() {
			// The file will be replaced by a copy. A copy of a hard link could reveal a file from outside the grant.
			st, _ := resolve.Lstat(f.path)
			text, err := gitdir.ReadFile(f.path)
			kept, _ := s.harmless(f.path, r, policy.Edit{New: text})
			isHarmless = err == nil && kept == text && st.Links == 1 && !s.Covers(f.path, true)
			judged[f.path] = text
		}
		if !isHarmless {
			judged = nil
		}
		return isHarmless
	})
	return judged
}

// hasPlantedHook reports whether a new work tree would find a hook in itself, by a relative core.hooksPath in the
// user's settings or in its repository's.
func (s *Set) hasPlantedHook(top string, local []gitdata.Setting) bool {
	user := s.gitUser()
	for _, hooks := range user.Paths(append(user.Shared().Settings, local...), hooksPathKey) {
		for _, name := range hookNames {
			planted := gitdir.From(top, hooks) + "/" + name
			if hooks[0] != '/' && mayExist(planted) && !s.isExempt(resolve.Canonical(planted), true) {
				return true
			}
		}
	}
	return false
}

// gitMovesWhole reports whether a file means to git what it did before the directory around it was moved.
func (s *Set) gitMovesWhole(old, moved file) bool {
	if s.git == nil {
		return true
	}
	switch r := s.gitRole(moved); {
	case r != s.gitRole(old):
		return false
	case old.kind == unix.S_IFLNK:
		return gitDirAbove(moved) == "" || !s.guardsGitAt(moved)
	case r == pointer:
		text, _ := gitdir.ReadFile(old.path)
		target, _ := gitdir.PointerTarget(text)
		return !path.IsAbs(target) && resolve.Within(path.Join(resolve.Dir(old.path), target), moved.from)
	case r == config:
		user := s.gitUser()
		return user.Paths(user.Read(old.path).Settings, hooksPathKey, "include.path", "includeif.*.path") == nil
	}
	return true
}
