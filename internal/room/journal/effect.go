package journal

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// Effect is the net result of a session's changes to a path.
type Effect string

// A file that has only a new time, and a directory that has only other entries, are Unchanged.
const (
	Unchanged Effect = ""
	Added     Effect = "added"
	Modified  Effect = "modified"
	Deleted   Effect = "deleted"
	Renamed   Effect = "renamed"
)

// EffectOf never returns Renamed, which takes two paths. A path beneath an unsearchable directory counts as changed.
func EffectOf(e *Original, now *State, hasSameContents bool) Effect {
	switch {
	case now.IsUnknown && !e.Exists():
		return Added
	case now.IsUnknown:
		return Modified
	case !e.Exists() && !now.Exists(), hasSameContents && e.LooksLike(now):
		return Unchanged
	case !e.Exists():
		return Added
	case !now.Exists():
		return Deleted
	}
	return Modified
}

// IsMoved reports whether a deleted path's file may live on under another name. A saved file's inode may be reused.
func (j *Journal) IsMoved(e *Original) bool { return e.IsFile() && !j.HasContents(e.File) }

// maxRunnable bounds the files that a tally names.
const maxRunnable = 8

// tally counts the effects of a session. Directories are counted apart from other files.
type tally struct {
	esauth.Changes
	journal      *Journal
	gone, newest map[resolve.ID]bool
}

func (t *tally) add(e *Original, now *State, hasSameContents bool) {
	effect := EffectOf(e, now, hasSameContents)
	isDirectory := (e.IsDir() || !e.Exists()) && (now.IsDir() || !now.Exists()) && !now.IsUnknown
	switch {
	case effect == Unchanged:
		return
	case isDirectory:
		t.Directories++
		return
	case effect == Added:
		t.Added++
		t.newest[now.ID()] = true
	case effect == Deleted:
		t.Deleted++
		if t.journal.IsMoved(e) {
			t.gone[e.ID()] = true
		}
	default:
		t.Modified++
	}
	if effect != Deleted && len(t.Runnable) < maxRunnable && mayRunOutside(string(e.Path), now) {
		t.Runnable = append(t.Runnable, string(e.Path))
	}
}

func (t *tally) total() *esauth.Changes {
	for id := range t.gone {
		if t.newest[id] {
			t.Added, t.Deleted, t.Renamed = t.Added-1, t.Deleted-1, t.Renamed+1
		}
	}
	return &t.Changes
}

var (
	runnableNames = strings.Fields(`package.json Makefile GNUmakefile makefile justfile Justfile Taskfile.yml
		Rakefile Gemfile CMakeLists.txt configure setup.py pyproject.toml conftest.py tox.ini noxfile.py build.rs
		pom.xml build.gradle build.gradle.kts gradlew mvnw Dockerfile compose.yaml docker-compose.yml Jenkinsfile
		.gitlab-ci.yml .npmrc .yarnrc.yml .envrc .pre-commit-config.yaml`)
	runnableDirs = strings.Fields(`/.github/workflows/ /.github/actions/ /.circleci/ /.git/hooks/ /.husky/ /.vscode/
		/.cargo/`)
	installed = []string{"/node_modules/", "/site-packages/", "/vendor/", "/target/"}
)

// mayRunOutside reports whether the user's tools are likely to run a file later, outside the sandbox. Installed
// packages are left out, since they are too many to name.
func mayRunOutside(canonical string, now *State) bool {
	isIn := func(dir string) bool { return strings.Contains(canonical, dir) }
	isScript := path.Ext(canonical) == ".sh" && now.Mode&0o111 != 0
	return !now.IsDir() && !slices.ContainsFunc(installed, isIn) && path.Ext(canonical) != ".sample" &&
		(slices.Contains(runnableNames, path.Base(canonical)) || slices.ContainsFunc(runnableDirs, isIn) || isScript)
}
