package journal

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// Effect is what became of a path, all changes taken together.
type Effect string

// The effects. A file that has only a new time, and a directory that has only other entries, have none.
const (
	Unchanged Effect = ""
	Added     Effect = "added"
	Modified  Effect = "modified"
	Deleted   Effect = "deleted"
	Renamed   Effect = "renamed"
)

// EffectOf does not know of renames, which take two paths. A directory that cannot be searched counts as changing all beneath it.
func EffectOf(e *Entry, now *State, hasSameContents bool) Effect {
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

// IsMoved reports whether a deleted entry's file may live on under another name. Once it has been saved, its inode may be another's.
func (j *Journal) IsMoved(e *Entry) bool { return e.IsFile() && !j.HasContents(e.File) }

// maxRunnable files are named in a tally.
const maxRunnable = 8

// tally counts the effects on all but directories.
type tally struct {
	esauth.Changes
	journal      *Journal
	gone, newest map[resolve.ID]bool
}

func (t *tally) add(e *Entry, now *State, hasSameContents bool) {
	effect := EffectOf(e, now, hasSameContents)
	if effect == Unchanged || (e.IsDir() || !e.Exists()) && (now.IsDir() || !now.Exists()) && !now.IsUnknown {
		if effect != Unchanged {
			t.Directories++
		}
		return
	}
	switch effect {
	case Added:
		t.Added++
		t.newest[now.ID()] = true
	case Deleted:
		t.Deleted++
		if t.journal.IsMoved(e) {
			t.gone[e.ID()] = true
		}
	default:
		t.Modified++
	}
	if effect != Deleted && len(t.Runnable) < maxRunnable && MayRunOutside(string(e.Path), now) {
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
	runnableNames = strings.Fields(`package.json Makefile GNUmakefile makefile justfile Justfile Taskfile.yml Rakefile Gemfile CMakeLists.txt configure
		setup.py pyproject.toml conftest.py tox.ini noxfile.py build.rs pom.xml build.gradle build.gradle.kts gradlew mvnw Dockerfile compose.yaml
		docker-compose.yml Jenkinsfile .gitlab-ci.yml .npmrc .yarnrc.yml .envrc .pre-commit-config.yaml`)
	runnableDirs = []string{"/.github/workflows/", "/.github/actions/", "/.circleci/", "/.git/hooks/", "/.husky/", "/.vscode/", "/.cargo/"}
	installed    = []string{"/node_modules/", "/site-packages/", "/vendor/", "/target/"}
)

// MayRunOutside reports whether a file is one that the user's tools are likely to run, later and uncontained. Installed packages are too many to name.
func MayRunOutside(canonical string, now *State) bool {
	isIn := func(dir string) bool { return strings.Contains(canonical, dir) }
	isScript := path.Ext(canonical) == ".sh" && now.Mode&0o111 != 0
	return !now.IsDir() && !slices.ContainsFunc(installed, isIn) && path.Ext(canonical) != ".sample" &&
		(slices.Contains(runnableNames, path.Base(canonical)) || slices.ContainsFunc(runnableDirs, isIn) || isScript)
}
