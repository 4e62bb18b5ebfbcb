package gitdata

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeAll(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte(text), 0o755))
	}
}

func TestSettingIsFoundWhereverGitLooks(t *testing.T) {
	dir, files := tempDir(t), map[string]string{"prefix/bin/git": ""}
	want := []string{"counted", "parameter"}
	for _, name := range []string{
		".gitconfig", ".config/git/config", "xdg/git/config", "global", "system", "prefix/etc/gitconfig", "included",
	} {
		files[name], want = "[core]hooksPath="+name, append(want, name)
	}
	writeAll(t, dir, files)
	for name, value := range map[string]string{
		"PATH": dir + "/prefix/bin", "XDG_CONFIG_HOME": dir + "/xdg",
		"GIT_CONFIG_GLOBAL": dir + "/global", "GIT_CONFIG_SYSTEM": dir + "/system",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "Core.hooksPath", "GIT_CONFIG_VALUE_0": "counted",
		"GIT_CONFIG_PARAMETERS": `'core.hooksPath'='parameter' 'include.path=~/included'`,
	} {
		t.Setenv(name, value)
	}
	user := User{Home: dir}
	assert.Subset(t, user.Paths(user.Shared().Settings, "core.hookspath"), want)

	for value, want := range map[string][]string{
		":(optional).githooks": {".githooks"}, ":(optional)~/a": {dir + "/a"},
		"~": {dir}, "%(prefix)/a": {dir + "/prefix/a"},
		":(optional)": nil, "": nil, "~no-such-user/a": nil,
	} {
		settings := []Setting{{Section: "core", Name: "hookspath", Value: value}}
		assert.Equal(t, want, user.Paths(settings, "core.hookspath"), value)
	}
}

func TestIncludesAreFollowedFromTrustedFilesAndEnd(t *testing.T) {
	dir := tempDir(t)
	files := map[string]string{
		"config": "[include]path=a", "a": "[includeIf \"onbranch:x\"]path=~/b", "b": "[include]path=config",
	}
	for i := range maxFiles + 1 {
		files[fmt.Sprint(i)] = fmt.Sprint("[include]path=", i+1)
	}
	writeAll(t, dir, files)
	user := User{Home: dir}
	assert.Equal(t, []string{dir + "/config", dir + "/a", dir + "/b"}, user.Read(dir+"/config").Files)
	assert.Len(t, user.Read(dir+"/0").Files, maxFiles)
	user.Trusts = func(file string) bool { return file != dir+"/a" }
	assert.Equal(t, []string{dir + "/config", dir + "/a"}, user.Read(dir+"/config").Files)
}
