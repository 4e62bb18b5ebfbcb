package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var guardProfile = withProfile("guard")

// unreadable returns those of some files that a session cannot read.
func (r runner) unreadable(files ...string) []string {
	r.f.t.Helper()
	return strings.Fields(r.sh(`for name; do true <"$name" || echo "$name"; done; true`, files...).succeeds().stdout)
}

// unmakeable returns those of some files that a session cannot make.
func (r runner) unmakeable(files ...string) []string {
	r.f.t.Helper()
	return strings.Fields(r.sh(`for name; do mkdir -p "$(dirname "$name")" && true >"$name" || echo "$name"; done; true`, files...).succeeds().stdout)
}

func TestGuardProfileHidesDotenvFiles(t *testing.T) {
	f := newFixture(t)
	hidden := []string{".env", ".env.local", ".env.production.local", "apps/web/.env", "shared/secrets"}
	shown := []string{".env.example", ".env.local.sample", ".env.template", ".environment", "py/.env/bin/activate", "node_modules/pkg/.env"}
	for _, name := range append(shown, hidden...) {
		f.write(name, secretText)
	}
	f.symlink("shared/secrets", ".env.linked")
	hidden = append(hidden, ".env.linked")
	assert.Equal(t, hidden, f.contain(guardProfile).unreadable(append(shown, hidden...)...))
	assert.Empty(t, f.contain().unreadable(hidden...))
	assert.Equal(t, hidden[1:], f.contain(guardProfile, unguard("./.env")).unreadable(hidden...))
}

func TestToolsDotenvIsShownOnlyWhileGitHoldsItsContents(t *testing.T) {
	f := newRepository(t)
	files := []string{".env", ".env.edited", ".env.ignored", "sub/.env.test"}
	for _, name := range files {
		f.write(name, "NAME="+name)
	}
	f.outside().sh(gitIdentity + `echo .env.ignored >.gitignore && git add -A && git commit -qm env && echo SECRET=1 >>.env.edited`).succeeds()
	guarded := f.contain(execFull, guardProfile)
	hidden := []string{".env.edited", ".env.ignored"}
	assert.Equal(t, hidden, guarded.unreadable(files...))
	f.outside().sh(`git gc -q --aggressive`).succeeds()
	assert.Equal(t, hidden, guarded.unreadable(files...), "in a pack")

	// Git must take a hidden file neither for deleted nor for emptied.
	guarded.sh(`git status -s`).succeeds().prints(" M .env.edited\n")
	guarded.sh(gitIdentity + `git commit -qam all; git stash; git checkout .env.edited; git clean -fdx`)
	assert.Equal(t, "NAME=.env.editedSECRET=1\n", f.read(".env.edited"))
	assert.FileExists(t, f.path(".env.ignored"))
	f.outside().sh(`git show HEAD:.env.edited`).prints("NAME=.env.edited")

	// Not even the true id of its contents will do.
	id := strings.TrimSpace(f.outside().sh(`git hash-object .env.ignored`).succeeds().stdout)
	guarded.sh(`git update-index --add --info-only --cacheinfo "100644,$1,.env.ignored" && dir=.git/objects/$(echo $1 | cut -c-2) &&
		mkdir -p $dir && cp .git/objects/$(git hash-object -w top | sed 's,..,&/,') $dir/$(echo $1 | cut -c3-) ||
		echo forged >$dir/$(echo $1 | cut -c3-)`, id).succeeds()
	assert.Equal(t, hidden, guarded.unreadable(files...), "forged")
}

func TestGuardProfileProtectsWhatRunsUnasked(t *testing.T) {
	f := newFixture(t)
	protected := strings.Fields(`.husky/pre-commit .pre-commit-config.yaml lefthook.yml .lefthook.yaml lefthook-local.toml .config/lefthook.yml
		.vscode/tasks.json app.code-workspace .idea/workspace.xml .devcontainer/devcontainer.json .nvim.lua .ripgreprc
		.envrc .direnv/env mise.toml .mise.toml mise.local.toml .bashrc .bash_profile .profile .zshrc .zshenv
		.mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks/stop .codex/config.toml .codex/hooks.json
		.gemini/settings.json .cursor/mcp.json .cursor/hooks.json .agents/skills/a opencode.json .opencode/plugin/a.js
		.claude/skills/a/hooks/hooks.json .claude/unheard-of .gemini/.env .env .cursor/rules/a.mdc .github/hooks/a.json .github/mcp.json .crushrc .crush.json
		.pi/a .qwen/a .amp/a .factory/a .kiro/a .windsurf/a .clinerules .aider.conf.yml .aider.model.settings.yml .lfsconfig
		.jj/repo/config.toml .jj/repo/store/git_target .jj/workspace-config.toml .hg/hgrc .hg/sharedpath .sl/config`)
	free := strings.Fields(`Makefile package.json .npmrc .github/workflows/ci.yml CLAUDE.md testdata/.vscode/tasks.json .env.local .aider.chat.history.md
		.claude/worktrees/a/.claude/settings.json .claude/plans/a.md .jj/working_copy/checkout .jj/repo/op_store/views/a .jj/repo/store/extra/a .hg/store/a .hg/dirstate`)
	assert.Equal(t, protected, f.contain(execFull, guardProfile).unmakeable(append(free, protected...)...))
	for _, name := range protected {
		assert.NoFileExists(t, f.path(name))
	}
	assert.Empty(t, f.contain(execFull).unmakeable(protected...))
}

func TestGuardProfileFindsTheProjectsRoot(t *testing.T) {
	f := newFixture(t)
	f.mkdir(".git")
	f.mkdir("sub/.git")
	other := f.mkdir(f.home + "/other[1]")
	roots := []string{f.path(".envrc"), f.path("sub/.envrc"), other + "/.envrc", f.home + "/.bashrc"}
	assert.Equal(t, roots, f.containOnly(execFull, rw(f.root), rw(other), guardProfile).in("sub").unmakeable(roots...))
}

func TestGuardProfileProtectsAnAgentsOwnSettings(t *testing.T) {
	f := newFixture(t)
	inHome := func(names string) []string { return strings.Fields(strings.ReplaceAll(" "+names, " ", " "+f.home+"/")) }
	for agent, files := range map[string]struct{ data, protected string }{
		"claude": {
			".claude/projects/a/log .claude/.credentials.json .claude/.oauth_refresh.lock/a .claude/history.jsonl .claude/.claude.json",
			".claude/settings.json .claude/hooks/stop .claude/skills/a/SKILL.md .claude/CLAUDE.md .claude/.config.json .claude/rm-guard/a/rm " +
				".claude/shell-snapshots/a.sh .claude/session-env/a/hook.sh",
		},
		"codex":  {".codex/auth.json .codex/sessions/a .codex/state_5.sqlite-wal", ".codex/config.toml .codex/environments.toml .codex/skills/a .codex/.tmp/plugins/a"},
		"gemini": {".gemini/tmp/app/log .gemini/oauth_creds.json", ".gemini/settings.json .gemini/.env .gemini/trustedFolders.json .gemini/tmp/bin/rg"},
		"opencode": {
			".local/share/opencode/log/a .local/share/opencode/opencode.db .local/state/opencode/kv.json",
			".config/opencode/opencode.json .config/opencode/plugin/a.js .cache/opencode/bin/rg .cache/opencode/packages/a",
		},
		"aider": {".aider/caches/a", ".aider/oauth-keys.env"},
	} {
		all := inHome(files.data + " " + files.protected)
		assert.Equal(t, inHome(files.protected), f.contain(withProfile(agent), guardProfile).unmakeable(all...))
		assert.Empty(t, f.contain(withProfile(agent)).unmakeable(all...))
	}

	// Outside, Claude Code reads this copy of its MCP servers only if the variable is set.
	moved := f.mkdir(f.home + "/elsewhere")
	files := []string{moved + "/.claude.json", moved + "/projects/log"}
	assert.Equal(t, files[:1], f.contain(withProfile("claude"), guardProfile).env("CLAUDE_CONFIG_DIR="+moved).unmakeable(files...))
}

func TestDataThatAProtectedDirectoryLeavesOutOpensNothingElse(t *testing.T) {
	f := newFixture(t)
	f.mkdir(".git")
	f.write(".claude/worktrees/a/.env", secretText)
	f.write(".claude/worktrees/a/.git/HEAD", "")
	guarded := f.contain(execFull, guardProfile)
	assert.Len(t, guarded.unreadable(".claude/worktrees/a/.env"), 1)
	assert.Len(t, guarded.unmakeable(".claude/worktrees/a/.git/hooks/pre-commit"), 1)
	assert.Len(t, f.contain(execFull, guardProfile, "--protect=./.claude").unmakeable(".claude/worktrees/b"), 1, "it lifted another list's guard")
	assert.Len(t, guarded.in(".claude/worktrees/a").unmakeable(".claude/settings.json"), 1, "the worktree is this session's project")

	for _, script := range []string{
		"ln -s hooks .claude/plans", "mkdir ready; ln -s ready .gemini", "mkdir full; touch full/config.toml; mv full .codex",
		"touch .claude/worktrees/b; mv .claude/worktrees/b .claude/settings.json", "touch vars; ln -s vars .env",
	} {
		assert.NotZero(t, guarded.sh(script).status, script)
	}
	guarded.sh("! ls -d .claude/plans && ! ls -d .gemini && ! ls -d .codex && ! ls .claude/settings.json && ! test -L .env").succeeds()
	guarded.sh("mkdir -p .env/bin && touch .env/bin/activate && rm -r .env").succeeds()
}

func TestAgentsStateMayBeASymlinkIntoTheProject(t *testing.T) {
	f := newFixture(t)
	f.symlink(f.mkdir("claude"), f.home+"/.claude")
	f.symlink(f.mkdir("skills/a"), "claude/skills/a")
	files := []string{"claude/settings.json", "skills/a/run", "claude/projects/log", "skills/b/run"}
	assert.Equal(t, files[:2], f.contain(execFull, guardProfile).unmakeable(files...))
}

func TestToolsMercurialWorksUnderTheGuardProfile(t *testing.T) {
	f := newFixture(t)
	f.needTools("hg")
	f.outside().sh("hg init").succeeds()
	r := f.contain(execFull, guardProfile, ro("/etc/mercurial")).sh(`echo a >a; hg commit -qAu u -m first && hg bookmark b && hg log -T '{desc}'`).succeeds().prints("first")
	assert.NotContains(t, r.stderr, "protected")
}

func TestProfilesNameDecidesNothing(t *testing.T) {
	for _, name := range []string{"mine", "go", "claude", "project", "contain", "grant"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			key, notes := f.write(f.home+"/shared/.env", secretText), f.write(f.home+"/shared/notes", "old")
			f.write(f.home+"/.config/contain/profiles/"+name+".toml", "version = 1\ngrants = ['fs:rw:~/shared']\nprotect = ['~/shared/kept']\n")
			r := f.asProject(withProfile(name)).sh(`echo new >"$2"; cat "$1"; touch ~/shared/kept`, key, notes).prints("")
			assert.Contains(t, r.stderr, "--unguard "+f.home+"/shared/kept")
			assert.Equal(t, "new\n", f.read(notes))
			f.subcommand("undo").succeeds()
			assert.Equal(t, "old", f.read(notes))
		})
	}
}

func TestProfileHasKeysForGuards(t *testing.T) {
	f := newFixture(t)
	files := []string{"a.pem", "public.pem", ".env"}
	for _, name := range files {
		f.write(name, secretText)
	}
	file := f.write(f.root+"/mine.toml", "version = 1\ninclude = ['guard']\nhide = ['*.pem']\nprotect = ['./Makefile']\nunguard = ['public.*', '.env']\n")
	assert.Equal(t, []string{"a.pem"}, f.contain(withProfile(file)).unreadable(files...))
	denial := f.contain(withProfile(file)).probe("create", "Makefile", "").answers("EACCES").guarded("create", f.path("Makefile"))
	assert.Equal(t, guardRule{"protect", "./Makefile", file}, denial.Policy.Guard)

	for text, fault := range map[string]string{"hide = ['[']": "mine.toml:2: cannot hide", "protect-git = 'yes'": "mine.toml:2: protect-git must be true or false"} {
		require.NoError(t, os.WriteFile(file, []byte("version = 1\n"+text), 0o644))
		assert.Contains(t, f.contain(withProfile(file)).run("true").exits(125).stderr, fault)
	}
}

func TestLearnGrantsNothingForAGuard(t *testing.T) {
	f := newFixture(t)
	file := f.write("key", secretText)
	learnt := f.subcommand("learn", rw(f.project), hide("key"), "--", "cat", "key").succeeds()
	assert.Contains(t, learnt.stdout+learnt.stderr, "a guard refuses it: hide key")
	assert.NotContains(t, learnt.stdout+learnt.stderr, "fs:ro:"+file)
}

func TestClaudesBackupsOfTheUsersSettingsAreOutOfSight(t *testing.T) {
	f := newFixture(t)
	backup := f.write(f.home+"/.claude/backups/.claude.json.backup.1", secretText)
	f.asProject(withProfile("claude")).probe("read", backup).answers("ENOENT")
	f.asProject(withProfile("claude")).probe("create", backup, "its own").answers("ok")
	f.contain(withProfile("claude")).probe("read", backup).succeeds()
	assert.Equal(t, secretText, f.read(backup))
}
