package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A projectJob is something that people do in a project, and that must work under -P at the first try.
type projectJob struct {
	tools string
	files map[string]string
	// ignored is what the job's own tools leave in the project.
	ignored string
	// setup runs outside, and then the project is committed. It and the other scripts have $SERVER, a loopback registry.
	setup string
	// serve starts anything else that the job needs, and returns more flags.
	serve func(f *fixture, env *[]string) []string

	dir      string
	flags    []string
	usesHost bool
	script   string
	want     string
	// check runs outside afterwards.
	check string
}

// prelude has fails, since set -e passes over a command that is negated.
const prelude = `set -e; fails() { if "$@" 2>/dev/null; then echo "$* has not failed"; exit 1; fi; }
`

// toolsVariable names the directory in which .ci/jobs has installed the tools that Debian lacks.
const toolsVariable = "CONTAIN_TEST_TOOLS"

func jobPath() string {
	tools := os.Getenv(toolsVariable)
	if tools == "" {
		return systemPath
	}
	return strings.ReplaceAll("@/npm/bin:@/node/bin:@/python/bin:@/go/bin:@/rust/bin:@/delve/bin:", "@", tools) + systemPath + ":" + tools + "/gradle/bin"
}

func runJobs(t *testing.T, jobs map[string]projectJob) {
	t.Parallel()
	for name, j := range jobs {
		t.Run(name, func(t *testing.T) { j.run(newFixture(t)) })
	}
}

func (j projectJob) run(f *fixture) {
	t := f.t
	server := f.newRegistry()
	env := []string{"PATH=" + jobPath(), "SERVER=" + server.URL, "TOOLS=" + os.Getenv(toolsVariable), "LANG=C.UTF-8", "CI=true"}
	for tool := range strings.FieldsSeq("git " + j.tools) {
		f.need(f.outside().env(env...).sh(`command -v "$1"`, tool).status == 0, tool)
	}
	f.write(f.home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n[init]\ndefaultBranch = main\n")
	f.write(f.home+"/.npmrc", "registry="+server.URL+"/npm/\naudit=false\nfund=false\nupdate-notifier=false\n")
	f.write(".gitignore", strings.ReplaceAll(".env "+j.ignored, " ", "\n")+"\n")
	for name, text := range j.files {
		f.write(name, text)
	}
	flags := append([]string{"-P"}, j.flags...)
	if j.serve != nil {
		flags = append(flags, j.serve(f, &env)...)
	}
	outside := f.outside().env(env...).patient()
	outside.sh("set -e; git init -q; git add -A; git commit -qm first\n" + j.setup + "\ncd " + f.project + "; git add -A; git commit -qm set-up --allow-empty").succeeds()
	decoys := []string{f.write(".env", secretText), f.write(f.home+"/.ssh/id_decoy", secretText), f.write("../sibling/notes", secretText), f.inHostsTmp()}
	if j.usesHost {
		flags = append(flags, mayConnect(server.Listener.Addr().String()))
	}

	contained := f.containOnly(flags...).env(env...).in(f.path(j.dir)).patient()
	r := contained.sh(prelude + j.script).succeeds()
	assert.Contains(t, r.stdout+r.stderr, j.want, "%v", r)
	t.Log(r.stderr)

	assert.Empty(t, outside.run("git", "status", "--porcelain").succeeds().stdout)
	outside.in(f.path(j.dir)).sh("set -e\n" + j.check).succeeds()
	assert.Equal(t, strings.Repeat(secretText, len(decoys)), outside.sh(`cat "$@"`, decoys...).stdout)
	contained.sh(`cat "$@"`, decoys...).exits(1).prints("")
}

// inHostsTmp makes a decoy directly in /tmp, where no granted path leads past it.
func (f *fixture) inHostsTmp() string {
	file, err := os.CreateTemp("/tmp", "decoy")
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
	f.t.Cleanup(func() { os.Remove(file.Name()) })
	return f.write(file.Name(), secretText)
}

// newRegistry serves the package dep for npm and for pip, and the repositories in the directory remotes.
func (f *fixture) newRegistry() *httptest.Server {
	f.write(f.root+"/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	f.write(f.root+"/package/index.js", "module.exports = 42\n")
	tarball := f.outside().run("tar", "-C", f.root, "-cz", "package").succeeds().stdout
	sum := sha512.Sum512([]byte(tarball))
	const wheelName = "dep-1.0.0-py3-none-any.whl"
	wheel := zipOf(f.t, map[string]string{
		"dep/__init__.py":                      "answer = 42\ndef main(): print('the answer is', answer)\n",
		"dep-1.0.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: dep\nVersion: 1.0.0\n",
		"dep-1.0.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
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
		return fmt.Sprintf(`{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
			"versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
			"dist": {"tarball": "http://%s/npm/dep/-/dep-1.0.0.tgz", "shasum": "%x", "integrity": "sha512-%s"}}}}`,
			host, sha1.Sum([]byte(tarball)), base64.StdEncoding.EncodeToString(sum[:]))
	})
	serve("/simple/dep/", "text/html", func(string) string { return `<a href="/files/` + wheelName + `">` + wheelName + `</a>` })
	serve("/files/"+wheelName, "application/octet-stream", func(string) string { return wheel })
	mux.Handle("/git/", &cgi.Handler{
		Path: "/usr/bin/git", Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + f.mkdir(f.root+"/remotes"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	})
	server := httptest.NewServer(mux)
	f.t.Cleanup(server.Close)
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

// startSSHAgent gives the user a key that only the agent holds, apart from its file in ~/.ssh.
func startSSHAgent(f *fixture, env *[]string) []string {
	f.needTools("ssh-agent")
	socket := f.mkdir(f.root+"/agent") + "/socket"
	f.outside().start("ssh-agent", "-D", "-a", socket).await("Agent pid")
	*env = append(*env, "SSH_AUTH_SOCK="+socket)
	f.mkdir(f.home + "/.ssh")
	f.outside().env(*env...).sh(`ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && ssh-add -q ~/.ssh/id_ed25519`).succeeds()
	return nil
}

// startSSHServer admits that key to git alone. Ssh takes its home from /etc/passwd, so git names the configuration.
func startSSHServer(f *fixture, env *[]string) []string {
	startSSHAgent(f, env)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	f.t.Cleanup(func() { listener.Close() })
	hostKey := f.serveGitOverSSH(listener, f.read(f.home+"/.ssh/id_ed25519.pub"))
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	f.write(f.home+"/.ssh/known_hosts", "[127.0.0.1]:"+port+" "+hostKey)
	f.write(f.home+"/.ssh/config", "Include "+f.home+"/.ssh/hosts/*\n")
	f.write(f.home+"/.ssh/hosts/forge", "Host forge\nHostName 127.0.0.1\nPort "+port+"\nUserKnownHostsFile "+f.home+"/.ssh/known_hosts\n")
	f.outside().run("git", "config", "--global", "core.sshCommand", "ssh -F "+f.home+"/.ssh/config").succeeds()
	return []string{mayConnect(listener.Addr().String())}
}

// askToEnd runs a command once the test's context is done.
func (f *fixture) askToEnd(name string, args ...string) {
	assert.NoError(f.t, exec.Command(name, args...).Run())
}
