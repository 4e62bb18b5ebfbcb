package guard

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/mask"
)

// This file says which held changes are harmless by their contents, and so need not wait for the user.

// Judges implements policy.Holder.
func (s *Set) Judges(canonical string) bool {
	f := file{path: canonical, kind: unix.S_IFREG}
	return s.heldBy(f) == nil && (s.listedRole(f).isJudged() || s.isKeyFile(canonical))
}

// isKeyFile reports whether a file is masked as a key. Most such files have only certificates, and no tool obeys those.
func (s *Set) isKeyFile(canonical string) bool {
	_, format := s.maskOf(canonical, nil)
	return format == mask.FormatOf("key.pem")
}

// Harmless implements policy.Holder.
func (s *Set) Harmless(canonical string, e policy.Edit) (text string, isAny bool) {
	f := file{path: canonical, kind: unix.S_IFREG}
	r := s.listedRole(f)
	switch {
	case !s.Judges(canonical), s.completes(f) && s.gathered(resolve.Dir(canonical)) == nil:
		return e.Real, false
	case !r.isJudged():
		return e.New, true // the layer publishes no file that has secrets
	}
	return s.harmless(canonical, r, e)
}

func (s *Set) harmless(canonical string, r role, e policy.Edit) (text string, isAny bool) {
	line, dir := strings.TrimRight(e.New, "\r\n"), resolve.Dir(canonical)
	switch r {
	case config:
		return s.harmlessSettings(canonical, e)
	case options:
		settings, err := gitdata.ParseConfig(e.New)
		isAny = err == nil && all(settings, gitdata.Setting.IsHarmless)
	case pointer:
		isAny = s.isHarmlessPointer(dir, e)
	case commonDir:
		isAny = line == "../.." && isWorkTreeRecord(dir) && outerGitDir(canonical) != ""
	case strategy:
		isAny = line == "" || gitdata.IsStrategy(line)
	case applyOptions:
		isAny = gitdata.AreApplyOptions(e.New)
	case tableList:
		isAny = gitdata.IsTableList(e.New)
	case todoList:
		known := gitdata.Commands(e.Real)
		isAny = all(gitdata.Commands(e.New), func(command string) bool { return slices.Contains(known, command) })
	}
	if !isAny {
		return e.Real, false
	}
	return e.New, true
}

func all[T any](list []T, test func(T) bool) bool {
	return !slices.ContainsFunc(list, func(each T) bool { return !test(each) })
}

// isHarmlessPointer lets a .git file lead only into the modules or worktrees of a repository that is held, by a path
// that cannot come to mean another place. The session could replace any other repository by a symlink.
func (s *Set) isHarmlessPointer(dir string, e policy.Edit) bool {
	written, isPointer := gitdir.PointerTarget(e.New)
	if !isPointer || written != path.Clean(written) || strings.ContainsAny(written, "\x00\r\n") {
		return false
	}
	target := resolve.Describe(gitdir.From(dir, written))
	if target == nil || len(target.Symlinks) > 0 {
		return false
	} else if e.Real != "" {
		return gitdir.DirOf(dir) == target.Path
	}
	repository := outerGitDir(target.Path)
	isRecord := resolve.Within(target.Path, repository+"/modules") ||
		resolve.Within(target.Path, repository+"/worktrees")
	top := strings.TrimSuffix(repository, "/.git")
	staysInPlace := resolve.Within(dir, top) || s.leadsToDir(top) || !s.place.Writable(resolve.Dir(top))
	return repository != "" && isRecord && staysInPlace && s.guardsGitAt(file{path: target.Path}) &&
		mayExist(repository+"/config") && !wouldFreeFiles(dir) &&
		!s.hasPlantedHook(dir, s.gitUser().Read(
			gitdata.CommonDir(target.Path)+"/config", repository+"/config").Settings)
}
