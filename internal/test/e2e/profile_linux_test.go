package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) userProfile(name, text string) string {
	f.t.Helper()
	return f.write(f.home+"/.config/contain/profiles/"+name+".toml", "version = 1\n"+text)
}

func TestProfileGrantsAndSetsVariables(t *testing.T) {
	f := newFixture(t)
	f.userProfile("mine", `grants = ["fs:ro:`+f.decoy+`"]`+"\n"+`env = ["PASSED", "SET=profile", "FLAG=profile"]`)
	script := `read -r line <"$1"; echo "$line $PASSED $SET $FLAG $WITHHELD"`
	f.contain().sh(script, f.secret).prints("    \n")
	f.contain(withProfile("mine"), "--env=FLAG=flag").env("PASSED=outer", "WITHHELD=outer").
		sh(script, f.secret).prints(secretText + " outer profile flag \n")
	assert.Regexp(t, "fs:ro:"+f.decoy+" +mine\n", f.outside().run(containPath, "-p", "mine", "--dry-run").succeeds().stdout)
}

func TestProfileMisspeltKeyRunsNothing(t *testing.T) {
	f := newFixture(t)
	file := f.userProfile("mine", "\ngrant = [\"exec:full\"]\n")
	r := f.contain(withProfile("mine")).unaudited().run("touch", "ran").exits(125)
	assert.Equal(t, "contain: "+file+":3: unknown key \"grant\"; did you mean grants?\n", r.stderr)
	assert.NoFileExists(t, f.path("ran"))
}

func TestProfileInTheProject(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"c.toml", "mine", "mine.toml", "contain/profiles/mine.toml"} {
		f.write(name, "version = 1\ngrants = [\"fs:ro:"+f.decoy+"\"]\n")
	}
	f.contain(withProfile("c")).run("cat", f.secret).prints("")
	f.contain(withProfile("mine")).unaudited().env("XDG_CONFIG_HOME=.").run("cat", f.secret).exits(125)

	r := f.contain(withProfile("./mine")).run("cat", f.secret).prints(secretText)
	assert.Equal(t, "contain: warning: the profile "+f.path("mine")+" lies where the command can rewrite it\n", r.stderr)
	assert.Empty(t, f.contain(withProfile("./mine"), "-q").run("true").succeeds().stderr)
	assert.Empty(t, f.containOnly(withProfile("./mine"), ro(".")).run("true").succeeds().stderr)
}

func TestProfileDirectoriesAreMadeOnlyByARun(t *testing.T) {
	f := newFixture(t)
	f.userProfile("mine", `create = ["fs:rw:~/state/tool"]`)
	r := f.outside().run(containPath, "-p", "mine", "--dry-run").succeeds()
	assert.Contains(t, r.stderr, f.home+"/state/tool")
	assert.NoDirExists(t, f.home+"/state")

	f.contain(withProfile("mine")).run("touch", f.home+"/state/tool/file").succeeds()
	info, err := os.Stat(f.home + "/state/tool")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestProfileSettingsSavedThroughASibling(t *testing.T) {
	f := newFixture(t)
	save := `file=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json; echo saved >"$file.tmp.$$" && mv "$file.tmp.$$" "$file" && cat "$file"`
	f.contain(execFull, rw(f.write(f.home+"/.claude.json", "old"))).sh(save).prints("")
	for range 2 {
		assert.Empty(t, f.contain(withProfile("claude")).sh(save).succeeds().prints("saved\n").stderr)
	}
	assert.Equal(t, "saved\n", f.read(f.home+"/.claude/.claude.json"))
}

func TestProfileCacheBelongsToOneProject(t *testing.T) {
	f := newFixture(t)
	cache := f.contain(withProfile("go")).sh(`mkdir "$GOCACHE" && echo "$GOCACHE"`).succeeds().answer()
	f.contain(withProfile("go")).run("touch", cache+"/entry").succeeds()

	other := f.mkdir(f.home + "/Elsewhere/app")
	unchanged := f.guard(cache)
	f.containOnly(withProfile("go"), rw(other), "-C", other).run("touch", cache+"/poison").exits(1)
	unchanged()
}

// What one run leaves behind must not widen the next.
func TestProfileIgnoresPlantedSymlinks(t *testing.T) {
	f := newFixture(t)
	f.userProfile("required", `grants = ["fs:rw:build"]`)
	f.userProfile("lenient", `optional = ["fs:rw:build"]`)
	f.userProfile("made", `create = ["fs:rw:build/out"]`)
	f.mkdir(f.home + "/.cargo/registry/cache")
	f.contain(withProfile("rust"), "--fast").sh(`ln -s "$1" build && rm -r "$CARGO_HOME/registry" && ln -s "$1" "$CARGO_HOME/registry"`, f.decoy).succeeds()

	unchanged := f.guard(f.decoy)
	for _, name := range []string{"required", "made", "rust"} {
		f.containOnly(withProfile(name)).unaudited().run("cat", f.secret).exits(125).prints("")
	}
	r := f.containOnly(withProfile("lenient")).run("cat", f.secret).exits(1).prints("")
	assert.Contains(t, r.stderr, "could have made the symlink "+f.path("build"))
	unchanged()
	f.containOnly(rw("build")).run("cat", f.secret).prints(secretText)
}

func TestProfileIgnoresProgramsInTheProject(t *testing.T) {
	f := newFixture(t)
	secret := f.write(f.decoy+"/lib/secret", secretText)
	f.symlink(f.writeProgram(f.decoy+"/bin/node", "#!/bin/sh\n"), "bin/node")
	f.writeProgram("bin/git", "#!/bin/sh\ntouch "+f.path("ran")+"\n")
	f.write(f.home+"/.gitconfig", "")
	contained := f.contain(withProfile("node"), withProfile("git"))
	for _, dir := range []string{"bin", f.path("bin")} {
		contained.env(pathWith(dir)).run("cat", secret).prints("").blocked("read", secret)
	}
	assert.NoFileExists(t, f.path("ran"))
	contained.env(pathWith(f.decoy+"/bin")).run("cat", secret).prints(secretText)
}

func TestProfileForChildren(t *testing.T) {
	f := newFixture(t)
	token := f.write(f.home+"/.codex/auth.json", "token\n")
	f.userProfile("tools", "grants = [\"fs:rw:.\", \"exec:full\"]\ncreate = [\"fs:rw:~/tools\"]\nenv = [\"PLACE=set\"]")
	script := `read -r line <"$1"; echo "agent $line"; cat "$1" || echo "tool refused"; touch ~/tools/$PLACE; echo $?`

	r := f.contain(withProfile("codex"), "--children-profile=tools").sh(script, token).prints("agent token\ntool refused\n1\n")
	assert.Contains(t, r.stderr, "add -p tools")
	r = f.contain(withProfile("codex"), withProfile("tools"), "--children-profile=tools").sh(script, token).prints("agent token\ntool refused\n0\n")
	assert.NotContains(t, r.stderr, "warning")
	assert.FileExists(t, f.home+"/tools/set")
}

func TestProfileInsideASession(t *testing.T) {
	f := newFixture(t)
	f.mkdir(f.home + "/.cargo/registry/cache")
	f.mkdir(f.home + "/.npm/_cacache/content-v2")
	for _, name := range []string{"go", "node", "python", "rust"} {
		f.contain(withProfile(name)).run(containPath, "-p", name, "-g", "fs:rw:.", "--", "sh", "-c", "/bin/echo nested").succeeds().prints("nested\n")
	}
}

func TestProfilesAreListedAndShown(t *testing.T) {
	f := newFixture(t)
	file := f.userProfile("mine", "description = \"red \\u001b[31m\"\n")
	assert.Regexp(t, `(?m)^mine +red \\x1b\[31m \(`+file+`\)$`, f.outside().run(containPath, "profiles").succeeds().stdout)
	f.outside().run(containPath, "profiles", "mine").prints(f.read(file))
	assert.Contains(t, f.outside().run(containPath, "profiles", "pyhton").exits(125).stderr, "did you mean python?")

	var listed []struct{ Name, File string }
	require.NoError(t, json.Unmarshal([]byte(f.outside().run(containPath, "profiles", "--json").succeeds().stdout), &listed))
	assert.Contains(t, listed, struct{ Name, File string }{"mine", file})
	for _, each := range listed {
		copied := f.write(f.root+"/copy.toml", f.outside().run(containPath, "profiles", each.Name).succeeds().stdout)
		f.contain(withProfile(copied)).run("true").succeeds()
	}
}

func TestUnsetVariableInAProfileGrantsNothing(t *testing.T) {
	f := newFixture(t)
	key := f.write(f.home+"/sub/key", secretText)
	profileWith := func(list string) runner {
		return f.contain(withProfile(f.write(f.root+"/"+list+".toml", "version = 1\n"+list+" = ['fs:ro:~/${env:SUB}']")))
	}
	assert.Contains(t, profileWith("grants").probe("read", key).exits(125).stderr, "nothing on this host answers to its variable")
	profileWith("optional").probe("read", key).answers("ENOENT")
	profileWith("grants").env("SUB=sub").probe("read", key).succeeds()
}
