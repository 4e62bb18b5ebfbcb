package guard

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/gitdata"
	"github.com/contain/contain/internal/core/resolve"
)

// judgeContents judges what one of git's files is to hold, against what it holds now.
func (s *Set) judgeContents(f file, r role, contents *string) *Refusal {
	if contents == nil {
		return s.refuseGit(f.path, isUnjudged)
	}
	var before string
	if (file{}).sees(f.path) {
		var err error
		if before, err = gitdata.ReadFile(f.path); err != nil {
			return s.refuseGit(f.path, isUnjudged)
		}
	}
	if reason := s.objection(f.path, r, before, *contents); reason != "" {
		return s.refuseGit(f.path, reason)
	}
	return nil
}

// objection says why a file may not go from one text to another, or returns "".
func (s *Set) objection(name string, r role, before, after string) string {
	line := strings.TrimRight(after, "\r\n")
	switch {
	case after == before:
	case r == config || r == options:
		return objectionToConfig(resolve.Dir(name), before, after)
	case r == pointer:
		return s.objectionToPointer(name, before, after)
	case r == commonDir && (line != "../.." || nameOf(resolve.Dir(resolve.Dir(name))) != "worktrees" || s.outerGitDir(file{path: name}) == ""):
		return "it would give the work tree another repository's hooks and settings"
	case r == strategy && !gitdata.IsWord(line):
		return "git would run it as a merge strategy"
	case r == todoList:
		known := gitdata.Commands(before)
		if slices.ContainsFunc(gitdata.Commands(after), func(command string) bool { return !slices.Contains(known, command) }) {
			return "git rebase --continue would run its exec line"
		}
	}
	return ""
}

// objectionToConfig requires all that is not harmless to stay as it is, and in its order.
func objectionToConfig(gitDir, before, after string) string {
	namesWorkTree := func(s gitdata.Setting) bool { return s.Key() == "core.worktree" }
	isHarmless := func(s gitdata.Setting) bool {
		return s.IsHarmless() || namesWorkTree(s) && isWorkTreeOf(gitDir, s.Value)
	}
	now, err := gitdata.ParseConfig(after)
	if err != nil {
		return "git could not read it: " + err.Error()
	}
	was, _ := gitdata.ParseConfig(before) // if git cannot read that, nothing in it was in force
	now, was = slices.DeleteFunc(now, isHarmless), slices.DeleteFunc(was, isHarmless)
	if strings.Contains(gitDir, "/modules/") && !slices.ContainsFunc(now, namesWorkTree) {
		was = slices.DeleteFunc(was, namesWorkTree) // git submodule deinit unsets it once the work tree is gone
	}
	for len(now) > 0 && len(was) > 0 && now[0] == was[0] {
		now, was = now[1:], was[1:]
	}
	changed := slices.Concat(now, was)
	if len(now) < len(was) {
		changed = was
	}
	if len(changed) == 0 {
		return ""
	}
	key := changed[0].Key()
	return fmt.Sprintf("it changes %s, which could make git run a program", key[:min(len(key), 200)])
}

// isWorkTreeOf reports whether a directory's own .git leads back to gitDir, as a submodule's does.
func isWorkTreeOf(gitDir, workTree string) bool {
	top := resolve.Describe(gitdata.From(gitDir, workTree))
	return top != nil && len(top.Symlinks) == 0 && gitdata.DirOf(top.Path) == gitDir
}

// objectionToPointer allows a .git file to lead only into the modules or worktrees of
// a guarded repository, by a path that cannot come to mean another place.
func (s *Set) objectionToPointer(name, before, after string) string {
	const elsewhere = "it would lead git to a directory that is not guarded"
	dir := resolve.Dir(name)
	written, isPointer := gitdata.PointerTarget(after)
	if !isPointer || written != path.Clean(written) || strings.ContainsAny(written, "\x00\r\n") {
		return elsewhere
	}
	target := resolve.Describe(gitdata.From(dir, written))
	if target == nil || len(target.Symlinks) > 0 {
		return elsewhere
	}
	if before != "" && !s.own.hasMade(file{}.id(name)) {
		if gitdata.DirOf(dir) != target.Path {
			return isGitsOwn
		}
		return ""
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
	// The repository must stay, or a symlink could take the place of a directory above it.
	if s.isBeneath(repository, dependencyDirs) {
		return elsewhere
	}
	s.own.forget(f.id(repository + "/config"))
	return ""
}
