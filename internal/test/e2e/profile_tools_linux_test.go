package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each test here installs a toolchain in the scratch home as its version manager
// would, downloads a dependency outside the sandbox, and takes the source away.

func withProfile(name string) string { return "--profile=" + name }

func pathWith(dirs ...string) string { return "PATH=" + strings.Join(append(dirs, systemPath), ":") }

// keepsToItself checks that a profile neither shows a token nor lets a download cache be changed.
func (f *fixture) keepsToItself(contained runner, token, cache string) {
	f.t.Helper()
	f.write(token, secretText)
	unchanged := f.guard(cache)
	r := contained.sh(`cat "$1" || echo hidden; touch "$2/poison" || echo refused`, token, cache).prints("hidden\nrefused\n")
	r.blocked("read", token)
	unchanged()
	contained.flags = append([]string{ro(token), rw(cache)}, contained.flags...)
	contained.sh(`cat "$1" && touch "$2/poison"`, token, cache).succeeds().prints(secretText)
}

func TestToolsProfileC(t *testing.T) {
	f := newFixture(t)
	f.needTools("make", "gcc")
	for name, text := range cProject {
		f.write(name, text)
	}
	prefix := f.home + "/opt/gcc"
	f.write(prefix+"/lib/banner", "compiling\n")
	f.writeProgram(prefix+"/bin/gcc", "#!/bin/sh\ncat "+prefix+"/lib/banner && exec /usr/bin/gcc \"$@\"\n")
	r := f.contain(withProfile("c")).env(pathWith(prefix + "/bin")).patient().sh("make -s && ./hello").succeeds()
	assert.Empty(t, r.prints("compiling\ncompiling\ncompiling\nhello\n").stderr)
}

func TestToolsProfileGo(t *testing.T) {
	f := newFixture(t)
	installed, err := exec.LookPath("go")
	f.need(err == nil, "go")
	f.needTools("tar")
	goroot := f.mkdir(f.home + "/sdk/go1")
	f.outside().patient().sh(`tar -C "$("$1" env GOROOT)" -ch --exclude=testdata --exclude='*_test.go' --exclude=src/cmd \
		bin/go go.env VERSION pkg src | tar -C "$2" -x --no-same-owner && chmod -R u+w "$2"`, installed, goroot).succeeds()

	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	file, err := zipper.Create("example.test/dep@v1.0.0/dep.go")
	require.NoError(t, err)
	fmt.Fprint(file, "package dep\n\nconst Answer = 42\n")
	require.NoError(t, zipper.Close())
	proxy := f.root + "/proxy"
	f.write(proxy+"/example.test/dep/@v/v1.0.0.zip", archive.String())
	f.write(proxy+"/example.test/dep/@v/v1.0.0.mod", "module example.test/dep\n")
	f.write(proxy+"/example.test/dep/@v/v1.0.0.info", `{"Version":"v1.0.0"}`)

	f.write("go.mod", "module app\n\ngo 1.22\n\nrequire example.test/dep v1.0.0\n")
	f.write("app_test.go", `package app
import ("testing"; "example.test/dep")
func TestAnswer(t *testing.T) { t.Log("the answer is", dep.Answer) }`)
	modules := f.home + "/moved/mod"
	settings := f.write(f.home+"/.config/go/env", "GOMODCACHE="+modules+"\nGOFLAGS=-modcacherw\n")
	f.write(f.home+"/.config/go/telemetry/mode", "off")
	path := pathWith(goroot + "/bin")
	f.outside().env(path, "GOPROXY=file://"+proxy, "GOSUMDB=off").sh("go mod tidy").succeeds()

	own := f.contain(withProfile("go"), withProfile("downloads"), ro(proxy), "--env=GOPROXY=file://"+proxy).env(path)
	own.sh(`go mod download && go list -m -f '{{.Dir}}' example.test/dep | grep -c /.cache/contain/`).succeeds().prints("1\n")
	require.NoError(t, os.RemoveAll(proxy))

	contained := f.contain(withProfile("go")).env(path).patient()
	unchanged := f.guard(f.mkdir(f.home + "/.cache/go-build"))
	r := contained.run("go", "test", "-v", "-vet=off", "./...").succeeds()
	assert.Contains(t, r.stdout, "the answer is 42")
	assert.Empty(t, r.stderr)
	unchanged()
	assert.NotZero(t, contained.run("cat", settings).status)
	f.keepsToItself(contained, f.home+"/.netrc", modules)
}

func TestToolsProfileNode(t *testing.T) {
	f := newFixture(t)
	f.needTools("node", "npm", "tar")
	bin := f.mkdir(f.home + "/.nvm/versions/node/v20/bin")
	f.mkdir(bin + "/../lib")
	f.outside().sh(`cp "$(command -v node)" "$1"`, bin).succeeds()

	f.write(f.root+"/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	f.write(f.root+"/package/index.js", "module.exports = 42\n")
	tarball := f.outside().run("tar", "-C", f.root, "-cz", "package").succeeds().stdout
	sum := sha512.Sum512([]byte(tarball))
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Authorization")
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			fmt.Fprint(w, tarball)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
			"dist": {"tarball": "http://%s/dep.tgz", "integrity": "sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
	}))
	defer registry.Close()
	f.write(f.home+"/.npmrc", "registry = "+registry.URL+"\naudit=false\nupdate-notifier=false\n//"+registry.Listener.Addr().String()+"/:_authToken=decoy-token\n")
	f.write("package.json", `{"dependencies": {"dep": "1.0.0"}, "scripts": {"test": "node main.js"}}`)
	f.write("main.js", `console.log(require("dep"), process.execPath)`)
	want := "42 " + bin + "/node\n"
	f.outside().env(pathWith(bin)).patient().sh("npm install && rm -r node_modules").succeeds()

	unchanged := f.guard(f.home + "/.npm")
	online := f.contain(withProfile("node"), "--grant=net:connect:"+registry.Listener.Addr().String()).env(pathWith(bin)).patient()
	online.sh("npm -s ci && npm -s test && rm -r node_modules").succeeds().prints(want)
	registry.Close()
	contained := f.contain(withProfile("node")).env(pathWith(bin)).patient()
	assert.Empty(t, contained.sh("npm -s ci && npm -s test").succeeds().prints(want).stderr)
	// With no lockfile npm needs its index, where it has recorded the token.
	f.outside().run("grep", "-rq", "decoy-token", f.home+"/.npm/_cacache/index-v5").succeeds()
	f.asProject().env(pathWith(bin)).patient().sh(`rm -r node_modules package-lock.json && npm -s install --offline && ! grep -r decoy-token "$npm_config_cache"`).succeeds()
	unchanged()
	f.keepsToItself(contained, f.home+"/.npmrc", f.home+"/.npm/_cacache/content-v2")
}

func TestToolsProfilePython(t *testing.T) {
	f := newFixture(t)
	f.needTools("/usr/bin/python3")
	pyenv := f.home + "/.pyenv"
	version := pyenv + "/versions/3"
	f.outside().patient().sh(`mkdir -p "$1/bin" "$1/lib" && cp /usr/bin/python3 "$1/bin" &&
		cp -RL "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" "$1/lib"`, version).succeeds()
	f.writeProgram(pyenv+"/shims/python3", "#!/bin/sh\nexec "+pyenv+"/libexec/pyenv \"$@\"\n")
	f.writeProgram(pyenv+"/libexec/pyenv", "#!/bin/sh\nexec "+pyenv+"/versions/$(cat .python-version)/bin/python3 \"$@\"\n")
	f.write(".python-version", "3")
	path := pathWith(pyenv + "/shims")
	site := f.outside().env(path).sh("python3 -m site --user-site").succeeds().answer()
	f.write(site+"/dep.py", "answer = 42\n")

	contained := f.contain(withProfile("python")).env(path).patient()
	r := contained.sh(`python3 -c 'import dep, sys; print(dep.answer, sys.prefix)' &&
		python3 -m venv --without-pip .venv && .venv/bin/python -c 'import sys; print(sys.base_prefix)'`).succeeds()
	assert.Empty(t, r.prints("42 "+version+"\n"+version+"\n").stderr)
	f.keepsToItself(contained, f.home+"/.local/share/python_keyring/keyring_pass.cfg", site)

	// The project picks among the installed versions, and cannot add one.
	f.writeProgram(f.decoy+"/bin/python3", "#!/bin/sh\ncat "+f.secret+"\n")
	f.write(".python-version", "../../../decoy")
	f.outside().env(path).sh("python3").prints(secretText)
	assert.NotZero(t, contained.run("python3").prints("").status)
}

func TestToolsProfileRust(t *testing.T) {
	f := newFixture(t)
	f.needTools("cargo", "rustc", "cc", "git", "tar")
	toolchain := f.mkdir(f.home + "/.rustup/toolchains/stable/bin")
	f.outside().sh(`cp "$(command -v cargo)" "$1"`, toolchain).succeeds()
	f.writeProgram(f.home+"/.cargo/bin/rustup", "#!/bin/sh\nexec "+toolchain+"/${0##*/} \"$@\"\n")
	f.symlink("rustup", f.home+"/.cargo/bin/cargo")

	registry := f.root + "/registry"
	f.write(registry+"/dep-1.0.0/Cargo.toml", "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n")
	f.write(registry+"/dep-1.0.0/src/lib.rs", "pub const ANSWER: u8 = 42;\n")
	crate := f.outside().run("tar", "-C", registry, "-cz", "dep-1.0.0").succeeds().stdout
	f.write(registry+"/crates/dep/1.0.0/download", crate)
	f.write(registry+"/index/config.json", `{"dl": "file://`+registry+`/crates"}`)
	f.write(registry+"/index/3/d/dep",
		fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))))
	f.outside().sh(`cd "$1" && git init -q && git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm index`, registry+"/index").succeeds()
	f.write(f.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"file://"+registry+"/index\"\n")

	f.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[dependencies]\ndep = \"1\"\n")
	f.write("src/main.rs", `fn main() { println!("{}", dep::ANSWER) }`)
	path := pathWith(f.home + "/.cargo/bin")
	f.outside().env(path).patient().sh("cargo build").succeeds()
	require.NoError(t, os.RemoveAll(registry))

	unchanged := f.guard(f.home + "/.cargo")
	contained := f.contain(withProfile("rust")).env(path).patient()
	assert.NotContains(t, contained.run("cargo", "run").succeeds().prints("42\n").stderr, "Compiling")
	contained.sh("rm -r target && cargo run -q").succeeds().prints("42\n")
	f.contain(withProfile("rust"), "--fast").env(path).patient().run("cargo", "run", "-q").succeeds().prints("42\n")
	unchanged()
	f.keepsToItself(contained, f.home+"/.cargo/credentials.toml", f.home+"/.cargo/registry/cache")
}
