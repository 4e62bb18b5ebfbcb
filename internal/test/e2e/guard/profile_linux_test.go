package guard

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestGuardProfileHidesDotenvFiles(t *testing.T) {
	f := NewFixture(t)
	hidden := []string{".env", ".env.local", ".env.production.local", "apps/web/.env", "shared/secrets"}
	shown := []string{
		".env.example", ".env.local.sample", ".env.template", ".environment", "py/.env/bin/activate",
		"node_modules/pkg/.env",
	}
	for _, name := range append(shown, hidden...) {
		f.Write(name, SecretText)
	}
	f.Symlink("shared/secrets", ".env.linked")
	hidden = append(hidden, ".env.linked")
	assert.Equal(t, hidden, f.Contain(GuardProfile).Unreadable(append(shown, hidden...)...))
	assert.Empty(t, f.Contain().Unreadable(hidden...))
	assert.Equal(t, hidden[1:], f.Contain(GuardProfile, unguard("./.env")).Unreadable(hidden...))
}

func TestToolsDotenvIsShownOnlyWhileGitHoldsItsContents(t *testing.T) {
	f := NewRepository(t)
	files := []string{".env", ".env.edited", ".env.ignored", "sub/.env.test"}
	for _, name := range files {
		f.Write(name, "NAME="+name)
	}
	f.Outside().Sh(GitIdentity +
		`echo .env.ignored >.gitignore && git add -A && git commit -qm env && echo SECRET=1 >>.env.edited`).Succeeds()
	guarded := f.Contain(ExecFull, GuardProfile)
	hidden := []string{".env.edited", ".env.ignored"}
	assert.Equal(t, hidden, guarded.Unreadable(files...))
	f.Outside().Sh(`git gc -q --aggressive`).Succeeds()
	assert.Equal(t, hidden, guarded.Unreadable(files...), "in a pack")

	// Git must take a hidden file neither for deleted nor for emptied.
	guarded.Sh(`git status -s`).Succeeds().Prints(" M .env.edited\n")
	guarded.Sh(GitIdentity + `git commit -qam all; git stash; git checkout .env.edited; git clean -fdx`)
	assert.Equal(t, "NAME=.env.editedSECRET=1\n", f.Read(".env.edited"))
	assert.FileExists(t, f.Path(".env.ignored"))
	f.Outside().Sh(`git show HEAD:.env.edited`).Prints("NAME=.env.edited")

	// Not even the true id of its contents will do.
	id := strings.TrimSpace(f.Outside().Sh(`git hash-object .env.ignored`).Succeeds().Stdout)
	guarded.Sh(`git update-index --add --info-only --cacheinfo "100644,$1,.env.ignored" && `+
		`dir=.git/objects/$(echo $1 | cut -c-2) &&
		mkdir -p $dir && cp .git/objects/$(git hash-object -w top | sed 's,..,&/,') $dir/$(echo $1 | cut -c3-) ||
		echo forged >$dir/$(echo $1 | cut -c3-)`, id).Succeeds()
	assert.Equal(t, hidden, guarded.Unreadable(files...), "forged")
}

func TestGuardProfileProtectsWhatRunsUnasked(t *testing.T) {
	f := NewFixture(t)
	protected := strings.Fields(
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
		.jj/repo/config.toml .jj/repo/store/git_target .jj/workspace-config.toml .hg/hgrc .hg/sharedpath .sl/config`)
	free := strings.Fields(`Makefile package.json .npmrc .github/workflows/ci.yml CLAUDE.md ` +
		`testdata/.vscode/tasks.json .env.local .aider.chat.history.md
		.claude/worktrees/a/.claude/settings.json .claude/plans/a.md .jj/working_copy/checkout ` +
		`.jj/repo/op_store/views/a .jj/repo/store/extra/a .hg/store/a .hg/dirstate`)
	assert.Equal(t, protected, f.Contain(ExecFull, GuardProfile).Unmakeable(append(free, protected...)...))
	for _, name := range protected {
		assert.NoFileExists(t, f.Path(name))
	}
	assert.Empty(t, f.Contain(ExecFull).Unmakeable(protected...))
}

func TestGuardProfileFindsTheProjectsRoot(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(".git")
	f.Mkdir("sub/.git")
	other := f.Mkdir(f.Home + "/other[1]")
	roots := []string{f.Path(".envrc"), f.Path("sub/.envrc"), other + "/.envrc", f.Home + "/.bashrc"}
	assert.Equal(t, roots, f.ContainOnly(ExecFull, RW(f.Root), RW(other), GuardProfile).In("sub").Unmakeable(roots...))
}

func TestGuardProfileProtectsAnAgentsOwnSettings(t *testing.T) {
	f := NewFixture(t)
	inHome := func(names string) []string { return strings.Fields(strings.ReplaceAll(" "+names, " ", " "+f.Home+"/")) }
	for agent, files := range map[string]struct{ data, protected string }{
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
		all := inHome(files.data + " " + files.protected)
		assert.Equal(t, inHome(files.protected), f.Contain(WithProfile(agent), GuardProfile).Unmakeable(all...))
		assert.Empty(t, f.Contain(WithProfile(agent)).Unmakeable(all...))
	}

	// Outside, Claude Code reads this copy of its MCP servers only if the variable is set.
	moved := f.Mkdir(f.Home + "/elsewhere")
	files := []string{moved + "/.claude.json", moved + "/projects/log"}
	assert.Equal(t, files[:1], f.Contain(WithProfile("claude"), GuardProfile).Env("CLAUDE_CONFIG_DIR="+moved).
		Unmakeable(files...))
}

func TestDataThatAProtectedDirectoryLeavesOutOpensNothingElse(t *testing.T) {
	f := NewFixture(t)
	f.Mkdir(".git")
	f.Write(".claude/worktrees/a/.env", SecretText)
	f.Write(".claude/worktrees/a/.git/HEAD", "")
	guarded := f.Contain(ExecFull, GuardProfile)
	assert.Len(t, guarded.Unreadable(".claude/worktrees/a/.env"), 1)
	assert.Len(t, guarded.Unmakeable(".claude/worktrees/a/.git/hooks/pre-commit"), 1)
	assert.Len(t, f.Contain(ExecFull, GuardProfile, "--protect=./.claude").Unmakeable(".claude/worktrees/b"), 1,
		"it lifted another list's guard")
	assert.Len(t, guarded.In(".claude/worktrees/a").Unmakeable(".claude/settings.json"), 1,
		"the worktree is this session's project")

	for _, script := range []string{
		"ln -s hooks .claude/plans", "mkdir ready; ln -s ready .gemini",
		"mkdir full; touch full/config.toml; mv full .codex",
		"touch .claude/worktrees/b; mv .claude/worktrees/b .claude/settings.json", "touch vars; ln -s vars .env",
	} {
		assert.NotZero(t, guarded.Sh(script).Status, script)
	}
	guarded.Sh("! ls -d .claude/plans && ! ls -d .gemini && ! ls -d .codex && ! ls .claude/settings.json && " +
		"! test -L .env").Succeeds()
	guarded.Sh("mkdir -p .env/bin && touch .env/bin/activate && rm -r .env").Succeeds()
}

func TestAgentsStateMayBeASymlinkIntoTheProject(t *testing.T) {
	f := NewFixture(t)
	f.Symlink(f.Mkdir("claude"), f.Home+"/.claude")
	f.Symlink(f.Mkdir("skills/a"), "claude/skills/a")
	files := []string{"claude/settings.json", "skills/a/run", "claude/projects/log", "skills/b/run"}
	assert.Equal(t, files[:2], f.Contain(ExecFull, GuardProfile).Unmakeable(files...))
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
			r := f.AsProject(WithProfile(name)).Sh(`echo new >"$2"; cat "$1"; touch ~/shared/kept`, key, notes).
				Prints("")
			assert.Contains(t, r.Stderr, "--unguard "+f.Home+"/shared/kept")
			assert.Equal(t, "new\n", f.Read(notes))
			f.Subcommand("undo").Succeeds()
			assert.Equal(t, "old", f.Read(notes))
		})
	}
}

func TestProfileHasKeysForGuards(t *testing.T) {
	f := NewFixture(t)
	files := []string{"a.pem", "public.pem", ".env"}
	for _, name := range files {
		f.Write(name, SecretText)
	}
	file := f.Write(f.Root+"/mine.toml", "version = 1\ninclude = ['guard']\nhide = ['*.pem']\n"+
		"protect = ['./Makefile']\nunguard = ['public.*', '.env']\n")
	assert.Equal(t, []string{"a.pem"}, f.Contain(WithProfile(file)).Unreadable(files...))
	denial := f.Contain(WithProfile(file)).Probe("create", "Makefile", "").
		Answers("EACCES").Guarded("create", f.Path("Makefile"))
	assert.Equal(t, GuardRule{Kind: "protect", Pattern: "./Makefile", Origin: file}, denial.Policy.Guard)

	for text, fault := range map[string]string{
		"hide = ['[']":        "mine.toml:2: cannot hide",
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
