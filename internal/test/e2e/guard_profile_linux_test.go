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
		.gemini/settings.json .cursor/mcp.json .cursor/hooks.json .agents/skills/a opencode.json .opencode/plugin/a.js`)
	free := strings.Fields(`Makefile package.json .npmrc .github/workflows/ci.yml CLAUDE.md .claude/notes.md .cursor/rules/a.mdc testdata/.vscode/tasks.json`)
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
	for agent, files := range map[string][]string{
		"claude":   {".claude/projects/log", ".claude/settings.json", ".claude/hooks/stop"},
		"codex":    {".codex/auth.json", ".codex/config.toml"},
		"gemini":   {".gemini/tmp/log", ".gemini/settings.json"},
		"opencode": {".local/share/opencode/log", ".config/opencode/opencode.json", ".config/opencode/plugin/a.js"},
	} {
		for i := range files {
			files[i] = f.home + "/" + files[i]
		}
		assert.Equal(t, files[1:], f.contain(withProfile(agent), guardProfile).unmakeable(files...))
		assert.Empty(t, f.contain(withProfile(agent)).unmakeable(files...))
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
