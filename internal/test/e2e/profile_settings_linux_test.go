package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each test asks a real tool for its settings, outside and under its profile.

func TestToolsProfileCarriesNpmSettings(t *testing.T) {
	f := newFixture(t)
	f.needTools("node", "npm")
	f.write(f.home+"/prefix/etc/npmrc", "save-exact=true\nignore-scripts=false\n_auth="+secretText+"\n")
	f.write(f.home+"/.npmrc", "prefix=~/prefix\nignore-scripts=true\nregistry=http://user.test/\ntag=user\n//user.test/:_authToken="+secretText+"\n")
	f.write(".npmrc", "registry=http://project.test/\ntag=project\n")
	f.write("package.json", `{"scripts": {"preinstall": "touch ran"}}`)
	const script = "npm config get ignore-scripts registry save-exact tag"
	const want = "ignore-scripts=true\nregistry=http://project.test/\nsave-exact=true\ntag=variable\n"
	f.outside().env("npm_config_tag=variable").patient().sh(script).prints(want)
	contained := f.contain(withProfile("node"), ro(binDir)).env("npm_config_tag=variable").patient()
	assert.Empty(t, contained.sh(script+" && npm -s install").succeeds().prints(want).stderr)
	assert.NoFileExists(t, f.path("ran"))
	assert.NotContains(t, contained.sh(`env; cat "$npm_config_userconfig" ~/.npmrc`).stdout, secretText)
	contained.run(containPath, withProfile("node"), ro("."), "--", "/bin/sh", "-c", script).prints(want)
}

func TestToolsProfileCarriesPipSettings(t *testing.T) {
	f := newFixture(t)
	f.needTools("/usr/bin/python3")
	f.outside().patient().run("/usr/bin/python3", "-m", "venv", ".venv").succeeds()
	f.write(f.home+"/.config/pip/pip.conf", "[global]\nindex-url = http://me:"+secretText+"@user.test/simple\ntimeout = 3\n[install]\nonly-binary = :all:\n")
	f.write(".venv/pip.conf", "[global]\ntimeout = 7\n")
	const script = `.venv/bin/pip config list | grep -E '^(global.index-url|global.timeout|install.only-binary)'`
	const rest = "user.test/simple'\nglobal.timeout='7'\ninstall.only-binary=':all:'\n"
	f.outside().patient().sh(script).prints("global.index-url='http://me:" + secretText + "@" + rest)
	assert.Empty(t, f.contain(withProfile("python")).patient().sh(script).prints("global.index-url='http://"+rest).stderr)
}

func TestToolsProfileCarriesGoSettings(t *testing.T) {
	f := newFixture(t)
	installed, err := exec.LookPath("go")
	f.need(err == nil, "go")
	f.write(f.home+"/.config/go/env", "GOVCS=*:off\nGOFLAGS=-mod=mod\nGOPROXY=https://me:"+secretText+"@work.test\nGOTMPDIR="+f.decoy+"\n")
	f.contain(withProfile("go"), withProfile("downloads")).env(pathWith(filepath.Dir(installed)), "GOFLAGS=-mod=readonly").
		run("go", "env", "GOVCS", "GOFLAGS", "GOPROXY", "GOTMPDIR").prints("*:off\n-mod=readonly\nhttps://work.test\n\n")
}

func TestToolsAsRootAgentReadsItsAdministratorsPolicy(t *testing.T) {
	f := newRootFixture(t)
	overEtc := f.overlaying("/etc")
	policies := map[string]string{
		"codex": "/etc/codex/requirements.toml", "claude": "/etc/claude-code/managed-settings.json",
		"gemini": "/etc/gemini-cli/settings.json", "opencode": "/etc/opencode/opencode.json",
	}
	for _, file := range policies {
		f.write(f.root+file, "policy")
	}
	for agent, file := range policies {
		f.contain(withProfile(agent)).mounting(overEtc).probe("read", file).answers("ok policy")
		f.contain().mounting(overEtc).probe("read", file).answers("ENOENT")
	}
}
