package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asProject runs commands under -P, with the probe readable.
func (f *fixture) asProject(flags ...string) runner {
	return f.containOnly(append([]string{"-P", ro(binDir)}, flags...)...)
}

// markRepository makes a directory the top of a work tree, as far as contain looks.
func (f *fixture) markRepository(dir string) { f.write(dir+"/.git/HEAD", "ref: refs/heads/main\n") }

func (r runner) dryRun(argv ...string) string {
	r.flags = append([]string{"--dry-run"}, r.flags...)
	return strings.Join(strings.FieldsFunc(r.unaudited().run(argv...).succeeds().stdout, func(c rune) bool { return c == ' ' }), " ")
}

func TestProjectIsTheWorkTreeOrTheWorkingDirectory(t *testing.T) {
	f := newFixture(t)
	inSub := f.asProject().in(f.mkdir("packages/web"))
	inSub.probe("create", "../../top", "text").answers("EACCES")
	f.markRepository(f.home) // of dotfiles
	inSub.probe("create", "../../top", "text").answers("EACCES")
	inSub.probe("create", "own", "text").answers("ok")

	f.markRepository(f.project)
	inSub.probe("create", "../../top", "text").answers("ok")
	inSub.probe("create", "../../../sibling", "text").answers("EACCES")
	inSub.probe("mkdir", "../../.vscode").answers("EACCES")
	f.write(".env", secretText)
	inSub.probe("read", "../../.env").answers("ENOENT")
	f.asProject("-C", "Projects/app/packages").in(f.home).probe("unlink", "../top").answers("ok")
}

func TestProjectIsNeverTheHomeOrAbove(t *testing.T) {
	f := newFixture(t)
	for _, dir := range []string{f.home, f.root, "/", "/tmp", f.symlink(f.home, f.root+"/link")} {
		for _, flag := range []string{"-P", withProfile("project")} {
			assert.Contains(t, f.containOnly(flag).in(dir).probe("getpid").exits(125).stderr, "cannot be the project")
		}
	}
}

func TestProjectDryRunShowsEachSettingAndMakesNothing(t *testing.T) {
	f := newFixture(t)
	f.write("services/api/go.mod", "")
	unchanged := f.guard(f.home)
	shown := f.asProject().env("CI=true").dryRun(f.writeProgram(f.decoy+"/npm", "#!/bin/sh"), "test")
	for _, line := range []string{
		"fs:rw:" + f.project + " project", "exec:full project", "hide-dotenv guard", "private /tmp (ends with the session) project",
		"private " + f.home + "/.local/share (lasts with the project) xdg", "loopback project", "env CI environment",
		"profile go, for services/api/go.mod -P", "profile node, for the command -P",
	} {
		assert.Contains(t, shown, "\n "+line+"\n")
	}
	assert.NotContains(t, shown, "pty:on")
	unchanged()
	f.asProject().onScreen(probePath, "isatty").ends().succeeds()
	assert.Contains(t, f.asProject("--dry-run").unaudited().onScreen("true").ends().stdout, "pty:on")
}

func TestProjectChoosesNothingThatOpensAHostOrACredential(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"package.json", "go.mod", "Cargo.toml", "pom.xml", "Gemfile", "setup.py", "Makefile", "playwright.config.ts", "CLAUDE.md"} {
		f.write(name, "")
	}
	for _, name := range []string{"contain.toml", ".contain.toml", ".config/contain/profiles/node.toml", f.home + "/.config/contain/profiles/node.toml"} {
		f.write(name, "version = 1\ngrants = [\"net:connect:*\"]\n")
	}
	var credentials []string
	for name, text := range map[string]string{
		".npmrc": "//r.test/:_authToken=@", ".cargo/config.toml": "[registry]\ntoken = \"@\"", ".cargo/credentials.toml": "@", ".gem/credentials": "@",
		".m2/settings.xml": "<settings><password>@</password></settings>", ".gradle/gradle.properties": "signing.password=\\\n  @", ".netrc": "@",
		".bundle/config": `BUNDLE_GEMS__EXAMPLE__TEST: "user:@"`, ".ssh/id_rsa": "@", ".claude/.credentials.json": "@", ".config/gh/hosts.yml": "@",
		".local/share/keyrings/login": "@", ".cache/ccache/ccache.conf": "@", ".pki/nssdb/key4.db": "@", ".yarnrc.yml": "npmAuthToken: @",
	} {
		credentials = append(credentials, f.write(f.home+"/"+name, strings.ReplaceAll(text, "@", secretText)))
	}
	c := f.asProject().env("ANTHROPIC_API_KEY="+secretText, "NPM_CONFIG__AUTH="+secretText, "MAVEN_OPTS=-Dproxy.password="+secretText,
		"GRADLE_OPTS=-Dproxy.password="+secretText, "SSH_AUTH_SOCK="+f.secret)
	assert.NotRegexp(t, `net:connect|\b(ssh|gpg|claude)\n`, c.dryRun("true"))
	r := c.sh(`cat "$@" ~/.cache/contain/*/settings/* "$GRADLE_USER_HOME/gradle.properties" "$npm_config_userconfig" "$CCACHE_DIR/ccache.conf"; env`, credentials...)
	assert.Contains(t, r.stdout, "GRADLE_USER_HOME=")
	assert.NotContains(t, r.stdout, secretText)
}

func TestProjectAdditionsComeFromTheConfigurationDirectory(t *testing.T) {
	f := newFixture(t)
	f.markRepository(f.project)
	f.write("sub/notes", secretText)
	f.asProject().probe("read", "sub/notes", "then", "read", f.secret).prints("ok " + secretText + "\nENOENT\n")

	additions := "/contain/projects" + f.project + ".toml"
	const text = "version = 1\ngrants = [\"fs:ro:../../../decoy\"]\nhide = [\"sub/notes\"]\n"
	f.write(f.home+"/.config"+additions, text)
	f.asProject().in(f.path("sub")).probe("read", f.secret, "then", "read", "notes").prints("ok " + secretText + "\nENOENT\n")
	f.contain().probe("read", f.secret).answers("ENOENT")
	f.markRepository("sub")
	f.asProject().in(f.path("sub")).probe("read", "notes").answers("ENOENT")

	f.write("config"+additions, text)
	assert.Contains(t, f.asProject().env("XDG_CONFIG_HOME="+f.path("config")).probe("read", f.secret).answers("ENOENT").stderr, "lies in the project")
}

func TestAgentsToolsLackItsStateHostsAndKeys(t *testing.T) {
	f := newFixture(t)
	const agent = `#!/bin/sh
show='read -r token <~/.claude/token; echo "[$token] [$ANTHROPIC_API_KEY] [$GIVEN_TOKEN]"; case $CONTAIN_GRANT in *api.anthropic.com*) echo hosts;; esac'
eval "$show" 2>/dev/null
/bin/sh -c 'read -r token <~/.claude/token; echo "[$token] [$ANTHROPIC_API_KEY] [$GIVEN_TOKEN]"; grep -c decoy /proc/$$/environ; echo edit >file' 2>/dev/null
:`
	f.write(f.home+"/.claude/token", "state\n")
	installed := filepath.Dir(f.writeProgram(f.home+"/.local/bin/claude", agent))
	c := f.asProject("--env=GIVEN_TOKEN=given").env("ANTHROPIC_API_KEY="+secretText, pathWith(installed))
	assert.Regexp(t, `^\[state\] \[\w{14}\] \[given\]\nhosts\n\[\] \[\] \[given\]\n0\n$`, c.run("claude").stdout, "the key is a placeholder")
	assert.Equal(t, "edit\n", f.read("file"))
	f.asProject("--children=fs:ro:~/.claude").env(pathWith(installed)).run("claude").prints("[state] [] []\nhosts\n[state] [] []\n0\n")
	assert.Contains(t, c.run("claude").stderr, "[risky: exposes a credential] --grant fs:ro:"+f.home+"/.claude/token")
	_, tools, _ := strings.Cut(c.dryRun("claude"), "grant of the programs that it starts")
	assert.NotContains(t, tools, "net:connect")

	// The project cannot pass a program of its own off as the agent.
	planted := filepath.Dir(f.writeProgram("node_modules/.bin/claude", agent))
	r := c.env(pathWith(planted, installed)).run("claude").prints("[] [] [given]\n[] [] [given]\n0\n")
	assert.Contains(t, r.stderr, "does not get the state and keys of claude")
}

func TestProjectPassesHarmlessVariablesAndCertificates(t *testing.T) {
	f := newFixture(t)
	authority, withKey := f.write(f.home+"/company.pem", "certificate"), f.write(f.home+"/client.pem", "-----BEGIN PRIVATE KEY-----")
	env := []string{"CI=true", "NODE_EXTRA_CA_CERTS=" + authority, "SSL_CERT_FILE=" + withKey, "SSL_CERT_DIR=" + f.home, "DATABASE_URL=x"}
	const script = `echo "$CI,$DATABASE_URL"; cat "$NODE_EXTRA_CA_CERTS" "$SSL_CERT_FILE"`
	f.asProject().env(env...).sh(script).prints("true,\ncertificate")
	f.contain(execFull).env(env...).sh(script).prints(",\n")
}

func TestProjectKeepsXDGStateToItself(t *testing.T) {
	f := newFixture(t)
	for _, dir := range []string{".cache", ".config", ".local/share", ".local/state"} {
		state := f.home + "/" + dir + "/tool"
		f.asProject().probe("create", state, "own").answers("ok")
		f.asProject().probe("read", state).answers("ok own")
		assert.NoFileExists(t, state)
	}
	f.asProject().in(f.mkdir("../other")).probe("read", f.home+"/.config/tool").answers("ENOENT")

	// A later session's git would obey that file.
	plant := []any{"create", "prepared/config", "text", "then", "rename", "prepared", f.home + "/.config/git"}
	f.mkdir("prepared")
	f.asProject().probe(plant...).answers("EACCES")
	f.asProject("--unguard=~/.config/git").probe(plant...).answers("ok")
	f.asProject().probe("read", f.home+"/.config/git/config").answers("ENOENT")
}

func TestProfilesTakeCommasAndNarrowInAChildSession(t *testing.T) {
	f := newFixture(t)
	f.userProfile("first", `env = ["FIRST=1"]`)
	f.userProfile("second", `env = ["SECOND=2"]`)
	f.write("a,b.toml", "version = 1\nenv = [\"THIRD=3\"]")
	f.contain("-p", "first,second", "-p", "a,b.toml").sh(`echo $FIRST$SECOND$THIRD`).prints("123\n")

	for _, outer := range []string{withProfile("git"), withProfile("go"), "--fast", "-P"} {
		for _, inner := range []string{withProfile("node"), withProfile("claude"), "-P"} {
			if outer != "--fast" || inner != "-P" { // that can hide nothing
				f.parent(outer).nest(inner).probe("attempt", "read", f.secret).succeeds()
			}
		}
		f.parent(outer).nest(withProfile("node")).sh(`mkdir -p "$npm_config_cache/new"`).succeeds()
	}
}

func TestSeedFillsACacheThatCannotReachTheUsers(t *testing.T) {
	f := newFixture(t)
	source := f.home + "/.cache/tool"
	entry := f.write(source+"/ab/entry", "built outside")
	f.write(source+"/settings", secretText)
	f.write(source+"/ab/hidden", secretText)
	f.symlink(f.secret, source+"/ab/link")
	f.symlink(f.decoy, source+"/linked")
	f.write(source+"/packages/one/lib/file", "unpacked")
	f.write(source+"/packages/one/lib/kept", "opened for writing")
	f.userProfile("tool", `create = ["fs:rw:${cache}/tool"]
		seeds = ["${cache}/tool <- ~/.cache/tool", "${cache}/tool/packages <- ~/.cache/tool/packages/*"]
		env = ["CACHE=${cache}/tool"]`)
	c := f.contain(withProfile("tool"), execFull, "--hide="+source+"/ab/hidden")
	in := func(script string) result { return c.sh(`cd "$CACHE"; exec 2>/dev/null; `+script, source) }

	unchanged := f.guard(source)
	in(`mkdir ab packages; ls ab packages "$1" "$1/ab"`).prints("ab:\n\npackages:\n")
	in(`cat ab/entry settings ab/link linked/secret ab/hidden "$1/ab/entry"`).prints("built outside")
	in(`find packages/one -name file`).prints("packages/one/lib/file\n")
	in(`cat ab/entry; rm ab/entry; cat ab/entry; echo poison >ab/entry; cat ab/entry`).prints("built outsidepoison\n")
	unchanged()

	// What a session wrote stays, however new the user's file is. A copy goes with its source.
	require.NoError(t, os.Chtimes(entry, time.Time{}, time.Now().Add(time.Hour)))
	in(`cat ab/entry; cat packages/one/lib/file; true 3<>packages/one/lib/kept`).prints("poison\nunpacked")
	require.NoError(t, os.RemoveAll(source))
	in(`cat ab/entry packages/one/lib/file packages/one/lib/kept`).prints("poison\nopened for writing")

	// A child session cannot name a source of its own.
	thief := f.write("thief.toml", "version = 1\ngrants = [\"fs:rw:.\"]\nseeds = [\"loot <- ~\"]")
	f.write(f.home+"/.ssh/key", secretText)
	f.parent().nest(withProfile(thief)).probe("read", "loot/.ssh/key").answers("ENOENT")
	f.parent(withProfile(thief)).probe("read", "loot/.ssh/key").answers("ok " + secretText)
}

func TestBuiltInSeedsHandOverNoLoginAndNoIndex(t *testing.T) {
	f := newFixture(t)
	// A place, as it is outside and as a script names it inside, with files that are handed over and files that are not.
	for _, each := range []struct{ profile, outside, inside, given, withheld string }{
		{"node", ".npm/_cacache", "$npm_config_cache/_cacache", "content-v2/sha512/ab/cd/ef", "tmp/a index-v5/ab/cd/ef"},
		{"node", ".local/share/pnpm/store", "~/.local/share/pnpm/store", "v11/files/ab/c v10/index/ab/c.json", "v11/index.db v11/index.db-wal v11/tmp/a"},
		{"node", ".cache/pnpm", "~/.cache/pnpm", "metadata-v1.3/r/a.json v12/metadata/r/a.jsonl", "dlx/a/b v12/verified.jsonl"},
		{"node", ".yarn/berry", "~/.yarn/berry", "cache/a.zip metadata/npm/a.json", "other/a"},
		{"node", ".cache/yarn/v6", "$YARN_CACHE_FOLDER/v6", "npm-a-1/node_modules/a/b", ".tmp/a/config"},
		{"node", ".bun/install/cache", "$BUN_INSTALL_CACHE_DIR", "a@1@@@1/b @s/a@1@@@1/b", "abc.git/config @G@abc/.git/config"},
		{"python", ".cache/uv", "$UV_CACHE_DIR", "wheels-v6/pypi/a/b.msgpack archive-v0/a/b", "git-v0/db/a/config sdists-v9/editable/a/b environments-v2/a/b"},
		{"python", ".cache/pip", "$PIP_CACHE_DIR", "http-v2/a/b/c/d/e/f.body", "http-v2/a/b/c/d/e/f selfcheck/a wheels/a/origin.json"},
		{"java", ".m2/repository", "${GRADLE_USER_HOME%/*}/.m2/repository", "g/a/1/a.jar", "g/a/1/a.jar.lastUpdated g/a/resolver-status.properties .index/a"},
		{"java", ".gradle/wrapper/dists", "$GRADLE_USER_HOME/wrapper/dists", "gradle-9-bin/abc/gradle.zip.ok", ""},
		{"go", ".cache/go-build", "$GOCACHE", "ab/c-a", "fuzz/a/b"},
		{"c", ".cache/ccache", "$CCACHE_DIR", "a/b/cR", "a/stats tmp/inode-cache"},
	} {
		for _, name := range strings.Fields(each.given) {
			f.write(f.home+"/"+each.outside+"/"+name, name+" ")
		}
		for _, name := range strings.Fields(each.withheld) {
			f.write(f.home+"/"+each.outside+"/"+name, secretText)
		}
		script := `for name; do cat ` + each.inside + `/$name; done 2>/dev/null; true`
		f.asProject(withProfile(each.profile)).sh(script, strings.Fields(each.given+" "+each.withheld)...).prints(each.given + " ")
	}
}

func TestCredentialsThatAnEarlierReleaseCopiedAreRemoved(t *testing.T) {
	f := newFixture(t)
	f.mkdir(f.home + "/.local/share")
	c := f.asProject(withProfile("node"))
	c.sh(`set -e; mkdir -p "$npm_config_cache/_cacache/index-v5/ab/cd" ~/.local/share/pnpm/store/v11; echo mine >"$npm_config_cache/_cacache/own"
		echo "$1" | tee "$npm_config_cache/_cacache/index-v5/ab/cd/ef" >~/.local/share/pnpm/store/v11/index.db`, secretText).succeeds()
	const show = `cd "$npm_config_cache/_cacache"; cat own index-v5/ab/cd/ef ~/.local/share/pnpm/store/v11/index.db 2>/dev/null`
	c.sh(show).prints("mine\n" + strings.Repeat(secretText+"\n", 2))
	// That release kept no notes about its seeds.
	f.outside().sh(`rm -r ~/.cache/contain/*/seeds ~/.local/state/contain/*/seeds`).succeeds()
	c.sh(show).prints("mine\n")
}

func TestSeedOfOneFileFollowsItsSourceUntilItIsWritten(t *testing.T) {
	f := newFixture(t)
	outside, inside := f.home+"/.toolrc", f.home+"/.tool/rc"
	f.userProfile("tool", "create = [\"fs:rw:~/.tool\"]\nseeds = [\"~/.tool/rc <- ~/.toolrc\"]")
	c := f.contain(withProfile("tool"))
	for _, text := range []string{"first", "second"} {
		f.write(outside, text)
		c.probe("read", inside, "then", "read", outside).prints("ok " + text + "\nENOENT\n")
	}
	require.NoError(t, os.Remove(outside))
	c.probe("read", inside).answers("ENOENT")
	f.write(outside, "third")
	c.probe("read", inside).answers("ok third")
	f.write(inside, "changed inside")
	f.write(outside, "fourth")
	c.probe("read", inside).answers("ok changed inside")
}

func TestSeedFollowsItsSourceAfterAnOpenThatFails(t *testing.T) {
	for name, test := range map[string]struct {
		open, want string
		flags      []string
	}{
		"it succeeds":            {open: `exec 3>>"$1"`, want: "first"},
		"the file must be new":   {open: `dd if=/dev/null of="$1" conv=excl`, want: "second"},
		"it must be a directory": {open: `dd if=/dev/null of="$1" conv=nocreat oflag=directory`, want: "second"},
		"a guard refuses it":     {open: `exec 3>>"$1"`, want: "second", flags: []string{protect("~/cache/a/lib")}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			outside, inside := f.write(f.home+"/source/a/lib", "first"), f.home+"/cache/a/lib"
			f.userProfile("tool", "create = [\"fs:rw:~/cache\"]\nseeds = [\"~/cache <- ~/source\"]")
			// Under --fast a seed works only if something is hidden or private.
			flags := []string{withProfile("tool"), execFull, "--hide=absent"}
			c := f.contain(flags...)
			c.probe("read", inside).answers("ok first")
			r := f.contain(append(flags, test.flags...)...).run("/bin/sh", "-c", test.open, "sh", inside)
			require.Equal(t, test.want == "first", r.status == 0, r.stderr)
			f.write(outside, "second")
			c.probe("read", inside).answers("ok " + test.want)
		})
	}
}

func TestClaudeGetsItsSettingsWithoutSecretsOrOtherProjects(t *testing.T) {
	f := newFixture(t)
	outside, inside := f.home+"/.claude.json", f.home+"/.claude/.claude.json"
	whole := func(theme, servers string) string {
		return `{"hasCompletedOnboarding": true, "theme": "` + theme + `", "editorMode": "` + theme + `", "primaryApiKey": "DECOY",
			"githubRepoPaths": {"a/b": ["/DECOY"]}, "customApiKeyResponses": {"approved": ["DECOY"]}, "env": {"A_TOKEN": "DECOY"},
			"mcpServers": {` + servers + `"plain": {"url": "https://m.test", "headers": {"Authorization": "Bearer ${TOKEN}"}},
				"env": {"env": {"API_KEY": "DECOY"}}, "option": {"args": ["--token", "DECOY"]}, "inline": {"args": ["-H", "Authorization: Bearer DECOY"]},
				"login": {"args": ["db://me:DECOY@host"]}, "path": {"url": "https://m.test/s/DECOY0123456789abcdef/mcp"}},
			"projects": {"/DECOY": {"history": ["DECOY"]}, "` + f.root + `": {"hasTrustDialogAccepted": true, "history": ["DECOY"]},
				"` + f.project + `": {"allowedTools": ["Read"], "mcpServers": {"header": {"headers": {"X-Own": "DECOY"}}}}}}`
	}
	want := func(theme, editor, more string) string {
		return `{"hasCompletedOnboarding": true, "theme": "` + theme + `", "editorMode": "` + editor + `", "env": {},
			"mcpServers": {` + more + `"plain": {"url": "https://m.test", "headers": {"Authorization": "Bearer ${TOKEN}"}}},
			"projects": {"` + f.root + `": {"hasTrustDialogAccepted": true}, "` + f.project + `": {"allowedTools": ["Read"], "mcpServers": {}}}}`
	}
	c := f.contain(withProfile("claude"), execFull)
	f.write(outside, whole("dark", ""))
	signIn := f.write(f.home+"/.claude/.credentials.json", `{"claudeAiOauth": {}}`)
	// An earlier release copied the whole file.
	f.write(inside, whole("dark", ""))
	r := c.run("cat", inside).succeeds()
	assert.JSONEq(t, want("dark", "dark", ""), r.stdout)
	assert.Contains(t, r.stderr, `the MCP server "header"`)

	// Changes on both sides are merged, and the session's come first.
	f.write(inside, want("mine", "dark", ""))
	const added = `"new": {"command": "npx", "args": ["-y", "@s/server-auth"]},`
	f.write(outside, whole("light", added))
	r = c.run("cat", inside).succeeds()
	assert.JSONEq(t, want("mine", "light", added), r.stdout)
	assert.NotContains(t, r.stderr, "MCP server")

	require.NoError(t, os.Remove(inside))
	assert.JSONEq(t, want("light", "light", added), c.run("cat", inside).stdout)
	// The Console's key is handed over only when it is the agent's one way to sign in.
	require.NoError(t, os.Remove(signIn))
	assert.Contains(t, c.run("cat", inside).stdout, `"primaryApiKey": "DECOY"`)
}

func TestCacheIsListedAndPruned(t *testing.T) {
	f := newFixture(t)
	f.markRepository(f.project)
	f.userProfile("tool", "create = [\"fs:rw:${cache}/tool\"]\nenv = [\"CACHE=${cache}/tool\"]")
	other := f.mkdir(f.home + "/other")
	for _, dir := range []string{f.project, f.mkdir("sub"), other} {
		f.asProject(withProfile("tool")).in(dir).sh(`printf 1 >>"$CACHE/count"; printf 22 >~/.config/state; ln -sfn "$1" "$CACHE/link"; mkdir -pm 500 "$CACHE/closed"`, f.decoy).succeeds()
	}
	type kept struct {
		Project string
		Cache   int `json:"cache_bytes"`
		Private int `json:"private_bytes"`
	}
	cache := func(args ...string) (all []kept) {
		require.NoError(t, json.Unmarshal([]byte(f.outside().run(append([]string{containPath, "cache", "--json"}, args...)...).succeeds().stdout), &all))
		return all
	}
	both := []kept{{f.project, 2, 2}, {other, 1, 2}}
	assert.ElementsMatch(t, both, cache())
	assert.Empty(t, cache("prune"))
	require.NoError(t, os.Remove(other))
	assert.Contains(t, f.outside().run(containPath, "cache").stdout, other+" (gone)")
	assert.Empty(t, cache("prune"), "the project may only have been renamed")
	assert.ElementsMatch(t, both, cache())
	f.outside().sh(`find ~/.cache/contain ~/.local/state/contain -path '*/other-*' ! -type l -exec touch -t 200001010000 {} +`).succeeds()
	assert.Equal(t, both[1:], cache("prune", "--dry-run"))
	assert.Equal(t, both[1:], cache("prune"))
	assert.Equal(t, []kept{{f.project, 2, 0}}, cache("prune", "--days=0"))
	assert.Equal(t, []kept{{f.project, 0, 2}}, cache("clear", "sub"))
	assert.Empty(t, cache())
	assert.Equal(t, secretText, f.read(f.secret))
	assert.Contains(t, f.outside().run(containPath, "cache", "prun").exits(125).stderr, `did you mean "prune"`)
}
