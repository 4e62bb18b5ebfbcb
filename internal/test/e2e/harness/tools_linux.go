package harness

import (
	"archive/zip"
	"bytes"
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// NewRegistry serves the package dep for npm and for pip, and the repositories in the directory remotes.
func (f *Fixture) NewRegistry() *httptest.Server {
	f.Write(f.Root+"/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	f.Write(f.Root+"/package/index.js", "module.exports = 42\n")
	tarball := f.Outside().Run("tar", "-C", f.Root, "-cz", "package").Succeeds().Stdout
	sum := sha512.Sum512([]byte(tarball))
	const wheelName = "dep-1.0.0-py3-none-any.whl"
	wheel := zipOf(f.T, map[string]string{
		"dep/__init__.py":              "answer = 42\ndef main(): print('the answer is', answer)\n",
		"dep-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0.0\n",
		"dep-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\n" +
			"Tag: py3-none-any\n",
		"dep-1.0.0.dist-info/entry_points.txt": "[console_scripts]\ndep = dep:main\n",
		"dep-1.0.0.dist-info/RECORD":           "",
	})

	mux := http.NewServeMux()
	serve := func(path, kind string, text func(host string) string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", kind)
			w.Header().Set("Cache-Control", "max-age=3600")
			fmt.Fprint(w, text(r.Host))
		})
	}
	serve("/npm/dep/-/dep-1.0.0.tgz", "application/octet-stream", func(string) string { return tarball })
	serve("/npm/dep", "application/json", func(host string) string {
		return fmt.Sprintf(
			`{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
			"versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
			"dist": {"tarball": "http://%s/npm/dep/-/dep-1.0.0.tgz", "shasum": "%x", "integrity": "sha512-%s"}}}}`,
			host, sha1.Sum([]byte(tarball)), base64.StdEncoding.EncodeToString(sum[:]))
	})
	serve("/simple/dep/", "text/html", func(string) string {
		return `<a href="/files/` + wheelName + `">` + wheelName + `</a>`
	})
	serve("/files/"+wheelName, "application/octet-stream", func(string) string { return wheel })
	mux.Handle("/git/", &cgi.Handler{
		Path: "/usr/bin/git", Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + f.Mkdir(f.Root+"/remotes"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	})
	server := httptest.NewServer(mux)
	f.T.Cleanup(server.Close)
	return server
}

func zipOf(t *testing.T, files map[string]string) string {
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	for name, text := range files {
		file, err := zipper.Create(name)
		require.NoError(t, err)
		fmt.Fprint(file, text)
	}
	require.NoError(t, zipper.Close())
	return archive.String()
}

const (
	WithDep   = `{"name": "app", "version": "1.0.0", "license": "MIT", "dependencies": {"dep": "1.0.0"}}`
	UsesDep   = `node -p '"the answer is " + require("dep")'`
	DepAnswer = "the answer is 42"
)

// SameAsOutside runs a script on two copies of a project, one of them with only the project and exec:full granted.
func SameAsOutside(t *testing.T, tools string, files map[string]string, script string) (*Fixture, Result) {
	t.Helper()
	f, twin := NewFixture(t), NewSerialFixture(t)
	f.NeedTools(strings.Fields(tools)...)
	for name, text := range files {
		f.Write(name, text)
		twin.Write(name, text)
	}
	outside := twin.Outside().Slow().Sh("set -e\n" + script).Succeeds()
	require.NotEmpty(t, outside.Stdout)
	return f, f.Contain(ExecFull).Slow().Sh("set -e\n" + script).Succeeds().Prints(outside.Stdout)
}

var CProject = map[string]string{
	"Makefile": "hello: main.o greet.o\n\tgcc -o $@ $^\n%.o: %.c\n\tgcc -O1 -c $<\n",
	"main.c":   "void greet(void);\nint main(void) { greet(); }\n",
	"greet.c":  "#include <stdio.h>\nvoid greet(void) { puts(tmpfile() ? \"hello\" : \"no tmpfile\"); }\n",
}
