package profile

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// Each test asks a real tool for its settings, outside and under its profile.

func TestToolsProfileCarriesNpmSettings(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("node", "npm")
	f.Write(f.Home+"/prefix/etc/npmrc", "save-exact=true\nignore-scripts=false\n_auth="+SecretText+"\n")
	f.Write(f.Home+"/.npmrc", "prefix=~/prefix\nignore-scripts=true\nregistry=http://user.test/\ntag=user\n"+
		"//user.test/:_authToken="+SecretText+"\n")
	f.Write(".npmrc", "registry=http://project.test/\ntag=project\n")
	f.Write("package.json", `{"scripts": {"preinstall": "touch ran"}}`)
	const script = "npm config get ignore-scripts registry save-exact tag"
	const want = "ignore-scripts=true\nregistry=http://project.test/\nsave-exact=true\ntag=variable\n"
	f.Outside().Env("npm_config_tag=variable").Slow().Sh(script).Prints(want)
	contained := f.Contain(WithProfile("node"), RO(BinDir)).Env("npm_config_tag=variable").Slow()
	assert.Empty(t, contained.Sh(script+" && npm -s install").Succeeds().Prints(want).Stderr)
	assert.NoFileExists(t, f.Path("ran"))
	assert.NotContains(t, contained.Sh(`env; cat "$npm_config_userconfig" ~/.npmrc`).Stdout, SecretText)
	contained.Run(ContainPath, WithProfile("node"), RO("."), "--", "/bin/sh", "-c", script).Prints(want)
}

func TestToolsProfileCarriesPipSettings(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3")
	f.Outside().Slow().Run("/usr/bin/python3", "-m", "venv", ".venv").Succeeds()
	f.Write(f.Home+"/.config/pip/pip.conf", "[global]\nindex-url = http://me:"+SecretText+
		"@user.test/simple\ntimeout = 3\n[install]\nonly-binary = :all:\n")
	f.Write(".venv/pip.conf", "[global]\ntimeout = 7\n")
	const script = `.venv/bin/pip config list | grep -E '^(global.index-url|global.timeout|install.only-binary)'`
	const rest = "user.test/simple'\nglobal.timeout='7'\ninstall.only-binary=':all:'\n"
	f.Outside().Slow().Sh(script).Prints("global.index-url='http://me:" + SecretText + "@" + rest)
	assert.Empty(t, f.Contain(WithProfile("python")).Slow().Sh(script).Prints("global.index-url='http://"+rest).Stderr)
}

func TestToolsProfileCarriesGoSettings(t *testing.T) {
	f := NewFixture(t)
	installed, err := exec.LookPath("go")
	f.Need(err == nil, "go")
	f.Write(f.Home+"/.config/go/env", "GOVCS=*:off\nGOFLAGS=-mod=mod\nGOPROXY=https://me:"+SecretText+
		"@work.test\nGOTMPDIR="+f.Decoy+"\n")
	f.Contain(WithProfile("go"), WithProfile("downloads")).
		Env(pathWith(filepath.Dir(installed)), "GOFLAGS=-mod=readonly").
		Run("go", "env", "GOVCS", "GOFLAGS", "GOPROXY", "GOTMPDIR").
		Prints("*:off\n-mod=readonly\nhttps://work.test\n\n")
}

func TestToolsAsRootAgentReadsItsAdministratorsPolicy(t *testing.T) {
	f := NewRootFixture(t)
	overEtc := overlaying(f, "/etc")
	policies := map[string]string{
		"codex": "/etc/codex/requirements.toml", "claude": "/etc/claude-code/managed-settings.json",
		"gemini": "/etc/gemini-cli/settings.json", "opencode": "/etc/opencode/opencode.json",
	}
	for _, file := range policies {
		f.Write(f.Root+file, "policy")
	}
	for agent, file := range policies {
		f.Contain(WithProfile(agent)).Mounting(overEtc).Probe("read", file).Answers("ok policy")
		f.Contain().Mounting(overEtc).Probe("read", file).Answers("ENOENT")
	}
}
