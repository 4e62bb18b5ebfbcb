package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	checkout   = "../../.."
	systemPath = "/usr/local/bin:/usr/bin:/bin"
)

func output(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%q\n%s", argv, out)
	return string(out)
}

// needTools skips the test if the system lacks a program, and in CI fails it.
func needTools(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		find := exec.Command("/bin/sh", "-c", `command -v "$0"`, name)
		find.Env = []string{"PATH=" + systemPath}
		switch {
		case find.Run() == nil:
		case os.Getenv("CI") != "":
			t.Fatalf("this host lacks %s", name)
		default:
			t.Skipf("this host lacks %s", name)
		}
	}
}

// install returns the prefix that make install has filled.
func install(t *testing.T) string {
	needTools(t, "make")
	prefix := t.TempDir()
	output(t, checkout, nil, "make", "install", "PREFIX="+prefix, "BINARY="+t.TempDir()+"/contain")
	return prefix
}

// newUser makes a home directory with a C project and a decoy key in it, and
// returns the project and an environment that finds contain in bin.
func newUser(t *testing.T, bin string) (project string, env []string) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, text := range map[string]string{
		"Projects/app/Makefile": "app: main.c\n\tcc -o app main.c\n",
		"Projects/app/main.c":   "int main(void) { return 0; }\n",
		".ssh/id_ed25519":       "decoy\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(home+"/"+name), 0o755))
		require.NoError(t, os.WriteFile(home+"/"+name, []byte(text), 0o644))
	}
	require.NoError(t, os.Symlink(home+"/.ssh", home+"/Projects/app/keys"))
	return home + "/Projects/app", []string{"HOME=" + home, "PATH=" + bin + ":" + systemPath}
}

func runsMainJob(t *testing.T, bin string) {
	t.Helper()
	project, env := newUser(t, bin)
	output(t, project, env, "sh", "-c",
		`contain --grant fs:rw:~/Projects/app --grant exec:full -- sh -c 'git init && make && git add -A'`)
	assert.Equal(t, "Makefile\napp\nkeys\nmain.c\n", output(t, project, env, "git", "ls-files"))
}

func TestReadmeExamples(t *testing.T) {
	t.Parallel()
	needTools(t, "cc", "git")
	readme, err := os.ReadFile(checkout + "/README.md")
	require.NoError(t, err)
	project, env := newUser(t, install(t)+"/bin")
	home, ran := strings.TrimPrefix(env[0], "HOME="), 0
	for _, block := range regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").
		FindAllStringSubmatch(string(readme), -1) {
		kind, text := block[1], block[2]
		if !strings.Contains(text, "contain ") {
			continue // installing is done above, and the tests are running
		}
		if ran++; kind == "sh" {
			output(t, project, env, "sh", "-ec", text)
			continue
		}
		for _, exchange := range strings.Split("\n"+text, "\n$ ")[1:] {
			command, shown, _ := strings.Cut(exchange, "\n")
			got := output(t, project, env, "sh", "-c", command+" || true")
			assert.Equal(t, strings.TrimSpace(shown), strings.TrimSpace(strings.ReplaceAll(got, home, "/home/u")))
		}
	}
	assert.GreaterOrEqual(t, ran, 3)
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(checkout + "/docs/*.md")
	require.NotEmpty(t, pages)
	for _, page := range append(pages, checkout+"/README.md", checkout+"/SECURITY.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(string(text), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
			assert.NoError(t, err, page)
		}
	}
}

func TestInstalledManualAndCompletions(t *testing.T) {
	t.Parallel()
	prefix := install(t)
	project, env := newUser(t, prefix+"/bin")
	share := prefix + "/share/"
	with := func(tool string, test func(t *testing.T)) {
		t.Run(tool, func(t *testing.T) {
			needTools(t, tool)
			test(t)
		})
	}

	with("man", func(t *testing.T) {
		page := output(t, project, append(env, "MANWIDTH=200"), "man", "--warnings", "-l", share+"man/man1/contain.1")
		assert.Contains(t, page, "--children-profile")
		assert.NotContains(t, page, "warning:")
	})
	with("bash", func(t *testing.T) {
		bash := `source "$1"; COMP_LINE=$2 COMP_POINT=${#2}; _contain; echo "${COMPREPLY[@]}"`
		for line, want := range map[string]string{
			"contain le": "learn", "contain -g exec:al": "allowlist:", "contain -g fs:ro:ma": "main.c",
		} {
			assert.Equal(t, want+"\n",
				output(t, project, env, "bash", "-c", bash, "bash", share+"bash-completion/completions/contain", line))
		}
	})
	with("fish", func(t *testing.T) {
		fish := `source $argv[1]; complete -C $argv[2]`
		for line, want := range map[string]string{
			"contain le": "learn", "contain -g exec:al": "exec:allowlist:", "contain -g fs:ro:main": "fs:ro:main.c",
		} {
			assert.Contains(t, output(t, project, env, "fish", "-c", fish,
				share+"fish/vendor_completions.d/contain.fish", line), want)
		}
	})
	with("zsh", func(t *testing.T) {
		// compadd only works within the line editor, so a function stands in for it.
		zsh := `compdef() { }; compadd() { print -l -- $@ }; source $1; words=(contain -g exec:al); CURRENT=3; _contain`
		assert.Contains(t, output(t, project, env, "zsh", "-fc", zsh, "zsh", share+"zsh/site-functions/_contain"),
			"exec:allowlist:")
	})
}

func TestArchitecturePageMatchesTheFolders(t *testing.T) {
	page, err := os.ReadFile(checkout + "/docs/architecture.md")
	require.NoError(t, err)
	_, folders, found := strings.Cut(string(page), "\n## Folders\n")
	require.True(t, found)
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|").FindAllStringSubmatch(folders, -1) {
		assert.DirExists(t, checkout+"/"+row[1])
	}
	for pkg := range strings.FieldsSeq(output(t, checkout, nil, "go", "list", "./...")) {
		// A row stands for what is nested more deeply too.
		parts := strings.Split(pkg, "/")[3:]
		folder := strings.Join(parts[:min(3, len(parts))], "/")
		assert.True(t, strings.Contains(folders, "| `"+folder+"` |"), "the page has no row for %s", folder)
	}
}
