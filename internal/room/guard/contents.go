package guard

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
)

// judgeContents judges what one of git's files is to hold, against what it holds now.
func (s *Set) judgeContents(f file, r role, c Change) *Refusal {
	if c.Contents == nil {
		return s.refuseGit(f.path, isUnjudged)
	}
	var before string
	if (file{}).sees(f.path) {
		var err error
		if before, err = gitdir.ReadFile(f.path); err != nil {
			return s.refuseGit(f.path, isUnjudged)
		}
	}
	if reason := s.objection(edit{path: f.path, role: r, before: before, after: *c.Contents, notes: c.Notes}); reason != "" {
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
	notes      *Notes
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
	case r == commonDir && (line != "../.." || !isWorkTreeRecord(resolve.Dir(e.path)) || s.outerGitDir(file{path: e.path}) == ""):
		return "it would give the work tree another repository's hooks and settings"
	case r == strategy && line != "" && !gitdata.IsStrategy(line):
		return "git would run it as a merge strategy"
	case r == applyOptions && !gitdata.AreApplyOptions(e.after):
		return "git am --continue would obey its options, which can write outside the work tree"
	case r == tableList && !gitdata.IsTableList(e.after):
		return "git would read and delete files outside the repository"
	case r == todoList:
		known := gitdata.Commands(e.before)
		if slices.ContainsFunc(gitdata.Commands(e.after), func(command string) bool { return !slices.Contains(known, command) }) {
			return "git rebase --continue would run its exec line"
		}
	}
	return ""
}

// objectionToPointer allows a .git file to lead only into the modules or worktrees of
// a guarded repository, by a path that cannot come to mean another place.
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
	if nameOf(repository) == ".git" && resolve.Within(dir, resolve.Dir(repository)) {
		return ""
	}
	if !s.keepsInPlace(repository, e.notes) {
		return elsewhere
	}
	return ""
}

// keepsInPlace reports whether a repository can be made to stay where it is, and notes that it must.
// If the session could remove it, a symlink could take its place, or that of a directory above it.
func (s *Set) keepsInPlace(gitDir string, notes *Notes) bool {
	if s.isBeneath(gitDir, dependencyDirs) {
		return false
	}
	notes.add(func() { s.own.forget(file{}.id(gitDir + "/config")) })
	return true
}
