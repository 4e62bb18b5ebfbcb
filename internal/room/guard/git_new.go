package guard

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// A directory can gather files before it is a repository. The files are judged when it becomes a repository.

// mayBeGitDir allows a repository in the project only under a name that ends in .git, or inside a git directory.
func (s *Set) mayBeGitDir(f file, dir string) bool {
	f.path = dir
	return !s.isInProject(dir) || strings.HasSuffix(nameOf(dir), ".git") || s.outerGitDir(f) != ""
}

// judgeNewGitDir judges every file in a directory. It returns the text of each file that is judged by its contents.
func (s *Set) judgeNewGitDir(gitDir string, notes *noteList) (map[string]string, *refusal) {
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
			r := roleIn(f.path[len(gitDir)+1:], f.kind)
			if reason := s.objectionToGathered(f, r, judged, notes); reason != "" {
				return nil, s.refuseGit(f.path, reason)
			}
		}
	}
	return judged, nil
}

func (s *Set) objectionToGathered(f file, r role, judged map[string]string, notes *noteList) string {
	switch {
	case f.kind == unix.S_IFLNK:
		return isSymlink
	case r == unlisted || r == fixed:
		return isNoData
	case !r.isJudged():
		return ""
	}
	// The file will be replaced by a copy. A copy of a hard link could reveal a file from outside the grant.
	st, _ := resolve.Lstat(f.path)
	text, err := gitdir.ReadFile(f.path)
	if err != nil || st.Links != 1 || s.hiddenBy(f) != nil || s.protectedBy(f) != nil {
		return isUnjudged
	}
	judged[f.path] = text
	return s.objection(edit{path: f.path, role: r, after: text, isInNewDir: true, notes: notes})
}

// plantedHook returns the path of an entry in a git directory's hooks that is not a sample, or "".
func (s *Set) plantedHook(gitDir string) string {
	dir := gitDir + "/hooks"
	if !mayExist(dir) || s.isExempt(dir, false) {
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

// judgeNewWorkTree judges the arrival of a .git directory. A relative core.hooksPath in the user's settings gives the
// new repository a hooks directory in its work tree.
func (s *Set) judgeNewWorkTree(dotGit file, notes *noteList) *refusal {
	top, user := resolve.Dir(dotGit.path), s.gitUser()
	shared := user.Shared()
	for _, hooks := range user.Paths(shared.Settings, hooksPathKey) {
		for _, name := range hookNames {
			planted := gitdir.From(top, hooks) + "/" + name
			if hooks[0] != '/' && dotGit.sees(planted) && !s.isExempt(resolve.Canonical(planted), true) {
				return s.refuseGit(resolve.Canonical(planted), isHook)
			}
		}
	}
	notes.add(func() { s.protectHooks(shared, top) })
	return nil
}
