package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
)

// toolchain is a built-in profile that opens no host and no credential, so a project's own files may choose it.
type toolchain struct {
	profile string
	// Both are patterns for names, separated by spaces.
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
	files := nearbyFiles(dir, root)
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
		return name == pattern || hasStar && strings.HasPrefix(name, before) && strings.HasSuffix(name[len(before):], after)
	})
}

// These keep the search as quick in a large tree as in a small one.
const (
	maxDepth   = 2
	maxDirs    = 64
	maxEntries = 512 // of one directory beneath the root
)

// nearbyFiles lists the directories from dir up to the root, and those a little beneath both, where a monorepo has its parts.
func nearbyFiles(dir, root string) (files []string) {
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
	onTheWay := len(queue)
	for i := 0; i < len(queue); i++ {
		limit := maxEntries
		if i < onTheWay {
			limit *= 32
		}
		for _, entry := range list(queue[i].dir, limit) {
			name := filepath.Join(queue[i].dir, entry.Name())
			if !entry.IsDir() {
				files = append(files, name)
			} else if queue[i].depth < maxDepth && len(queue) < onTheWay+maxDirs && isSource(entry.Name()) {
				queue = append(queue, place{name, queue[i].depth + 1})
			}
		}
	}
	return files
}

func list(dir string, limit int) []os.DirEntry {
	opened, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer opened.Close()
	entries, _ := opened.ReadDir(limit)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func isSource(dir string) bool {
	return !strings.HasPrefix(dir, ".") && !slices.Contains([]string{"node_modules", "vendor", "venv", "target", "build", "dist", "testdata"}, dir)
}

// Agent returns the profile of the coding agent that a command is, or "".
func Agent(command string) string {
	if name := filepath.Base(command); slices.Contains([]string{"aider", "claude", "codex", "gemini", "opencode"}, name) {
		return name
	}
	return ""
}

// IsShell reports whether a command line opens a shell to type in.
func IsShell(argv []string) bool {
	isScript := func(arg string) bool { return !slices.Contains([]string{"-i", "-l", "--login"}, arg) }
	return len(argv) > 0 && (matches([]string{"tmux"}, argv[0]) || matches([]string{"bash", "zsh"}, argv[0]) && !slices.ContainsFunc(argv[1:], isScript))
}
