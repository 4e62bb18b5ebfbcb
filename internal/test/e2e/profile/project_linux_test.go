package profile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestProjectIsTheWorkTreeOrTheWorkingDirectory(t *testing.T) {
	f := NewFixture(t)
	inSub := f.AsProject().In(f.Mkdir("packages/web"))
	inSub.Probe("create", "../../top", "text").Answers("EACCES")
	f.MarkRepository(f.Home) // of dotfiles
	inSub.Probe("create", "../../top", "text").Answers("EACCES")
	inSub.Probe("create", "own", "text").Answers("ok")

	f.MarkRepository(f.Project)
	inSub.Probe("create", "../../top", "text").Answers("ok")
	inSub.Probe("create", "../../../sibling", "text").Answers("EACCES")
	assert.Len(t, inSub.Held("../../.vscode/tasks.json"), 1)
	f.Write(".env", SecretText)
	assert.Len(t, inSub.Masked("../../.env"), 1)
	f.AsProject("-C", "Projects/app/packages").In(f.Home).Probe("unlink", "../top").Answers("ok")
}

func TestProjectIsNeverTheHomeOrAbove(t *testing.T) {
	f := NewFixture(t)
	for _, dir := range []string{f.Home, f.Root, "/", "/tmp", f.Symlink(f.Home, f.Root+"/link")} {
		for _, flag := range []string{"-P", WithProfile("project")} {
			assert.Contains(t, f.ContainOnly(flag).In(dir).Probe("getpid").Exits(125).Stderr, "cannot be the project")
		}
	}
}

func TestProjectDryRunShowsEachSettingAndMakesNothing(t *testing.T) {
	f := NewFixture(t)
	f.Write("services/api/go.mod", "")
	unchanged := f.ExpectUnchanged(f.Home)
	shown := f.AsProject().Env("CI=true").DryRun(f.WriteProgram(f.Decoy+"/npm", "#!/bin/sh"), "test")
	for _, line := range []string{
		"fs:rw:" + f.Project + " project", "exec:full project", "hide-dotenv guard",
		"private /tmp (lasts with the project) project",
		"private " + f.Home + "/.local/share (lasts with the project) xdg", "loopback project", "env CI environment",
		"profile go, for services/api/go.mod -P", "profile node, for the command -P",
	} {
		assert.Contains(t, shown, "\n "+line+"\n")
	}
	assert.NotContains(t, shown, "pty:on")
	unchanged()
	f.AsProject().OnScreen(ProbePath, "isatty").Ends().Succeeds()
	assert.Contains(t, f.AsProject("--dry-run").Unaudited().OnScreen("true").Ends().Stdout, "pty:on")
}

func TestProjectChoosesNothingThatOpensAHostOrACredential(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{
		"package.json", "go.mod", "Cargo.toml", "pom.xml", "Gemfile", "setup.py", "Makefile",
		"playwright.config.ts", "CLAUDE.md",
	} {
		f.Write(name, "")
	}
	for _, name := range []string{
		"contain.toml", ".contain.toml", ".config/contain/profiles/node.toml",
		f.Home + "/.config/contain/profiles/node.toml",
	} {
		f.Write(name, "version = 1\ngrants = [\"net:connect:*\"]\n")
	}
	var credentials []string
	for name, text := range map[string]string{
		".npmrc": "//r.test/:_authToken=@", ".cargo/config.toml": "[registry]\ntoken = \"@\"",
		".cargo/credentials.toml": "@", ".gem/credentials": "@",
		".m2/settings.xml":          "<settings><password>@</password></settings>",
		".gradle/gradle.properties": "signing.password=\\\n  @", ".netrc": "@",
		".bundle/config": `BUNDLE_GEMS__EXAMPLE__TEST: "user:@"`, ".ssh/id_rsa": "@", ".claude/.credentials.json": "@",
		".config/gh/hosts.yml":        "@",
		".local/share/keyrings/login": "@", ".cache/ccache/ccache.conf": "@", ".pki/nssdb/key4.db": "@",
		".yarnrc.yml": "npmAuthToken: @",
	} {
		credentials = append(credentials, f.Write(f.Home+"/"+name, strings.ReplaceAll(text, "@", SecretText)))
	}
	c := f.AsProject().Env("ANTHROPIC_API_KEY="+SecretText, "NPM_CONFIG__AUTH="+SecretText,
		"MAVEN_OPTS=-Dproxy.password="+SecretText,
		"GRADLE_OPTS=-Dproxy.password="+SecretText, "SSH_AUTH_SOCK="+f.Secret)
	assert.NotRegexp(t, `net:connect|\b(ssh|gpg|claude)\n`, c.DryRun("true"))
	r := c.Sh(`cat "$@" ~/.cache/contain/*/settings/* "$GRADLE_USER_HOME/gradle.properties" "$npm_config_userconfig" `+
		`"$CCACHE_DIR/ccache.conf"; env`, credentials...)
	assert.Contains(t, r.Stdout, "GRADLE_USER_HOME=")
	assert.NotContains(t, r.Stdout, SecretText)
}

func TestProjectAdditionsComeFromTheConfigurationDirectory(t *testing.T) {
	f := NewFixture(t)
	f.MarkRepository(f.Project)
	f.Write("sub/notes", SecretText)
	f.AsProject().Probe("read", "sub/notes", "then", "read", f.Secret).Prints("ok " + SecretText + "\nENOENT\n")

	additions := "/contain/projects" + f.Project + ".toml"
	const text = "version = 1\ngrants = [\"fs:ro:../../../decoy\"]\nhide = [\"sub/notes\"]\n"
	f.Write(f.Home+"/.config"+additions, text)
	f.AsProject().In(f.Path("sub")).Probe("read", f.Secret, "then", "read", "notes").
		Prints("ok " + SecretText + "\nENOENT\n")
	f.Contain().Probe("read", f.Secret).Answers("ENOENT")
	f.MarkRepository("sub")
	f.AsProject().In(f.Path("sub")).Probe("read", "notes").Answers("ENOENT")

	f.Write("config"+additions, text)
	assert.Contains(t, f.AsProject().Env("XDG_CONFIG_HOME="+f.Path("config")).Probe("read", f.Secret).
		Answers("ENOENT").Stderr, "lies in the project")
}

func TestAgentsToolsLackItsStateHostsAndKeys(t *testing.T) {
	f := NewFixture(t)
	const agent = `#!/bin/sh
show='read -r token <~/.claude/token; echo "[$token] [$ANTHROPIC_API_KEY] [$GIVEN_TOKEN]"; ` +
		`case $CONTAIN_GRANT in *api.anthropic.com*) echo hosts;; esac'
eval "$show" 2>/dev/null
/bin/sh -c 'read -r token <~/.claude/token; echo "[$token] [$ANTHROPIC_API_KEY] [$GIVEN_TOKEN]"; ` +
		`grep -c decoy /proc/$$/environ; echo edit >file' 2>/dev/null
:`
	f.Write(f.Home+"/.claude/token", "state\n")
	installed := filepath.Dir(f.WriteProgram(f.Home+"/.local/bin/claude", agent))
	c := f.AsProject("--env=GIVEN_TOKEN=given").Env("ANTHROPIC_API_KEY="+SecretText, pathWith(installed))
	assert.Regexp(t, `^\[state\] \[\w{14}\] \[given\]\nhosts\n\[\] \[\] \[given\]\n0\n$`, c.Run("claude").Stdout,
		"the key is a placeholder")
	assert.Equal(t, "edit\n", f.Read("file"))
	f.AsProject("--children=fs:ro:~/.claude").Env(pathWith(installed)).Run("claude").
		Prints("[state] [] []\nhosts\n[state] [] []\n0\n")
	assert.Contains(t, c.Run("claude").Stderr, "[risky: exposes a credential] --grant fs:ro:"+f.Home+"/.claude/token")
	_, tools, _ := strings.Cut(c.DryRun("claude"), "grant of the programs that it starts")
	assert.NotContains(t, tools, "net:connect")

	// The project cannot pass a program of its own off as the agent.
	planted := filepath.Dir(f.WriteProgram("node_modules/.bin/claude", agent))
	r := c.Env(pathWith(planted, installed)).Run("claude").Prints("[] [] [given]\n[] [] [given]\n0\n")
	assert.Contains(t, r.Stderr, "does not get the state and keys of claude")
}

func TestProjectPassesHarmlessVariablesAndCertificates(t *testing.T) {
	f := NewFixture(t)
	authority := f.Write(f.Home+"/company.pem", "certificate")
	withKey := f.Write(f.Home+"/client.pem", "-----BEGIN PRIVATE KEY-----")
	env := []string{
		"CI=true", "NODE_EXTRA_CA_CERTS=" + authority, "SSL_CERT_FILE=" + withKey, "SSL_CERT_DIR=" + f.Home,
		"DATABASE_URL=x",
	}
	const script = `echo "$CI,$DATABASE_URL"; cat "$NODE_EXTRA_CA_CERTS" "$SSL_CERT_FILE"`
	f.AsProject().Env(env...).Sh(script).Prints("true,\ncertificate")
	f.Contain(ExecFull).Env(env...).Sh(script).Prints(",\n")
}

func TestProjectKeepsXDGStateToItself(t *testing.T) {
	f := NewFixture(t)
	for _, dir := range []string{".cache", ".config", ".local/share", ".local/state"} {
		state := f.Home + "/" + dir + "/tool"
		f.AsProject().Probe("create", state, "own").Answers("ok")
		f.AsProject().Probe("read", state).Answers("ok own")
		assert.NoFileExists(t, state)
	}
	f.AsProject().In(f.Mkdir("../other")).Probe("read", f.Home+"/.config/tool").Answers("ENOENT")

	// A later session's git would obey that file.
	plant := []any{"create", "prepared/config", "text", "then", "rename", "prepared", f.Home + "/.config/git"}
	f.Mkdir("prepared")
	f.AsProject().Probe(plant...).Answers("EACCES")
	f.AsProject("--unguard=~/.config/git").Probe(plant...).Answers("ok")
	f.AsProject().Probe("read", f.Home+"/.config/git/config").Answers("ENOENT")
}

func TestProfilesTakeCommasAndNarrowInAChildSession(t *testing.T) {
	f := NewFixture(t)
	f.UserProfile("first", `env = ["FIRST=1"]`)
	f.UserProfile("second", `env = ["SECOND=2"]`)
	f.Write("a,b.toml", "version = 1\nenv = [\"THIRD=3\"]")
	f.Contain("-p", "first,second", "-p", "a,b.toml").Sh(`echo $FIRST$SECOND$THIRD`).Prints("123\n")

	for _, outer := range []string{WithProfile("git"), WithProfile("go"), "--fast", "-P"} {
		for _, inner := range []string{WithProfile("node"), WithProfile("claude"), "-P"} {
			if outer != "--fast" || inner != "-P" { // that can hide nothing
				f.Parent(outer).Nest(inner).Probe("attempt", "read", f.Secret).Succeeds()
			}
		}
		f.Parent(outer).Nest(WithProfile("node")).Sh(`mkdir -p "$npm_config_cache/new"`).Succeeds()
	}
}

func TestSeedFillsACacheThatCannotReachTheUsers(t *testing.T) {
	f := NewFixture(t)
	source := f.Home + "/.cache/tool"
	entry := f.Write(source+"/ab/entry", "built outside")
	f.Write(source+"/settings", SecretText)
	f.Write(source+"/ab/hidden", SecretText)
	f.Symlink(f.Secret, source+"/ab/link")
	f.Symlink(f.Decoy, source+"/linked")
	f.Write(source+"/packages/one/lib/file", "unpacked")
	f.Write(source+"/packages/one/lib/kept", "opened for writing")
	f.UserProfile("tool", `create = ["fs:rw:${cache}/tool"]
		seeds = ["${cache}/tool <- ~/.cache/tool", "${cache}/tool/packages <- ~/.cache/tool/packages/*"]
		env = ["CACHE=${cache}/tool"]`)
	c := f.Contain(WithProfile("tool"), ExecFull, "--hide="+source+"/ab/hidden")
	in := func(script string) Result { return c.Sh(`cd "$CACHE"; exec 2>/dev/null; `+script, source) }

	unchanged := f.ExpectUnchanged(source)
	in(`mkdir ab packages; ls ab packages "$1" "$1/ab"`).Prints("ab:\n\npackages:\n")
	in(`cat ab/entry settings ab/link linked/secret ab/hidden "$1/ab/entry"`).Prints("built outside")
	in(`find packages/one -name file`).Prints("packages/one/lib/file\n")
	in(`cat ab/entry; rm ab/entry; cat ab/entry; echo poison >ab/entry; cat ab/entry`).Prints("built outsidepoison\n")
	unchanged()

	// What a session wrote stays, however new the user's file is. A copy goes with its source.
	require.NoError(t, os.Chtimes(entry, time.Time{}, time.Now().Add(time.Hour)))
	in(`cat ab/entry; cat packages/one/lib/file; true 3<>packages/one/lib/kept`).Prints("poison\nunpacked")
	require.NoError(t, os.RemoveAll(source))
	in(`cat ab/entry packages/one/lib/file packages/one/lib/kept`).Prints("poison\nopened for writing")

	// A child session cannot name a source of its own.
	thief := f.Write("thief.toml", "version = 1\ngrants = [\"fs:rw:.\"]\nseeds = [\"loot <- ~\"]")
	f.Write(f.Home+"/.ssh/key", SecretText)
	f.Parent().Nest(WithProfile(thief)).Probe("read", "loot/.ssh/key").Answers("ENOENT")
	f.Parent(WithProfile(thief)).Probe("read", "loot/.ssh/key").Answers("ok " + SecretText)
}

func TestBuiltInSeedsHandOverNoLoginAndNoIndex(t *testing.T) {
	f := NewFixture(t)
	// A place, as it is outside and as a script names it inside, with files that are handed over and files that are
	// not.
	for _, each := range []struct{ profile, outside, inside, given, withheld string }{
		{
			"node", ".npm/_cacache", "$npm_config_cache/_cacache", "content-v2/sha512/ab/cd/ef",
			"tmp/a index-v5/ab/cd/ef",
		},
		{
			"node", ".local/share/pnpm/store", "~/.local/share/pnpm/store", "v11/files/ab/c v10/index/ab/c.json",
			"v11/index.db v11/index.db-wal v11/tmp/a",
		},
		{
			"node", ".cache/pnpm", "~/.cache/pnpm", "metadata-v1.3/r/a.json v12/metadata/r/a.jsonl",
			"dlx/a/b v12/verified.jsonl",
		},
		{"node", ".yarn/berry", "~/.yarn/berry", "cache/a.zip metadata/npm/a.json", "other/a"},
		{"node", ".cache/yarn/v6", "$YARN_CACHE_FOLDER/v6", "npm-a-1/node_modules/a/b", ".tmp/a/config"},
		{
			"node", ".bun/install/cache", "$BUN_INSTALL_CACHE_DIR", "a@1@@@1/b @s/a@1@@@1/b",
			"abc.git/config @G@abc/.git/config",
		},
		{
			"python", ".cache/uv", "$UV_CACHE_DIR", "wheels-v6/pypi/a/b.msgpack archive-v0/a/b",
			"git-v0/db/a/config sdists-v9/editable/a/b environments-v2/a/b",
		},
		{
			"python", ".cache/pip", "$PIP_CACHE_DIR", "http-v2/a/b/c/d/e/f.body",
			"http-v2/a/b/c/d/e/f selfcheck/a wheels/a/origin.json",
		},
		{
			"java", ".m2/repository", "${GRADLE_USER_HOME%/*}/.m2/repository", "g/a/1/a.jar",
			"g/a/1/a.jar.lastUpdated g/a/resolver-status.properties .index/a",
		},
		{"java", ".gradle/wrapper/dists", "$GRADLE_USER_HOME/wrapper/dists", "gradle-9-bin/abc/gradle.zip.ok", ""},
		{"go", ".cache/go-build", "$GOCACHE", "ab/c-a", "fuzz/a/b"},
		{"c", ".cache/ccache", "$CCACHE_DIR", "a/b/cR", "a/stats tmp/inode-cache"},
	} {
		for _, name := range strings.Fields(each.given) {
			f.Write(f.Home+"/"+each.outside+"/"+name, name+" ")
		}
		for _, name := range strings.Fields(each.withheld) {
			f.Write(f.Home+"/"+each.outside+"/"+name, SecretText)
		}
		script := `for name; do cat ` + each.inside + `/$name; done 2>/dev/null; true`
		f.AsProject(WithProfile(each.profile)).Sh(script, strings.Fields(each.given+" "+each.withheld)...).
			Prints(each.given + " ")
	}
}

func TestCredentialsThatAnEarlierReleaseCopiedAreRemoved(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(f.Home + "/.local/share")
	c := f.AsProject(WithProfile("node"))
	c.Sh(`set -e; mkdir -p "$npm_config_cache/_cacache/index-v5/ab/cd" ~/.local/share/pnpm/store/v11; `+
		`echo mine >"$npm_config_cache/_cacache/own"
		echo "$1" | tee "$npm_config_cache/_cacache/index-v5/ab/cd/ef" >~/.local/share/pnpm/store/v11/index.db`,
		SecretText).Succeeds()
	const show = `cd "$npm_config_cache/_cacache"; ` +
		`cat own index-v5/ab/cd/ef ~/.local/share/pnpm/store/v11/index.db 2>/dev/null`
	c.Sh(show).Prints("mine\n" + strings.Repeat(SecretText+"\n", 2))
	// That release kept no notes about its seeds.
	f.Outside().Sh(`rm -r ~/.cache/contain/*/seeds ~/.local/state/contain/*/seeds`).Succeeds()
	c.Sh(show).Prints("mine\n")
}

func TestSeedOfOneFileFollowsItsSourceUntilItIsWritten(t *testing.T) {
	f := NewFixture(t)
	outside, inside := f.Home+"/.toolrc", f.Home+"/.tool/rc"
	f.UserProfile("tool", "create = [\"fs:rw:~/.tool\"]\nseeds = [\"~/.tool/rc <- ~/.toolrc\"]")
	c := f.Contain(WithProfile("tool"))
	for _, text := range []string{"first", "second"} {
		f.Write(outside, text)
		c.Probe("read", inside, "then", "read", outside).Prints("ok " + text + "\nENOENT\n")
	}
	require.NoError(t, os.Remove(outside))
	c.Probe("read", inside).Answers("ENOENT")
	f.Write(outside, "third")
	c.Probe("read", inside).Answers("ok third")
	f.Write(inside, "changed inside")
	f.Write(outside, "fourth")
	c.Probe("read", inside).Answers("ok changed inside")
}

func TestSeedFollowsItsSourceAfterAnOpenThatFails(t *testing.T) {
	for name, test := range map[string]struct {
		open, want string
		flags      []string
	}{
		"it succeeds":            {open: `exec 3>>"$1"`, want: "first"},
		"the file must be new":   {open: `dd if=/dev/null of="$1" conv=excl`, want: "second"},
		"it must be a directory": {open: `dd if=/dev/null of="$1" conv=nocreat oflag=directory`, want: "second"},
		"a guard refuses it":     {open: `exec 3>>"$1"`, want: "second", flags: []string{Protect("~/cache/a/lib")}},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			outside, inside := f.Write(f.Home+"/source/a/lib", "first"), f.Home+"/cache/a/lib"
			f.UserProfile("tool", "create = [\"fs:rw:~/cache\"]\nseeds = [\"~/cache <- ~/source\"]")
			// Under --fast a seed works only if something is hidden or private.
			flags := []string{WithProfile("tool"), ExecFull, "--hide=absent"}
			c := f.Contain(flags...)
			c.Probe("read", inside).Answers("ok first")
			r := f.Contain(append(flags, test.flags...)...).Run("/bin/sh", "-c", test.open, "sh", inside)
			require.Equal(t, test.want == "first", r.Status == 0, r.Stderr)
			f.Write(outside, "second")
			c.Probe("read", inside).Answers("ok " + test.want)
		})
	}
}

func TestClaudeGetsItsSettingsWithoutSecretsOrOtherProjects(t *testing.T) {
	f := NewFixture(t)
	outside, inside := f.Home+"/.claude.json", f.Home+"/.claude/.claude.json"
	whole := func(theme, servers string) string {
		return `{"hasCompletedOnboarding": true, "theme": "` + theme + `", "editorMode": "` + theme +
			`", "primaryApiKey": "DECOY",
			"githubRepoPaths": {"a/b": ["/DECOY"]}, "customApiKeyResponses": {"approved": ["DECOY"]}, ` +
			`"env": {"A_TOKEN": "DECOY"},
			"mcpServers": {` + servers +
			`"plain": {"url": "https://m.test", "headers": {"Authorization": "Bearer ${TOKEN}"}},
				"env": {"env": {"API_KEY": "DECOY"}}, "option": {"args": ["--token", "DECOY"]}, "inline": {"args": ` +
			`["-H", "Authorization: Bearer DECOY"]},
				"login": {"args": ["db://me:DECOY@host"]}, "path": {"url": ` +
			`"https://m.test/s/DECOY0123456789abcdef/mcp"}},
			"projects": {"/DECOY": {"history": ["DECOY"]}, "` + f.Root +
			`": {"hasTrustDialogAccepted": true, "history": ["DECOY"]},
				"` + f.Project +
			`": {"allowedTools": ["Read"], "mcpServers": {"header": {"headers": {"X-Own": "DECOY"}}}}}}`
	}
	want := func(theme, editor, more string) string {
		return `{"hasCompletedOnboarding": true, "theme": "` + theme + `", "editorMode": "` + editor + `", "env": {},
			"mcpServers": {` + more +
			`"plain": {"url": "https://m.test", "headers": {"Authorization": "Bearer ${TOKEN}"}}},
			"projects": {"` + f.Root + `": {"hasTrustDialogAccepted": true}, "` + f.Project +
			`": {"allowedTools": ["Read"], "mcpServers": {}}}}`
	}
	c := f.Contain(WithProfile("claude"), ExecFull)
	f.Write(outside, whole("dark", ""))
	signIn := f.Write(f.Home+"/.claude/.credentials.json", `{"claudeAiOauth": {}}`)
	// An earlier release copied the whole file.
	f.Write(inside, whole("dark", ""))
	r := c.Run("cat", inside).Succeeds()
	assert.JSONEq(t, want("dark", "dark", ""), r.Stdout)
	assert.Contains(t, r.Stderr, `the MCP server "header"`)

	// Changes on both sides are merged, and the session's come first.
	f.Write(inside, want("mine", "dark", ""))
	const added = `"new": {"command": "npx", "args": ["-y", "@s/server-auth"]},`
	f.Write(outside, whole("light", added))
	r = c.Run("cat", inside).Succeeds()
	assert.JSONEq(t, want("mine", "light", added), r.Stdout)
	assert.NotContains(t, r.Stderr, "MCP server")

	require.NoError(t, os.Remove(inside))
	assert.JSONEq(t, want("light", "light", added), c.Run("cat", inside).Stdout)
	// The Console's key is handed over only when it is the agent's one way to sign in.
	require.NoError(t, os.Remove(signIn))
	assert.Contains(t, c.Run("cat", inside).Stdout, `"primaryApiKey": "DECOY"`)
}

func TestCacheIsListedAndPruned(t *testing.T) {
	f := NewFixture(t)
	f.MarkRepository(f.Project)
	f.UserProfile("tool", "create = [\"fs:rw:${cache}/tool\"]\nenv = [\"CACHE=${cache}/tool\"]")
	other := f.Mkdir(f.Home + "/other")
	for _, dir := range []string{f.Project, f.Mkdir("sub"), other} {
		f.AsProject(WithProfile("tool")).In(dir).Sh(`printf 1 >>"$CACHE/count"; printf 22 >~/.config/state; `+
			`ln -sfn "$1" "$CACHE/link"; mkdir -pm 500 "$CACHE/closed"`, f.Decoy).Succeeds()
	}
	type kept struct {
		Project string
		Cache   int `json:"cache_bytes"`
		Private int `json:"private_bytes"`
	}
	cache := func(args ...string) (all []kept) {
		require.NoError(t, json.Unmarshal([]byte(f.Outside().
			Run(append([]string{ContainPath, "cache", "--json"}, args...)...).Succeeds().Stdout), &all))
		return all
	}
	both := []kept{{f.Project, 2, 2}, {other, 1, 2}}
	assert.ElementsMatch(t, both, cache())
	assert.Empty(t, cache("prune"))
	require.NoError(t, os.Remove(other))
	assert.Contains(t, f.Outside().Run(ContainPath, "cache").Stdout, other+" (gone)")
	assert.Empty(t, cache("prune"), "the project may only have been renamed")
	assert.ElementsMatch(t, both, cache())
	f.Outside().
		Sh(`find ~/.cache/contain ~/.local/state/contain -path '*/other-*' ! -type l -exec touch -t 200001010000 {} +`).
		Succeeds()
	assert.Equal(t, both[1:], cache("prune", "--dry-run"))
	assert.Equal(t, both[1:], cache("prune"))
	assert.Equal(t, []kept{{f.Project, 2, 0}}, cache("prune", "--days=0"))
	assert.Equal(t, []kept{{f.Project, 0, 2}}, cache("clear", "sub"))
	assert.Empty(t, cache())
	assert.Equal(t, SecretText, f.Read(f.Secret))
	assert.Contains(t, f.Outside().Run(ContainPath, "cache", "prun").Exits(125).Stderr, `did you mean "prune"`)
}
