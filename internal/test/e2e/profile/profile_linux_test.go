package profile

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestProfileGrantsAndSetsVariables(t *testing.T) {
	f := NewFixture(t)
	f.UserProfile("mine", `grants = ["fs:ro:`+f.Decoy+`"]`+"\n"+`env = ["PASSED", "SET=profile", "FLAG=profile"]`)
	script := `read -r line <"$1"; echo "$line $PASSED $SET $FLAG $WITHHELD"`
	f.Contain().Sh(script, f.Secret).Prints("    \n")
	f.Contain(WithProfile("mine"), "--env=FLAG=flag").Env("PASSED=outer", "WITHHELD=outer").
		Sh(script, f.Secret).Prints(SecretText + " outer profile flag \n")
	assert.Regexp(t, "fs:ro:"+f.Decoy+" +mine\n", f.Outside().Run(ContainPath, "-p", "mine", "--dry-run").
		Succeeds().Stdout)
}

func TestProfileMisspeltKeyRunsNothing(t *testing.T) {
	f := NewFixture(t)
	file := f.UserProfile("mine", "\ngrant = [\"exec:full\"]\n")
	r := f.Contain(WithProfile("mine")).Unaudited().Run("touch", "ran").Exits(125)
	assert.Equal(t, "contain: "+file+":3: unknown key \"grant\"; did you mean grants?\n", r.Stderr)
	assert.NoFileExists(t, f.Path("ran"))
}

func TestProfileInTheProject(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"c.toml", "mine", "mine.toml", "contain/profiles/mine.toml"} {
		f.Write(name, "version = 1\ngrants = [\"fs:ro:"+f.Decoy+"\"]\n")
	}
	f.Contain(WithProfile("c")).Run("cat", f.Secret).Prints("")
	f.Contain(WithProfile("mine")).Unaudited().Env("XDG_CONFIG_HOME=.").Run("cat", f.Secret).Exits(125)

	r := f.Contain(WithProfile("./mine")).Run("cat", f.Secret).Prints(SecretText)
	assert.Equal(t, "contain: warning: the profile "+f.Path("mine")+" lies where the command can rewrite it\n",
		r.Stderr)
	assert.Empty(t, f.Contain(WithProfile("./mine"), "-q").Run("true").Succeeds().Stderr)
	assert.Empty(t, f.ContainOnly(WithProfile("./mine"), RO(".")).Run("true").Succeeds().Stderr)
}

func TestProfileDirectoriesAreMadeOnlyByARun(t *testing.T) {
	f := NewFixture(t)
	f.UserProfile("mine", `create = ["fs:rw:~/state/tool"]`)
	r := f.Outside().Run(ContainPath, "-p", "mine", "--dry-run").Succeeds()
	assert.Contains(t, r.Stderr, f.Home+"/state/tool")
	assert.NoDirExists(t, f.Home+"/state")

	f.Contain(WithProfile("mine")).Run("touch", f.Home+"/state/tool/file").Succeeds()
	info, err := os.Stat(f.Home + "/state/tool")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestProfileSettingsSavedThroughASibling(t *testing.T) {
	f := NewFixture(t)
	save := `file=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json; echo saved >"$file.tmp.$$" && ` +
		`mv "$file.tmp.$$" "$file" && cat "$file"`
	f.Contain(ExecFull, RW(f.Write(f.Home+"/.claude.json", "old"))).Sh(save).Prints("")
	for range 2 {
		assert.Empty(t, f.Contain(WithProfile("claude")).Sh(save).Succeeds().Prints("saved\n").Stderr)
	}
	assert.Equal(t, "saved\n", f.Read(f.Home+"/.claude/.claude.json"))
}

func TestProfileCacheBelongsToOneProject(t *testing.T) {
	f := NewFixture(t)
	cache := f.Contain(WithProfile("go")).Sh(`mkdir "$GOCACHE" && echo "$GOCACHE"`).Succeeds().Answer()
	f.Contain(WithProfile("go")).Run("touch", cache+"/entry").Succeeds()

	other := f.Mkdir(f.Home + "/Elsewhere/app")
	unchanged := f.ExpectUnchanged(cache)
	f.ContainOnly(WithProfile("go"), RW(other), "-C", other).Run("touch", cache+"/poison").Exits(1)
	unchanged()
}

// What one run leaves behind must not widen the next.
func TestProfileIgnoresPlantedSymlinks(t *testing.T) {
	f := NewFixture(t)
	f.UserProfile("required", `grants = ["fs:rw:build"]`)
	f.UserProfile("lenient", `optional = ["fs:rw:build"]`)
	f.UserProfile("made", `create = ["fs:rw:build/out"]`)
	f.Mkdir(f.Home + "/.cargo/registry/cache")
	f.Contain(WithProfile("rust"), "--fast").
		Sh(`ln -s "$1" build && rm -r "$CARGO_HOME/registry" && ln -s "$1" "$CARGO_HOME/registry"`, f.Decoy).Succeeds()

	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, name := range []string{"required", "made", "rust"} {
		f.ContainOnly(WithProfile(name)).Unaudited().Run("cat", f.Secret).Exits(125).Prints("")
	}
	r := f.ContainOnly(WithProfile("lenient")).Run("cat", f.Secret).Exits(1).Prints("")
	assert.Contains(t, r.Stderr, "could have made the symlink "+f.Path("build"))
	unchanged()
	f.ContainOnly(RW("build")).Run("cat", f.Secret).Prints(SecretText)
}

func TestProfileIgnoresProgramsInTheProject(t *testing.T) {
	f := NewFixture(t)
	secret := f.Write(f.Decoy+"/lib/secret", SecretText)
	f.Symlink(f.WriteProgram(f.Decoy+"/bin/node", "#!/bin/sh\n"), "bin/node")
	f.WriteProgram("bin/git", "#!/bin/sh\ntouch "+f.Path("ran")+"\n")
	f.Write(f.Home+"/.gitconfig", "")
	contained := f.Contain(WithProfile("node"), WithProfile("git"))
	for _, dir := range []string{"bin", f.Path("bin")} {
		contained.Env(pathWith(dir)).Run("cat", secret).Prints("").Blocked("read", secret)
	}
	assert.NoFileExists(t, f.Path("ran"))
	contained.Env(pathWith(f.Decoy+"/bin")).Run("cat", secret).Prints(SecretText)
}

func TestProfileForChildren(t *testing.T) {
	f := NewFixture(t)
	token := f.Write(f.Home+"/.codex/auth.json", "token\n")
	f.UserProfile("tools", "grants = [\"fs:rw:.\", \"exec:full\"]\ncreate = [\"fs:rw:~/tools\"]\nenv = [\"PLACE=set\"]")
	script := `read -r line <"$1"; echo "agent $line"; cat "$1" || echo "tool refused"; touch ~/tools/$PLACE; echo $?`

	r := f.Contain(WithProfile("codex"), "--children-profile=tools").Sh(script, token).
		Prints("agent token\ntool refused\n1\n")
	assert.Contains(t, r.Stderr, "add -p tools")
	r = f.Contain(WithProfile("codex"), WithProfile("tools"), "--children-profile=tools").
		Sh(script, token).Prints("agent token\ntool refused\n0\n")
	assert.NotContains(t, r.Stderr, "warning")
	assert.FileExists(t, f.Home+"/tools/set")
}

func TestProfileInsideASession(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(f.Home + "/.cargo/registry/cache")
	f.Mkdir(f.Home + "/.npm/_cacache/content-v2")
	for _, name := range []string{"go", "node", "python", "rust"} {
		f.Contain(WithProfile(name)).Run(ContainPath, "-p", name, "-g", "fs:rw:.", "--", "sh", "-c",
			"/bin/echo nested").Succeeds().Prints("nested\n")
	}
}

func TestProfilesAreListedAndShown(t *testing.T) {
	f := NewFixture(t)
	file := f.UserProfile("mine", "description = \"red \\u001b[31m\"\n")
	assert.Regexp(t, `(?m)^mine +red \\x1b\[31m \(`+file+`\)$`,
		f.Outside().Run(ContainPath, "profiles").Succeeds().Stdout)
	f.Outside().Run(ContainPath, "profiles", "mine").Prints(f.Read(file))
	assert.Contains(t, f.Outside().Run(ContainPath, "profiles", "pyhton").Exits(125).Stderr, "did you mean python?")

	var listed []struct{ Name, File string }
	require.NoError(t, json.Unmarshal([]byte(f.Outside().Run(ContainPath, "profiles", "--json").Succeeds().Stdout),
		&listed))
	assert.Contains(t, listed, struct{ Name, File string }{"mine", file})
	for _, each := range listed {
		copied := f.Write(f.Root+"/copy.toml", f.Outside().Run(ContainPath, "profiles", each.Name).Succeeds().Stdout)
		f.Contain(WithProfile(copied)).Run("true").Succeeds()
	}
}

func TestUnsetVariableInAProfileGrantsNothing(t *testing.T) {
	f := NewFixture(t)
	key := f.Write(f.Home+"/sub/key", SecretText)
	profileWith := func(list string) Runner {
		return f.Contain(WithProfile(f.Write(f.Root+"/"+list+".toml",
			"version = 1\n"+list+" = ['fs:ro:~/${env:SUB}']")))
	}
	assert.Contains(t, profileWith("grants").Probe("read", key).Exits(125).Stderr,
		"nothing on this host answers to its variable")
	profileWith("optional").Probe("read", key).Answers("ENOENT")
	profileWith("grants").Env("SUB=sub").Probe("read", key).Succeeds()
}
