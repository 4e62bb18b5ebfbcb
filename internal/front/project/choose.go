package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/core/resolve"
)

// toolchain is a built-in profile that opens no host and no credential, so a project's own files may choose it.
type toolchain struct {
	profile string
	// commands and markers are patterns for names, separated by spaces.
	commands, markers string
}

var toolchains = []toolchain{
	{
		"c", "cc c++ gcc* g++* clang* make cmake ctest meson ninja ccache configure gdb valgrind",
		"Makefile GNUmakefile makefile CMakeLists.txt meson.build configure configure.ac",
	},
	{"go", "go gofmt gopls golangci-lint staticcheck dlv", "go.mod go.work"},
	{"java", "java javac jshell mvn mvnw gradle gradlew", "pom.xml build.gradle* settings.gradle*"},
	{"node", "node npm npx corepack pnpm pnpx yarn bun bunx tsc", "package.json"},
	{
		"python", "python python3* pip pip3 uv uvx poetry pytest tox ruff jupyter*",
		"pyproject.toml setup.py setup.cfg requirements*.txt environment.y*ml tox.ini pytest.ini Pipfile *.ipynb",
	},
	{"ruby", "ruby rake gem bundle bundler rspec rails", "Gemfile Rakefile *.gemspec"},
	{"rust", "cargo rustc rustdoc", "Cargo.toml"},
	{"browser", "chromium chromium-browser google-chrome* firefox playwright", "playwright.config.*"},
}

// ToolchainOf returns the profile that a command's name chooses, or "".
func ToolchainOf(command string) string {
	for _, t := range toolchains {
		if matches(strings.Fields(t.commands), command) {
			return t.profile
		}
	}
	return ""
}

// IsMarked reports whether a project is a repository, or has a toolchain's files.
func IsMarked(dir, root string) bool {
	return ownerOf(root+"/.git") >= 0 || Choose("", dir, root) != nil
}

// Choice is a profile, and the command or file that chose it.
type Choice struct{ Profile, Reason string }

// Choose returns the toolchains for a command that starts in a canonical directory of a project.
func Choose(command, dir, root string) (chosen []Choice) {
	files := markerSearch.Files(dir, root)
	for _, t := range toolchains {
		markers := strings.Fields(t.markers)
		if matches(strings.Fields(t.commands), command) {
			chosen = append(chosen, Choice{t.profile, "the command"})
		} else if i := slices.IndexFunc(files, func(file string) bool { return matches(markers, file) }); i >= 0 {
			chosen = append(chosen, Choice{t.profile, strings.TrimPrefix(files[i], root+"/")})
		}
	}
	return chosen
}

// matches takes patterns with one * at most. It is asked of thousands of names at each start.
func matches(patterns []string, file string) bool {
	name := filepath.Base(file)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		before, after, hasStar := strings.Cut(pattern, "*")
		return name == pattern ||
			hasStar && strings.HasPrefix(name, before) && strings.HasSuffix(name[len(before):], after)
	})
}

// Search bounds a search of a project, so that it is as quick in a large tree as in a small one.
type Search struct {
	// MaxDirs and MaxEntries, of one directory, apply only beneath the starting points.
	MaxDirs, MaxEntries int
	// Skipped are names of directories that are not entered. Nor is a symlink, or a name that starts with a dot.
	Skipped []string
}

var markerSearch = Search{64, 512, []string{"node_modules", "vendor", "venv", "target", "build", "dist", "testdata"}}

// Files returns the files in the directories from dir up to the root, and in two levels beneath dir and the root, where
// a monorepo has its parts. The nearest come first, and a file may be repeated.
func (s Search) Files(dir, root string) (files []string) {
	const maxDepth, maxStartEntries = 2, 1 << 14
	type place struct {
		dir   string
		depth int
	}
	queue := []place{{dir, 0}}
	for up := dir; up != root && resolve.Within(up, root); {
		up = filepath.Dir(up)
		queue = append(queue, place{up, maxDepth})
	}
	queue[len(queue)-1].depth = 0
	starts := len(queue)
	for i := 0; i < len(queue); i++ {
		limit := s.MaxEntries
		if i < starts {
			limit = maxStartEntries
		}
		for _, entry := range Entries(queue[i].dir, limit) {
			name := filepath.Join(queue[i].dir, entry.Name())
			isSkipped := entry.Name()[0] == '.' || slices.Contains(s.Skipped, entry.Name())
			if !entry.IsDir() {
				files = append(files, name)
			} else if queue[i].depth < maxDepth && len(queue) < starts+s.MaxDirs && !isSkipped {
				queue = append(queue, place{name, queue[i].depth + 1})
			}
		}
	}
	return files
}

// Entries returns up to limit entries of a directory, sorted by name. It returns none for a symlink.
func Entries(dir string, limit int) []os.DirEntry {
	opened, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer opened.Close()
	entries, _ := opened.ReadDir(limit)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// Agent returns the profile of the coding agent that a command is, or "".
func Agent(command string) string {
	name := filepath.Base(command)
	if slices.Contains([]string{"aider", "claude", "codex", "gemini", "opencode"}, name) {
		return name
	}
	return ""
}

// IsShell reports whether a command line opens a shell to type in.
func IsShell(argv []string) bool {
	isScript := func(arg string) bool { return !slices.Contains([]string{"-i", "-l", "--login"}, arg) }
	isShell := len(argv) > 0 && matches([]string{"bash", "zsh"}, argv[0]) && !slices.ContainsFunc(argv[1:], isScript)
	return isShell || len(argv) > 0 && filepath.Base(argv[0]) == "tmux"
}
