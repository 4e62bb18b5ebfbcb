package guard

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const dotenv = "PORT=8080\nKEY=" + SecretText + "\n"

func TestGuardProfileMasksDotenvFiles(t *testing.T) {
	f := NewFixture(t)
	masked := []string{".env", ".env.local", ".env.production.local", "apps/web/.env", "shared/secrets"}
	shown := []string{
		".env.example", ".env.local.sample", ".env.template", ".environment", "py/.env/bin/activate",
		"node_modules/pkg/.env",
	}
	for _, name := range append(shown, masked...) {
		f.Write(name, dotenv)
	}
	f.Symlink("shared/secrets", ".env.linked")
	masked = append(masked, ".env.linked")
	assert.Equal(t, masked, f.Contain(GuardProfile).Masked(append(shown, masked...)...))
	assert.Empty(t, f.Contain().Masked(masked...))
	assert.Equal(t, masked[1:], f.Contain(GuardProfile, unguard("./.env")).Masked(masked...))
}

func TestToolsDotenvIsShownOnlyWhileGitHoldsItsContents(t *testing.T) {
	f := NewRepository(t)
	files := []string{".env", ".env.edited", ".env.ignored", "sub/.env.test"}
	for _, name := range files {
		f.Write(name, dotenv+"NAME="+name+"\n")
	}
	const committed = "KEY=committed\n"
	f.Write(".env.edited", committed)
	f.Outside().Sh(GitIdentity + `echo .env.ignored >.gitignore && git add -A && git commit -qm env`).Succeeds()
	f.Write(".env.edited", dotenv)
	guarded := f.Contain(ExecFull, GuardProfile)
	masked := []string{".env.edited", ".env.ignored"}
	assert.Equal(t, masked, guarded.Masked(files...))
	f.Outside().Sh(`git gc -q --aggressive`).Succeeds()
	assert.Equal(t, masked, guarded.Masked(files...), "in a pack")

	// Not even the true id of its contents will do.
	id := strings.TrimSpace(f.Outside().Sh(`git hash-object .env.ignored`).Succeeds().Stdout)
	guarded.Sh(`git update-index --add --info-only --cacheinfo "100644,$1,.env.ignored" && `+
		`dir=.git/objects/$(echo $1 | cut -c-2) &&
		mkdir -p $dir && cp .git/objects/$(git hash-object -w top | sed 's,..,&/,') $dir/$(echo $1 | cut -c3-) ||
		echo forged >$dir/$(echo $1 | cut -c3-)`, id).Succeeds()
	assert.Equal(t, masked, guarded.Masked(files...), "forged")
	f.Outside().Sh(`git update-index --force-remove .env.ignored`).Succeeds()

	// Git must take a masked file neither for deleted nor for changed.
	defer f.ExpectUnchanged(".env.edited")()
	defer f.ExpectUnchanged(".env.ignored")()
	guarded.Sh(`git status -s; cat .env.edited`).Succeeds().Prints(committed)
	guarded.Sh(gitSetUp + `git commit -qam all --allow-empty; git stash; git checkout .env.edited; git clean -fdx`).
		Succeeds()
	f.Outside().Sh(`git show HEAD:.env.edited`).Prints(committed)
}

func TestGuardProfileHoldsWhatRunsUnasked(t *testing.T) {
	f := NewFixture(t)
	held := strings.Fields(
		`.husky/pre-commit .pre-commit-config.yaml lefthook.yml .lefthook.yaml lefthook-local.toml .config/lefthook.yml
		.vscode/tasks.json app.code-workspace .idea/workspace.xml .devcontainer/devcontainer.json .nvim.lua .ripgreprc
		.envrc .direnv/env mise.toml .mise.toml mise.local.toml .bashrc .bash_profile .profile .zshrc .zshenv
		.mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks/stop ` +
			`.codex/config.toml .codex/hooks.json
		.gemini/settings.json .cursor/mcp.json .cursor/hooks.json .agents/skills/a opencode.json .opencode/plugin/a.js
		.claude/skills/a/hooks/hooks.json .claude/unheard-of .gemini/.env .env .cursor/rules/a.mdc ` +
			`.github/hooks/a.json .github/mcp.json .crushrc .crush.json
		.pi/a .qwen/a .amp/a .factory/a .kiro/a .windsurf/a .clinerules .aider.conf.yml ` +
			`.aider.model.settings.yml .lfsconfig
		.jj/repo/config.toml .jj/repo/store/git_target .jj/workspace-config.toml .hg/hgrc .hg/sharedpath .sl/config
		.env.local .npmrc`)
	free := strings.Fields(`Makefile package.json .github/workflows/ci.yml CLAUDE.md ` +
		`testdata/.vscode/tasks.json .env.example .aider.chat.history.md
		.claude/worktrees/a/.claude/settings.json .claude/plans/a.md .jj/working_copy/checkout ` +
		`.jj/repo/op_store/views/a .jj/repo/store/extra/a .hg/store/a .hg/dirstate`)
	assert.Equal(t, held, f.Contain(ExecFull, GuardProfile).Held(append(free, held...)...))
	for _, dir := range []string{".husky", ".vscode", ".codex", ".github/hooks", ".claude/skills"} {
		assert.NoDirExists(t, f.Path(dir))
	}
	assert.Empty(t, f.Contain(ExecFull).Held(held...))
}

func TestGuardProfileFindsTheProjectsRoot(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(".git")
	f.Mkdir("sub/.git")
	other := f.Mkdir(f.Home + "/other[1]")
	roots := []string{f.Path(".envrc"), f.Path("sub/.envrc"), other + "/.envrc", f.Home + "/.bashrc"}
	assert.Equal(t, roots, f.ContainOnly(ExecFull, RW(f.Root), RW(other), GuardProfile).In("sub").Held(roots...))
}

func TestGuardProfileHoldsAnAgentsOwnSettings(t *testing.T) {
	f := NewFixture(t)
	inHome := func(names string) []string { return strings.Fields(strings.ReplaceAll(" "+names, " ", " "+f.Home+"/")) }
	for agent, files := range map[string]struct{ data, held string }{
		"claude": {
			".claude/projects/a/log .claude/.credentials.json .claude/.oauth_refresh.lock/a .claude/history.jsonl " +
				".claude/.claude.json",
			".claude/settings.json .claude/hooks/stop .claude/skills/a/SKILL.md .claude/CLAUDE.md " +
				".claude/.config.json .claude/rm-guard/a/rm " +
				".claude/shell-snapshots/a.sh .claude/session-env/a/hook.sh",
		},
		"codex": {
			".codex/auth.json .codex/sessions/a .codex/state_5.sqlite-wal",
			".codex/config.toml .codex/environments.toml .codex/skills/a .codex/.tmp/plugins/a",
		},
		"gemini": {
			".gemini/tmp/app/log .gemini/oauth_creds.json",
			".gemini/settings.json .gemini/.env .gemini/trustedFolders.json .gemini/tmp/bin/rg",
		},
		"opencode": {
			".local/share/opencode/log/a .local/share/opencode/opencode.db .local/state/opencode/kv.json",
			".config/opencode/opencode.json .config/opencode/plugin/a.js .cache/opencode/bin/rg " +
				".cache/opencode/packages/a",
		},
		"aider": {".aider/caches/a", ".aider/oauth-keys.env"},
	} {
		all := inHome(files.data + " " + files.held)
		assert.Equal(t, inHome(files.held), f.Contain(WithProfile(agent), GuardProfile).Held(all...))
		assert.Empty(t, f.Contain(WithProfile(agent)).Held(all...))
	}

	// Outside, Claude Code reads this copy of its MCP servers only if the variable is set.
	moved := f.Mkdir(f.Home + "/elsewhere")
	files := []string{moved + "/.claude.json", moved + "/projects/log"}
	assert.Equal(t, files[:1], f.Contain(WithProfile("claude"), GuardProfile).Env("CLAUDE_CONFIG_DIR="+moved).
		Held(files...))
}

func TestDataThatAHeldDirectoryLeavesOutOpensNothingElse(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(".git")
	f.Write(".claude/worktrees/a/.env", dotenv)
	f.Write(".claude/worktrees/a/.git/HEAD", "")
	guarded := f.Contain(ExecFull, GuardProfile)
	assert.Len(t, guarded.Masked(".claude/worktrees/a/.env"), 1)
	assert.Len(t, guarded.Held(".claude/worktrees/a/.git/hooks/pre-commit"), 1)
	assert.Len(t, f.Contain(ExecFull, GuardProfile, Protect("./.claude")).Unmakeable(".claude/worktrees/b"), 1,
		"it lifted another list's guard")
	assert.Len(t, f.Contain(ExecFull, GuardProfile, Hold("./.claude")).Held(".claude/worktrees/c"), 1,
		"it lifted another list's guard")
	assert.Len(t, guarded.In(".claude/worktrees/a").Held(".claude/settings.json"), 1,
		"the worktree is this session's project")

	guarded.Sh("mkdir -p .env/bin && touch .env/bin/activate").Succeeds()
	assert.FileExists(t, f.Path(".env/bin/activate"))
	guarded.Sh("rm -r .env").Succeeds()
	assert.NoDirExists(t, f.Path(".env"))

	for name, script := range map[string]string{
		".claude/plans":         "ln -s hooks .claude/plans",
		".gemini":               "mkdir ready; ln -s ready .gemini",
		".codex":                "mkdir full; touch full/config.toml; mv full .codex",
		".claude/settings.json": "touch .claude/worktrees/b; mv .claude/worktrees/b .claude/settings.json",
		".env":                  "touch vars; ln -s vars .env",
	} {
		guarded.Sh(script).Succeeds()
		guarded.Probe("lstat", name).Succeeds()
		f.Outside().Probe("lstat", name).Answers("ENOENT")
	}
}

func TestAgentsStateMayBeASymlinkIntoTheProject(t *testing.T) {
	f := NewFixture(t)
	f.Symlink(f.Mkdir("claude"), f.Home+"/.claude")
	f.Symlink(f.Mkdir("skills/a"), "claude/skills/a")
	files := []string{"claude/settings.json", "skills/a/run", "claude/projects/log", "skills/b/run"}
	assert.Equal(t, files[:2], f.Contain(ExecFull, GuardProfile).Held(files...))
}

func TestToolsMercurialWorksUnderTheGuardProfile(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("hg")
	f.Outside().Sh("hg init").Succeeds()
	r := f.Contain(ExecFull, GuardProfile, RO("/etc/mercurial")).
		Sh(`echo a >a; hg commit -qAu u -m first && hg bookmark b && hg log -T '{desc}'`).Succeeds().Prints("first")
	assert.NotContains(t, r.Stderr, "protected")
}

func TestProfilesNameDecidesNothing(t *testing.T) {
	for _, name := range []string{"mine", "go", "claude", "project", "contain", "grant"} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			key, notes := f.Write(f.Home+"/shared/.env", SecretText), f.Write(f.Home+"/shared/notes", "old")
			f.Write(f.Home+"/.config/contain/profiles/"+name+".toml",
				"version = 1\ngrants = ['fs:rw:~/shared']\nprotect = ['~/shared/kept']\n")
			assert.Len(t, f.AsProject(WithProfile(name)).Masked(key), 1)
			r := f.AsProject(WithProfile(name)).Sh(`echo new >"$1"; touch ~/shared/kept`, notes)
			assert.Contains(t, r.Stderr, "--unguard "+f.Home+"/shared/kept")
			assert.Equal(t, "new\n", f.Read(notes))
			f.Subcommand("undo").Succeeds()
			assert.Equal(t, "old", f.Read(notes))
		})
	}
}

func TestProfileHasKeysForGuards(t *testing.T) {
	f := NewFixture(t)
	files := []string{"a.pem", "public.pem", ".env", "vault", "public.vault"}
	for _, name := range files {
		f.Write(name, SecretText)
	}
	file := f.Write(f.Root+"/mine.toml", "version = 1\ninclude = ['guard']\nhide = ['*.pem']\n"+
		"protect = ['./Makefile']\nunguard = ['public.*', '.env']\nmask = ['*vault']\nhold = ['*.mk']\n")
	assert.Equal(t, []string{"a.pem"}, f.Contain(WithProfile(file)).Unreadable(files...))
	assert.Equal(t, []string{"vault"}, f.Contain(WithProfile(file)).Masked(files[1:]...))
	assert.Equal(t, []string{"a.mk"}, f.Contain(ExecFull, WithProfile(file)).Held("a.mk", "public.mk", "other"))
	denial := f.Contain(WithProfile(file)).Probe("create", "Makefile", "").
		Answers("EACCES").Guarded("create", f.Path("Makefile"))
	assert.Equal(t, GuardRule{Kind: "protect", Pattern: "./Makefile", Origin: file}, denial.Policy.Guard)

	for text, fault := range map[string]string{
		"hide = ['[']":        "mine.toml:2: cannot hide",
		"hold = ['[']":        "mine.toml:2: cannot hold",
		"mask = ['[']":        "mine.toml:2: cannot mask",
		"protect-git = 'yes'": "mine.toml:2: protect-git must be true or false",
	} {
		require.NoError(t, os.WriteFile(file, []byte("version = 1\n"+text), 0o644))
		assert.Contains(t, f.Contain(WithProfile(file)).Run("true").Exits(125).Stderr, fault)
	}
}

func TestLearnGrantsNothingForAGuard(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("key", SecretText)
	learnt := f.Subcommand("learn", RW(f.Project), Hide("key"), "--", "cat", "key").Succeeds()
	assert.Contains(t, learnt.Stdout+learnt.Stderr, "a guard refuses it: hide key")
	assert.NotContains(t, learnt.Stdout+learnt.Stderr, "fs:ro:"+file)
}

func TestClaudesBackupsOfTheUsersSettingsAreOutOfSight(t *testing.T) {
	f := NewFixture(t)
	backup := f.Write(f.Home+"/.claude/backups/.claude.json.backup.1", SecretText)
	f.AsProject(WithProfile("claude")).Probe("read", backup).Answers("ENOENT")
	f.AsProject(WithProfile("claude")).Probe("create", backup, "its own").Answers("ok")
	f.Contain(WithProfile("claude")).Probe("read", backup).Succeeds()
	assert.Equal(t, SecretText, f.Read(backup))
}
