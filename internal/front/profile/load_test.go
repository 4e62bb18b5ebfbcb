package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// scratchHome is a home directory with a project in ~/app.
type scratchHome struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) scratchHome {
	h := scratchHome{t, resolve.Canonical(t.TempDir())}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", h.dir)
	h.write("app/file", "")
	return h
}

func (h scratchHome) write(name, text string) string {
	file := filepath.Join(h.dir, name)
	require.NoError(h.t, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(h.t, os.WriteFile(file, []byte(text), 0o755))
	return file
}

func (h scratchHome) profile(name, text string) string {
	return h.write(".config/contain/profiles/"+name+".toml", "version = 1\n"+text)
}

func (h scratchHome) load(references ...string) (*Set, error) {
	return Load(References(references, h.dir+"/app"), Run{Dir: h.dir + "/app", Project: h.dir + "/app"})
}

func (h scratchHome) grant(references ...string) (all grant.Grant) {
	set, err := h.load(references...)
	require.NoError(h.t, err)
	for _, p := range set.Profiles {
		all = all.Union(p.Grant)
	}
	return all
}

func (h scratchHome) shows(g grant.Grant, name string) bool {
	for _, facet := range g.Facets() {
		if facet.Kind() == grant.FS && resolve.Within(h.dir+"/"+name, resolve.Canonical(facet.Path())) {
			return true
		}
	}
	return false
}

func TestLoadPathsAndVariables(t *testing.T) {
	h := newHome(t)
	h.write("Mes données/$5", "")
	h.write("tool/file", "")
	t.Setenv("RELATIVE", "file")
	h.profile("p", `grants = ["fs:ro:~/Mes données/$$5", "fs:rw:file", "fs:ro:${dir:RELATIVE|~/tool}"]
		optional = ["fs:ro:~/absent", "fs:ro:${program:absent}", "pty:on"]`)
	assert.ElementsMatch(
		t,
		[]string{
			"fs:ro:" + h.dir + "/Mes données/$5",
			"fs:rw:" + h.dir + "/app/file",
			"fs:ro:" + h.dir + "/tool",
			"pty:on",
		},
		h.grant("p").Specs(),
	)
}

func TestLoadNamesTheLine(t *testing.T) {
	h := newHome(t)
	for text, want := range map[string]string{
		`grants = ["fs:ro:absent"]`:            "does not exist",
		`grants = ["fs:ro:${program:absent}"]`: "nothing on this host",
		`optional = ["fs:wr:/tmp"]`:            "fs:wr:/tmp",
		`optional = ["fs:ro:$HOME/x"]`:         "write $$",
		`optional = ["fs:ro:${HOME}/x"]`:       "unknown variable ${HOME}",
		`optional = ["fs:ro:${cache"]`:         "not closed",
		`create = ["exec:full"]`:               "create takes fs specs",
		`create = ["fs:rw:file"]`:              "not a directory",
		`env = ["A = b"]`:                      "env takes NAME",
		`env = ["AWS_*=x"]`:                    "env takes NAME",
		`symlinks = ["${cache}/../x -> /"]`:    "a symlink is written",
		`include = ["pyhton"]`:                 "did you mean python?",
		`include = ["p"]`:                      "cycle: p -> p",
	} {
		file := h.profile("p", text)
		_, err := h.load("p")
		assert.ErrorContains(t, err, file+":2: ", text)
		assert.ErrorContains(t, err, want)
	}
}

func TestIncludes(t *testing.T) {
	h := newHome(t)
	h.write("shared/base.toml", "version = 1\nenv = ['A=base']\nhardlinks = 'read'")
	h.write("shared/left.toml", "version = 1\ninclude = ['base.toml']")
	h.profile(
		"c",
		"include = ['c', '~/shared/left.toml', '../../../shared/base.toml']\nenv = ['A=mine']\nhardlinks = 'deny'",
	)
	set, err := h.load("c", "c")
	require.NoError(t, err)
	var names []string
	for _, p := range set.Profiles {
		names = append(names, p.Name)
	}
	assert.Equal(t, []string{"c", "base.toml", "~/shared/left.toml", userFile("c")}, names)
	assert.Equal(t, "[A=base A=mine]", fmt.Sprint(set.Env[len(set.Env)-2:]))
	assert.Equal(t, policy.ReadLinks, set.Hardlinks)

	h.write("shared/base.toml", "version = 1\ninclude = ['./left.toml']")
	_, err = h.load("c")
	assert.ErrorContains(
		t,
		err,
		"base.toml:2: the includes form a cycle: ~/shared/left.toml -> base.toml -> ./left.toml",
	)
}

func TestLimits(t *testing.T) {
	h := newHome(t)
	padding := strings.Repeat("#", maxFileSize-len("version = 1\n"))
	h.profile("full", padding)
	h.profile("over", padding+"#")
	require.NoError(t, syscall.Mkfifo(h.dir+"/fifo", 0o600))
	for i := range maxProfiles + 1 {
		h.profile(fmt.Sprint(i), fmt.Sprintf("include = ['%d']", i+1))
	}
	_, err := h.load("full")
	assert.NoError(t, err)
	for reference, want := range map[string]string{
		"over": "larger than 1 MiB", "~/fifo": "not a regular file", "./": "not a regular file", "0": "may load 256",
	} {
		_, err := h.load(reference)
		assert.ErrorContains(t, err, want)
	}
}

func TestToolchainsAreFoundWithoutCredentials(t *testing.T) {
	h := newHome(t)
	programs := []string{
		"sdk/go1/bin/go", ".asdf/shims/node", ".nvm/versions/node/v1/bin/node", "miniconda/bin/python3",
		".local/bin/python3", "bin/gcc", ".cargo/bin/cargo", "brew/Cellar/cmake/1/bin/cmake", "brew/bin/git",
	}
	parts := []string{
		"sdk/go1/src/runtime/a.go", "sdk/go1/pkg/tool/compile", ".asdf/installs/nodejs/1/bin/node",
		".nvm/versions/node/v1/lib/a.js", "miniconda/lib/python3/os.py", ".local/lib/python3/os.py", "brew/opt/zlib/a",
		"brew/etc/gitconfig", "go/pkg/mod/a", ".cargo/registry/cache/a", ".npm/_cacache/content-v2/a",
	}
	secrets := []string{
		".ssh/id_ed25519", ".netrc", ".npmrc", ".pypirc", ".git-credentials", ".config/git/credentials",
		".config/go/env", ".config/pip/pip.conf", ".cargo/credentials.toml", ".nvm/versions/node/v1/etc/npmrc",
		"miniconda/.condarc", "brew/etc/npmrc", "share/notes",
		".local/share/keyrings/login", ".local/share/uv/credentials/a", ".npm/_logs/a", ".cache/pip/a",
	}
	var path []string
	for _, name := range programs {
		path = append(path, filepath.Dir(h.write(name, "")))
	}
	t.Setenv("PATH", strings.Join(path, ":"))
	for _, name := range append(parts, secrets...) {
		h.write(name, "")
	}
	g := h.grant("git", "go", "node", "python", "rust", "c", "downloads")
	for _, name := range append(programs, parts...) {
		assert.True(t, h.shows(g, name), name)
	}
	for _, name := range secrets {
		assert.False(t, h.shows(g, name), name)
	}
	for _, facet := range g.Facets() {
		assert.NotEqual(t, grant.Net, facet.Kind())
		if facet.Mode() == grant.ReadWrite {
			assert.Contains(t, facet.Path(), h.dir+"/.cache/contain/app-")
		}
	}
}
