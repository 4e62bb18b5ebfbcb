package guard

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
)

// judgeContents judges the new contents of one of git's files, against its present contents.
func (s *Set) judgeContents(f file, r role, c change) *refusal {
	if c.Contents == nil {
		return s.refuseGit(f.path, isUnjudged)
	}
	e := edit{path: f.path, role: r, after: *c.Contents, notes: c.Notes}
	if mayExist(f.path) {
		var err error
		if e.before, err = gitdir.ReadFile(f.path); err != nil {
			return s.refuseGit(f.path, isUnjudged)
		}
	}
	if reason := s.objection(e); reason != "" {
		return s.refuseGit(f.path, reason)
	}
	return nil
}

// edit is a change of one of the files that are judged by their contents.
type edit struct {
	path          string
	role          role
	before, after string
	// isInNewDir says that the file's directory is only now becoming a git directory.
	isInNewDir bool
	notes      *noteList
}

// objection says why an edit may not be made, or returns "".
func (s *Set) objection(e edit) string {
	line := strings.TrimRight(e.after, "\r\n")
	switch r := e.role; {
	case e.after == e.before:
	case r == config:
		return s.objectionToConfig(e)
	case r == options:
		return objectionToSettings(e, gitdata.Setting.IsHarmless)
	case r == pointer:
		return s.objectionToPointer(e)
	case r == commonDir && (line != "../.." || !s.isInWorkTreeRecord(e.path)):
		return "it would give the work tree another repository's hooks and settings"
	case r == strategy && line != "" && !gitdata.IsStrategy(line):
		return "git would run it as a merge strategy"
	case r == applyOptions && !gitdata.AreApplyOptions(e.after):
		return "git am --continue would obey its options, which can write outside the work tree"
	case r == tableList && !gitdata.IsTableList(e.after):
		return "git would read and delete files outside the repository"
	case r == todoList:
		known := gitdata.Commands(e.before)
		isNew := func(command string) bool { return !slices.Contains(known, command) }
		if slices.ContainsFunc(gitdata.Commands(e.after), isNew) {
			return "git rebase --continue would run its exec line"
		}
	}
	return ""
}

func (s *Set) isInWorkTreeRecord(canonical string) bool {
	return isWorkTreeRecord(resolve.Dir(canonical)) && s.outerGitDir(file{path: canonical}) != ""
}

// objectionToPointer allows a .git file to lead only into the modules or worktrees of a guarded repository, by a path
// that cannot come to mean another place.
func (s *Set) objectionToPointer(e edit) string {
	const elsewhere = "it would lead git to a directory that is not guarded"
	dir := resolve.Dir(e.path)
	written, isPointer := gitdir.PointerTarget(e.after)
	if !isPointer || written != path.Clean(written) || strings.ContainsAny(written, "\x00\r\n") {
		return elsewhere
	}
	target := resolve.Describe(gitdir.From(dir, written))
	if target == nil || len(target.Symlinks) > 0 {
		return elsewhere
	}
	if e.before != "" && !s.own.hasMade(file{}.id(e.path)) {
		if gitdir.DirOf(dir) != target.Path {
			return isGitsOwn
		}
		return ""
	}
	if s.wouldFreeFiles(dir) {
		return isNoData
	}
	f := file{path: target.Path}
	repository := s.outerGitDir(f)
	isKept := resolve.Within(f.path, repository+"/modules") || resolve.Within(f.path, repository+"/worktrees")
	if repository == "" || !isKept || !s.isGranted(f.path) || s.isTemporary(f.path) || !f.sees(repository+"/config") {
		return elsewhere
	}
	isAbove := nameOf(repository) == ".git" && resolve.Within(dir, resolve.Dir(repository))
	if isAbove || s.keepsInPlace(repository, e.notes) {
		return ""
	}
	return elsewhere
}

// keepsInPlace reports whether a repository can be made to stay where it is, and notes that it must stay. If the
// session could remove the repository, a symlink could replace it or one of its ancestor directories.
func (s *Set) keepsInPlace(gitDir string, notes *noteList) bool {
	if s.isBeneath(gitDir, dependencyDirs) {
		return false
	}
	notes.add(func() { s.own.forget(file{}.id(gitDir + "/config")) })
	return true
}
