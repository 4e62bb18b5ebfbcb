package journal

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/room/journal/history"
)

// maxNamed bounds each list of paths in a tally.
const maxNamed = 8

var (
	runnableNames = strings.Fields(`package.json Makefile GNUmakefile makefile justfile Justfile Taskfile.yml
		Rakefile Gemfile CMakeLists.txt configure setup.py pyproject.toml conftest.py tox.ini noxfile.py build.rs
		pom.xml build.gradle build.gradle.kts gradlew mvnw Dockerfile compose.yaml docker-compose.yml Jenkinsfile
		.gitlab-ci.yml .npmrc .yarnrc.yml .envrc .pre-commit-config.yaml .pnpmfile.cjs`)
	runnableDirs = strings.Fields(`/.github/workflows/ /.github/actions/ /.circleci/ /.git/hooks/ /.husky/ /.vscode/
		/.cargo/`)
	// programDirs are put on PATH by a package manager or a virtual environment.
	programDirs = strings.Fields("/node_modules/.bin/ /.venv/bin/ /venv/bin/")
	installed   = strings.Fields("/node_modules/ /site-packages/ /vendor/ /target/")
	// built are the usual names of build output, for a project whose ignore rules do not say.
	built = strings.Fields("dist build out .next .nuxt .output .svelte-kit CMakeFiles")
)

// runnable returns the changed paths that the user's tools are likely to run later, outside the sandbox.
func runnable(h *history.History, changes []history.Change) (paths []string) {
	generated := generatedFiles{h, map[string]*gitdata.Ignores{}}
	for _, c := range changes {
		if c.Effect == history.Deleted {
			continue
		}
		name := installedCode(c)
		if name == "" && mayRunOutside(c) && !generated.has(c) {
			name = c.Path()
		}
		if name != "" && !slices.Contains(paths, name) {
			if paths = append(paths, name); len(paths) == maxNamed {
				break
			}
		}
	}
	return paths
}

// installedCode returns the path to name for a part of an installation that runs with no import of a package, or "".
func installedCode(c history.Change) string {
	canonical := c.Path()
	if c.IsDir() && c.Effect != history.Renamed {
		return ""
	}
	for _, dir := range programDirs {
		if above, _, isIn := strings.Cut(canonical+"/", dir); isIn && !strings.Contains(above, "/node_modules/") {
			return path.Clean(above + dir)
		}
		// What a directory has brought along is not listed, so it may have brought the programs.
		if c.IsDir() && "/"+path.Base(canonical) == path.Dir(path.Clean(dir)) {
			programs := canonical + "/" + path.Base(dir)
			if _, err := resolve.Lstat(programs); err == nil && !strings.Contains(canonical, "/node_modules/") {
				return programs
			}
		}
	}
	// Python runs these at each start. Elsewhere the extension is that of a model's weights.
	if path.Ext(canonical) == ".pth" && strings.HasSuffix(path.Dir(canonical), "-packages") {
		return canonical
	}
	return ""
}

// mayRunOutside goes by a file's name. Installed packages are left out, since they are too many to name.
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

// generatedFiles recognizes build output. It has the ignore rules of each work tree.
type generatedFiles struct {
	history *history.History
	ignores map[string]*gitdata.Ignores
}

// has reports whether a change lies in a directory of build output: one that git ignores, or a new one with a usual
// name. The rules are those from before the session, which could otherwise keep any file out of the report.
// A file such as .envrc, and a directory such as .vscode, run outside even if git ignores them.
func (g generatedFiles) has(c history.Change) bool {
	canonical := c.Path()
	if slices.ContainsFunc(runnableDirs, func(dir string) bool { return strings.Contains(canonical, dir) }) {
		return false
	}
	top, _ := gitdata.Above(canonical)
	if top != "" && g.ignores[top] == nil {
		g.ignores[top] = gitdata.NewIgnores(top, g.history.OriginalAt)
	}
	for dir := resolve.Dir(canonical); dir != top && dir != "/"; dir = resolve.Dir(dir) {
		slot := g.history.Find(dir)
		isNew := slot != nil && slot.Was == nil
		isIgnored := top != "" && g.ignores[top].Names(dir, true)
		if isIgnored || isNew && slices.Contains(built, path.Base(dir)) {
			return true
		}
	}
	return false
}
