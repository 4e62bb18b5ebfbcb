package guard

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// A directory can gather files while it is not yet a repository. They are judged at the moment when it becomes one.

const isRepository = "HEAD, objects and refs side by side would make the directory a repository"

// mayBeGitDir allows a repository in the project only under a name that shows it for one.
func (s *Set) mayBeGitDir(f file, dir string) bool {
	f.path = dir
	return !s.isInProject(dir) || strings.HasSuffix(nameOf(dir), ".git") || s.outerGitDir(f) != ""
}

// judgeNewGitDir judges all that a directory holds. It returns the files that were judged by their contents, with those contents.
func (s *Set) judgeNewGitDir(gitDir string, notes *Notes) (map[string]string, *Refusal) {
	if !s.mayBeGitDir(file{}, gitDir) {
		return nil, s.refuseGit(gitDir, isRepository)
	}
	if name := s.plantedHook(gitDir); name != "" {
		return nil, s.refuseGit(name, isHook)
	}
	judged := map[string]string{}
	for queue := []string{gitDir}; len(queue) > 0; queue = queue[1:] {
		entries, err := list(queue[0])
		if err != nil {
			return nil, s.refuseGit(queue[0], isUnsearchable)
		}
		for _, f := range entries {
			if s.isExempt(f.path, f.isRegular()) {
				continue
			} else if f.kind == unix.S_IFDIR {
				queue = append(queue, f.path)
			}
			if reason := s.objectionToGathered(f, roleIn(f.path[len(gitDir)+1:], f.kind), judged, notes); reason != "" {
				return nil, s.refuseGit(f.path, reason)
			}
		}
	}
	return judged, nil
}

func (s *Set) objectionToGathered(f file, r role, judged map[string]string, notes *Notes) string {
	switch {
	case f.kind == unix.S_IFLNK:
		return isSymlink
	case r == unlisted || r == fixed:
		return isNoData
	case !r.isJudged():
		return ""
	}
	// A copy of a file with another name could reveal one from outside the grant.
	st, _ := resolve.Lstat(f.path)
	text, err := gitdir.ReadFile(f.path)
	if err != nil || st.Links != 1 || s.hiddenBy(f) != nil || s.protectedBy(f) != nil {
		return isUnjudged
	}
	judged[f.path] = text
	return s.objection(edit{path: f.path, role: r, after: text, isInNewDir: true, notes: notes})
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

// judgeNewWorkTree judges the arrival of a .git directory. The user's settings may give every repository a hooks directory in its work tree.
func (s *Set) judgeNewWorkTree(dotGit file, notes *Notes) *Refusal {
	top, user := resolve.Dir(dotGit.path), s.gitUser()
	shared := user.Shared()
	for _, hooks := range user.Paths(shared.Settings, hooksPathKey) {
		for _, name := range hookNames {
			if planted := gitdir.From(top, hooks) + "/" + name; hooks[0] != '/' && dotGit.sees(planted) && !s.isExempt(resolve.Canonical(planted), true) {
				return s.refuseGit(resolve.Canonical(planted), isHook)
			}
		}
	}
	notes.add(func() { s.protectHooks(shared, top) })
	return nil
}
