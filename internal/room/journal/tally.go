package journal

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/room/journal/history"
)

// maxRunnable bounds the files that a tally names.
const maxRunnable = 8

// Tally counts the changes in a history, which may be nil. A directory that is not renamed is counted apart.
func Tally(h *history.History) *esauth.Changes {
	t := new(esauth.Changes)
	if h == nil {
		return t
	}
	counts := map[history.Effect]*int{
		history.Added: &t.Added, history.Modified: &t.Modified,
		history.Deleted: &t.Deleted, history.Renamed: &t.Renamed,
	}
	hasLostObjects, inGit := false, map[*history.Repository][]string{}
	for _, c := range h.Changes() {
		switch r := c.Slot.Repository; {
		case c.Slot.IsOptional:
			hasLostObjects = true
		case c.IsDir() && c.Effect != history.Renamed:
			t.Directories++
		case r != nil && !r.Dir.IsGone() && (c.From == nil || c.From.Repository == r):
			inGit[r] = append(inGit[r], strings.TrimPrefix(c.Path(), r.Path()+"/"))
		default:
			*counts[c.Effect]++
		}
		if c.Effect != history.Deleted && len(t.Runnable) < maxRunnable && mayRunOutside(c) {
			t.Runnable = append(t.Runnable, c.Path())
		}
	}
	for _, r := range h.Repositories {
		t.Git = append(t.Git, r.Describe()...)
		switch names := inGit[r]; {
		case names == nil:
		case r.IsMade && r.Dir.IsNew && path.Base(path.Dir(r.Path())) == "worktrees":
			t.Git = append(t.Git, "new work tree")
		case r.IsMade:
			t.Git = append(t.Git, "new repository")
		case len(names) == 1:
			t.Git = append(t.Git, names[0]+" changed")
		default:
			t.Git = append(t.Git, fmt.Sprintf("%d of its own files changed", len(names)))
		}
	}
	if hasLostObjects && t.Git == nil {
		t.Git = []string{"objects or reflogs repacked or removed"}
	}
	return t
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
func mayRunOutside(c history.Change) bool {
	canonical, left := c.Path(), &c.Slot.Is.Left
	isIn := func(dir string) bool { return strings.Contains(canonical+"/", dir) }
	if slices.ContainsFunc(installed, isIn) || path.Ext(canonical) == ".sample" {
		return false
	} else if left.IsDir() {
		// What a directory has brought along is not listed, so the directory stands for it.
		leadsTo := func(dir string) bool { return strings.HasPrefix(dir, "/"+path.Base(canonical)+"/") }
		isRunnable := slices.ContainsFunc(runnableDirs, isIn) || slices.ContainsFunc(runnableDirs, leadsTo)
		return c.Effect == history.Renamed && isRunnable
	}
	isScript := path.Ext(canonical) == ".sh" && left.Mode&0o111 != 0
	return slices.Contains(runnableNames, path.Base(canonical)) || slices.ContainsFunc(runnableDirs, isIn) || isScript
}
