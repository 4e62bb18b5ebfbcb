package profile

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

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// Each test here installs a toolchain in the scratch home as its version manager
// would, downloads a dependency outside the sandbox, and takes the source away.

func pathWith(dirs ...string) string { return "PATH=" + strings.Join(append(dirs, SystemPath), ":") }

// checkProfileIsNarrow checks that a profile neither shows a token nor lets a download cache be changed.
func checkProfileIsNarrow(f *Fixture, contained Runner, token, cache string) {
	f.T.Helper()
	f.Write(token, SecretText)
	unchanged := f.ExpectUnchanged(cache)
	r := contained.Sh(`cat "$1" || echo hidden; touch "$2/poison" || echo refused`, token, cache).
		Prints("hidden\nrefused\n")
	r.Blocked("read", token)
	unchanged()
	contained.Flags = append([]string{RO(token), RW(cache)}, contained.Flags...)
	contained.Sh(`cat "$1" && touch "$2/poison"`, token, cache).Succeeds().Prints(SecretText)
}

func TestToolsProfileC(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("make", "gcc")
	for name, text := range CProject {
		f.Write(name, text)
	}
	prefix := f.Home + "/opt/gcc"
	f.Write(prefix+"/lib/banner", "compiling\n")
	f.WriteProgram(prefix+"/bin/gcc", "#!/bin/sh\ncat "+prefix+"/lib/banner && exec /usr/bin/gcc \"$@\"\n")
	r := f.Contain(WithProfile("c")).Env(pathWith(prefix + "/bin")).Slow().Sh("make -s && ./hello").Succeeds()
	assert.Empty(t, r.Prints("compiling\ncompiling\ncompiling\nhello\n").Stderr)
}

func TestToolsProfileGo(t *testing.T) {
	f := NewFixture(t)
	installed, err := exec.LookPath("go")
	f.Need(err == nil, "go")
	f.NeedTools("tar")
	goroot := f.Mkdir(f.Home + "/sdk/go1")
	f.Outside().Slow().Sh(`tar -C "$("$1" env GOROOT)" -ch --exclude=testdata --exclude='*_test.go' --exclude=src/cmd \
		bin/go go.env VERSION pkg src | tar -C "$2" -x --no-same-owner && chmod -R u+w "$2"`,
		installed, goroot).Succeeds()

	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	file, err := zipper.Create("example.test/dep@v1.0.0/dep.go")
	require.NoError(t, err)
	fmt.Fprint(file, "package dep\n\nconst Answer = 42\n")
	require.NoError(t, zipper.Close())
	proxy := f.Root + "/proxy"
	f.Write(proxy+"/example.test/dep/@v/v1.0.0.zip", archive.String())
	f.Write(proxy+"/example.test/dep/@v/v1.0.0.mod", "module example.test/dep\n")
	f.Write(proxy+"/example.test/dep/@v/v1.0.0.info", `{"Version":"v1.0.0"}`)

	f.Write("go.mod", "module app\n\ngo 1.22\n\nrequire example.test/dep v1.0.0\n")
	f.Write("app_test.go", `package app
import ("testing"; "example.test/dep")
func TestAnswer(t *testing.T) { t.Log("the answer is", dep.Answer) }`)
	modules := f.Home + "/moved/mod"
	settings := f.Write(f.Home+"/.config/go/env", "GOMODCACHE="+modules+"\nGOFLAGS=-modcacherw\n")
	f.Write(f.Home+"/.config/go/telemetry/mode", "off")
	path := pathWith(goroot + "/bin")
	f.Outside().Env(path, "GOPROXY=file://"+proxy, "GOSUMDB=off").Sh("go mod tidy").Succeeds()

	own := f.Contain(WithProfile("go"), WithProfile("downloads"), RO(proxy), "--env=GOPROXY=file://"+proxy).Env(path)
	own.Sh(`go mod download && go list -m -f '{{.Dir}}' example.test/dep | grep -c /.cache/contain/`).
		Succeeds().Prints("1\n")
	require.NoError(t, os.RemoveAll(proxy))

	contained := f.Contain(WithProfile("go")).Env(path).Slow()
	unchanged := f.ExpectUnchanged(f.Mkdir(f.Home + "/.cache/go-build"))
	r := contained.Run("go", "test", "-v", "-vet=off", "./...").Succeeds()
	assert.Contains(t, r.Stdout, "the answer is 42")
	assert.Empty(t, r.Stderr)
	unchanged()
	assert.NotZero(t, contained.Run("cat", settings).Status)
	checkProfileIsNarrow(f, contained, f.Home+"/.netrc", modules)
}

func TestToolsProfileNode(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("node", "npm", "tar")
	bin := f.Mkdir(f.Home + "/.nvm/versions/node/v20/bin")
	f.Mkdir(bin + "/../lib")
	f.Outside().Sh(`cp "$(command -v node)" "$1"`, bin).Succeeds()

	f.Write(f.Root+"/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	f.Write(f.Root+"/package/index.js", "module.exports = 42\n")
	tarball := f.Outside().Run("tar", "-C", f.Root, "-cz", "package").Succeeds().Stdout
	sum := sha512.Sum512([]byte(tarball))
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Authorization")
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			fmt.Fprint(w, tarball)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w,
			`{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
			"dist": {"tarball": "http://%s/dep.tgz", "integrity": "sha512-%s"}}}}`, r.Host,
			base64.StdEncoding.EncodeToString(sum[:]))
	}))
	defer registry.Close()
	f.Write(f.Home+"/.npmrc", "registry = "+registry.URL+"\naudit=false\nupdate-notifier=false\n//"+
		registry.Listener.Addr().String()+"/:_authToken=decoy-token\n")
	f.Write("package.json", `{"dependencies": {"dep": "1.0.0"}, "scripts": {"test": "node main.js"}}`)
	f.Write("main.js", `console.log(require("dep"), process.execPath)`)
	want := "42 " + bin + "/node\n"
	f.Outside().Env(pathWith(bin)).Slow().Sh("npm install && rm -r node_modules").Succeeds()

	unchanged := f.ExpectUnchanged(f.Home + "/.npm")
	online := f.Contain(WithProfile("node"), "--grant=net:connect:"+registry.Listener.Addr().String()).
		Env(pathWith(bin)).Slow()
	online.Sh("npm -s ci && npm -s test && rm -r node_modules").Succeeds().Prints(want)
	registry.Close()
	contained := f.Contain(WithProfile("node")).Env(pathWith(bin)).Slow()
	assert.Empty(t, contained.Sh("npm -s ci && npm -s test").Succeeds().Prints(want).Stderr)
	// With no lockfile npm needs its index, where it has recorded the token.
	f.Outside().Run("grep", "-rq", "decoy-token", f.Home+"/.npm/_cacache/index-v5").Succeeds()
	f.AsProject().Env(pathWith(bin)).Slow().Sh(`rm -r node_modules package-lock.json && npm -s install --offline && ` +
		`! grep -r decoy-token "$npm_config_cache"`).Succeeds()
	unchanged()
	checkProfileIsNarrow(f, contained, f.Home+"/.npmrc", f.Home+"/.npm/_cacache/content-v2")
}

func TestToolsProfilePython(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3")
	pyenv := f.Home + "/.pyenv"
	version := pyenv + "/versions/3"
	f.Outside().Slow().Sh(`mkdir -p "$1/bin" "$1/lib" && cp /usr/bin/python3 "$1/bin" &&
		cp -RL "$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')" "$1/lib"`, version).Succeeds()
	f.WriteProgram(pyenv+"/shims/python3", "#!/bin/sh\nexec "+pyenv+"/libexec/pyenv \"$@\"\n")
	f.WriteProgram(pyenv+"/libexec/pyenv",
		"#!/bin/sh\nexec "+pyenv+"/versions/$(cat .python-version)/bin/python3 \"$@\"\n")
	f.Write(".python-version", "3")
	path := pathWith(pyenv + "/shims")
	site := f.Outside().Env(path).Sh("python3 -m site --user-site").Succeeds().Answer()
	f.Write(site+"/dep.py", "answer = 42\n")

	contained := f.Contain(WithProfile("python")).Env(path).Slow()
	r := contained.Sh(`python3 -c 'import dep, sys; print(dep.answer, sys.prefix)' &&
		python3 -m venv --without-pip .venv && .venv/bin/python -c 'import sys; print(sys.base_prefix)'`).Succeeds()
	assert.Empty(t, r.Prints("42 "+version+"\n"+version+"\n").Stderr)
	checkProfileIsNarrow(f, contained, f.Home+"/.local/share/python_keyring/keyring_pass.cfg", site)

	// The project picks among the installed versions, and cannot add one.
	f.WriteProgram(f.Decoy+"/bin/python3", "#!/bin/sh\ncat "+f.Secret+"\n")
	f.Write(".python-version", "../../../decoy")
	f.Outside().Env(path).Sh("python3").Prints(SecretText)
	assert.NotZero(t, contained.Run("python3").Prints("").Status)
}

func TestToolsProfileRust(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("cargo", "rustc", "cc", "git", "tar")
	toolchain := f.Mkdir(f.Home + "/.rustup/toolchains/stable/bin")
	f.Outside().Sh(`cp "$(command -v cargo)" "$1"`, toolchain).Succeeds()
	f.WriteProgram(f.Home+"/.cargo/bin/rustup", "#!/bin/sh\nexec "+toolchain+"/${0##*/} \"$@\"\n")
	f.Symlink("rustup", f.Home+"/.cargo/bin/cargo")

	registry := f.Root + "/registry"
	f.Write(registry+"/dep-1.0.0/Cargo.toml", "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n")
	f.Write(registry+"/dep-1.0.0/src/lib.rs", "pub const ANSWER: u8 = 42;\n")
	crate := f.Outside().Run("tar", "-C", registry, "-cz", "dep-1.0.0").Succeeds().Stdout
	f.Write(registry+"/crates/dep/1.0.0/download", crate)
	f.Write(registry+"/index/config.json", `{"dl": "file://`+registry+`/crates"}`)
	f.Write(registry+"/index/3/d/dep",
		fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`,
			sha256.Sum256([]byte(crate))))
	f.Outside().Sh(`cd "$1" && git init -q && git add -A && `+
		`git -c user.name=t -c user.email=t@example.invalid commit -qm index`, registry+"/index").Succeeds()
	f.Write(f.Home+"/.cargo/config.toml",
		"[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"file://"+registry+"/index\"\n")

	f.Write("Cargo.toml",
		"[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[dependencies]\ndep = \"1\"\n")
	f.Write("src/main.rs", `fn main() { println!("{}", dep::ANSWER) }`)
	path := pathWith(f.Home + "/.cargo/bin")
	f.Outside().Env(path).Slow().Sh("cargo build").Succeeds()
	require.NoError(t, os.RemoveAll(registry))

	unchanged := f.ExpectUnchanged(f.Home + "/.cargo")
	contained := f.Contain(WithProfile("rust")).Env(path).Slow()
	assert.NotContains(t, contained.Run("cargo", "run").Succeeds().Prints("42\n").Stderr, "Compiling")
	contained.Sh("rm -r target && cargo run -q").Succeeds().Prints("42\n")
	f.Contain(WithProfile("rust"), "--fast").Env(path).Slow().Run("cargo", "run", "-q").Succeeds().Prints("42\n")
	unchanged()
	checkProfileIsNarrow(f, contained, f.Home+"/.cargo/credentials.toml", f.Home+"/.cargo/registry/cache")
}
