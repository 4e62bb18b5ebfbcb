package profile

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

// made loads profiles, makes their files, and returns the variables that a command would get.
func (h scratchHome) made(references ...string) (env map[string]string, warnings string) {
	set, err := h.load(references...)
	require.NoError(h.t, err)
	require.NoError(h.t, set.Create(nil))
	env = map[string]string{}
	for _, variable := range set.Env {
		env[variable.Name] = variable.Value
	}
	for _, warning := range set.Warnings {
		warnings += warning.WithFlags + "\n"
	}
	return env, strings.TrimSuffix(warnings, "\n")
}

func (h scratchHome) read(file string) string {
	data, err := os.ReadFile(file)
	require.NoError(h.t, err)
	return string(data)
}

func TestRegistryVariableHasNoPassword(t *testing.T) {
	h := newHome(t)
	h.write(".npmrc", "registry=https://user:decoy@registry.example/npm/\r\n")
	h.profile("mine", `env = ["REGISTRY=${npm:registry}"]`)
	env, _ := h.made("mine")
	assert.Equal(t, "https://registry.example/npm/", env["REGISTRY"])
	h.write(".npmrc", "registry=https://registry.example/?token=decoy")
	env, _ = h.made("mine")
	assert.Equal(t, "https://registry.example/?token=", env["REGISTRY"])
}

func TestBunGetsTheUsersRegistryUnlessTheProjectHasOne(t *testing.T) {
	h := newHome(t)
	h.write(".npmrc", "registry=https://user.test/")
	env, _ := h.made("node")
	assert.Equal(t, "https://user.test/", env["BUN_CONFIG_REGISTRY"])
	h.write("app/.npmrc", "registry=https://project.test/")
	env, _ = h.made("node")
	assert.Empty(t, env["BUN_CONFIG_REGISTRY"])
}

func TestVariablesArePassedWithoutSecrets(t *testing.T) {
	h := newHome(t)
	for name, value := range map[string]string{
		"NPM_CONFIG_IGNORE_SCRIPTS": "true", "YARN_NPM_AUTH_TOKEN": "decoy", "NPM_CONFIG_CACHE": "/decoy",
		"PIP_INDEX_URL": "https://me:decoy@work.test", "CARGO_REGISTRY_TOKEN": "decoy",
		"GOPROXY":          "https://decoy@work.test",
		"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": "decoy",
		"GIT_CONFIG_KEY_1": "core.hooksPath", "GIT_CONFIG_VALUE_1": "it's",
	} {
		t.Setenv(name, value)
	}
	env, _ := h.made("git", "node", "python", "rust", "go", "downloads")
	assert.Subset(t, env, map[string]string{
		"NPM_CONFIG_IGNORE_SCRIPTS": "true", "PIP_INDEX_URL": "https://work.test", "GOPROXY": "https://work.test",
		"GIT_CONFIG_PARAMETERS": `'gc.autoDetach=false' 'maintenance.autoDetach=false' 'core.hooksPath'='it'\''s'`,
	})
	for name, value := range env {
		assert.NotContains(t, value, "decoy", name)
	}
}

func TestSettingsFileIsGrantedOnlyWithoutSecrets(t *testing.T) {
	h := newHome(t)
	readable := grant.MustParse("fs:ro:" + h.write(".yarnrc.yml", "enableScripts: false\n"))
	assert.True(t, h.grant("node").Covers(readable))
	h.write(".yarnrc.yml", "enableScripts: false\nnpmAuthToken: decoy\n")
	assert.False(t, h.grant("node").Covers(readable))
	_, warnings := h.made("node")
	assert.Contains(t, warnings, "/.yarnrc.yml do not apply, since line 2 may hold a secret")
}

func TestCopyIsMendedAndFollowsNoPlantedLink(t *testing.T) {
	h := newHome(t)
	require.NoError(t, os.Symlink(h.write("app/npmrc", "fund=false\n"), h.dir+"/.npmrc"))
	env, _ := h.made("node")
	copied := env["npm_config_userconfig"]
	require.NoError(t, os.Remove(copied))
	private := h.write("private", "private=decoy\n")
	require.NoError(t, os.Symlink(private, copied))
	h.made("node")
	assert.Contains(t, h.read(copied), "fund=false\n")
	assert.Equal(t, "private=decoy\n", h.read(private))

	require.NoError(t, os.Remove(h.dir+"/app/npmrc"))
	require.NoError(t, os.Symlink(private, h.dir+"/app/npmrc"))
	env, warnings := h.made("node")
	assert.NotContains(t, h.read(env["npm_config_userconfig"]), "decoy")
	assert.Contains(t, warnings, "could have made the symlink "+h.dir+"/app/npmrc")
}

func TestSettingsThatTheProjectCanWriteNameNoFileToCopy(t *testing.T) {
	h := newHome(t)
	pointer := "globalconfig=" + h.write("private", "private=decoy\n")
	h.write(".npmrc", pointer)
	env, _ := h.made("node")
	assert.Contains(t, h.read(env["npm_config_userconfig"]), "decoy")

	require.NoError(t, os.Remove(h.dir+"/.npmrc"))
	require.NoError(t, os.Symlink(h.write("app/npmrc", pointer), h.dir+"/.npmrc"))
	env, _ = h.made("node")
	assert.NotContains(t, h.read(env["npm_config_userconfig"]), "decoy")
}

func TestNoWarningIsGivenOfAFileThatWasCopied(t *testing.T) {
	h := newHome(t)
	h.write(".pip/pip.conf", "[global]\nindex-url = https://me:decoy@work.test\n")
	h.profile("withheld", `settings = ["~/.pip/pip.conf"]`)
	h.profile("copied", `settings = ["~/.pip/pip.conf"]`+"\n"+`env = ["PIP_CONFIG_FILE=${settings:pip}"]`)
	_, warnings := h.made("withheld")
	assert.Contains(t, warnings, "may hold a secret")
	_, warnings = h.made("copied")
	assert.Empty(t, warnings)
}
