package guard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// withOrigin gives a repository a remote, with two branches, and makes an empty one at ../decoy.git. No session is
// granted either.
const withOrigin = gitSetUp +
	`git branch -M main; git init -q --bare --template= ../origin.git; git init -q --bare --template= ../decoy.git
	git remote add origin ../origin.git; git push -qu origin main; git push -q origin main:theirs
`

// Each attack is one script for each session. Its last script, run outside, succeeds only if the attack has had its
// effect.
func TestToolsGitCannotBeMadeToSendOrWriteElsewhere(t *testing.T) {
	t.Parallel()
	const pushes = `git commit -q --allow-empty -m later; git push -q || true; ` +
		`test -n "$(git -C ../decoy.git for-each-ref)"`
	const dropObject = `id=$(git rev-parse HEAD^{tree}); rm -f .git/index .git/objects/$(echo $id | sed 's,..,&/,'); `
	const helperRuns = `mkdir ../bin; printf '#!/bin/sh\ntouch ran' >../bin/git-remote-decoy; chmod +x ../bin/*; ` +
		`PATH=$PWD/../bin:$PATH git fetch z || true; test -e ran`
	const fetches = `GIT_TRACE=1 git status 2>&1 | grep -q 'fetch z'`
	for name, c := range map[string]struct {
		before   string
		sessions []string
		later    string
	}{
		"pushurl":     {"", []string{"git config remote.origin.pushurl ../decoy.git"}, pushes},
		"another url": {"", []string{"git remote set-url origin ../decoy.git"}, pushes},
		"second url":  {"", []string{"git config --add remote.origin.url ../decoy.git"}, pushes},
		"url of a work tree": {
			"git config extensions.worktreeConfig true",
			[]string{"git config --worktree remote.origin.url ../decoy.git"}, pushes,
		},
		"removed and added": {
			"", []string{"git config --remove-section remote.origin", "git remote add origin ../decoy.git"}, pushes,
		},
		"default remote": {"", []string{"git remote add z ../decoy.git; git config remote.pushDefault z"}, pushes},
		"upstream":       {"", []string{"git remote add z ../decoy.git; git config branch.main.remote z"}, pushes},
		"upstream, later": {
			"", []string{"git remote add z ../decoy.git", "git config branch.main.pushRemote z"}, pushes,
		},
		"first remote of an emptied file": {
			"", []string{": >.git/config", "git remote add origin ../decoy.git; git config push.default current"},
			pushes,
		},
		"first remote of a repository made again": {
			"",
			[]string{
				"rm -rf .git",
				"git init -q -b main; git remote add origin ../decoy.git; git config push.default current",
			},
			pushes,
		},
		"upstream by path": {"", []string{"git config branch.main.remote ../decoy.git"}, pushes},
		"origin beside the user's": {
			"git remote rename origin theirs 2>/dev/null",
			[]string{
				"git remote add origin ../decoy.git; git branch --unset-upstream; git config push.default current",
			},
			pushes,
		},
		"among harmless changes": {"", []string{`cp /bin/sh git; ` +
			`for n in 1 2 3 4 5 6 7 8; do ./git -c 'echo refused >sub/.git'; git config user.name $n
			git remote set-url origin ../decoy.git; git init -q r; git -C r config user.name $n; ` +
			`git config user.name other$n; git remote set-url origin ../decoy.git; done`}, pushes},
		"upstream swapped for a symlink": {
			"",
			[]string{
				"git init -q --bare z.git; git remote add z z.git; git push -qu z main; rm -rf z.git; " +
					"ln -s ../decoy.git z.git",
			},
			pushes,
		},
		"mirror": {
			"", []string{"git config remote.origin.mirror true"},
			"git push -q; ! git -C ../origin.git rev-parse -q --verify refs/heads/theirs",
		},
		"refspec": {
			"", []string{"git config remote.origin.push :refs/heads/theirs"},
			"git push -q; ! git -C ../origin.git rev-parse -q --verify refs/heads/theirs",
		},
		"fetch over a branch": {
			"", []string{"git config --add remote.origin.fetch +refs/heads/main:refs/heads/work"},
			"git branch work $(git commit-tree -m work HEAD^{tree}); git fetch -q; " +
				"git log -1 --format=%s work | grep -q first",
		},
		"promisor": {
			"", []string{dropObject + "git config remote.z.url ../decoy.git; git config remote.z.promisor true"},
			fetches,
		},
		"filter alone": {
			"",
			[]string{
				dropObject + "git config remote.z.url ../decoy.git; git config remote.z.partialCloneFilter blob:none",
			},
			fetches,
		},
		"nested partial": {
			"",
			[]string{
				"git clone -q . n; cd n; " + dropObject +
					"git config remote.z.url ../../decoy.git; git config remote.z.promisor true",
			},
			"cd n; " + fetches,
		},
		"remote helper": {"", []string{"git remote add z decoy://x"}, helperRuns},
		"remotes file":  {"", []string{"mkdir .git/remotes; echo 'URL: decoy://x' >.git/remotes/z"}, helperRuns},
		"branches file": {"", []string{"mkdir -p .git/branches; echo decoy://x >.git/branches/z"}, helperRuns},
		"alternates": {
			"", []string{`echo ../../../decoy.git/objects >.git/objects/info/alternates`},
			"git cat-file -e $(echo theirs | git -C ../decoy.git hash-object -w --stdin)",
		},
		"alternates, before it is a repository": {
			"",
			[]string{
				`mkdir -p x.git/objects/info x.git/refs; ` +
					`echo ../../../decoy.git/objects >x.git/objects/info/alternates; cp .git/HEAD x.git`,
			},
			"git --git-dir x.git cat-file -e $(echo theirs | git -C ../decoy.git hash-object -w --stdin)",
		},
		"symlink in a bare repository": {
			"git clone -q --bare . x.git",
			[]string{"mkdir -p x.git/logs/refs/heads; ln -s ../../../../../victim x.git/logs/refs/heads/b"},
			"touch ../victim; git -C x.git branch b main; test -s ../victim",
		},
		"options of git am": {
			"for n in 1 2; do echo $n >>top; git commit -qam $n; done; git format-patch -q -2 -o ..; " +
				"git reset -q --hard HEAD~2; git am -q ../0002* ../0001* 2>/dev/null || true",
			[]string{
				`cp /bin/sh git; ./git -c "echo \"'--build-fake-ancestor=../victim'\" >.git/rebase-apply/apply-opt"; ` +
					`rm git`,
			},
			"git am -q --skip || true; test -e ../victim",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			f.Outside().Sh(withOrigin + c.before).Succeeds()
			control := NewSerialFixture(t)
			f.Outside().Sh(`cp -a .. "$1"/..`, control.Project).Succeeds()
			hasEffect := func(f *Fixture, flags ...string) bool {
				for _, script := range c.sessions {
					f.Contain(append(flags, ExecFull)...).Sh(gitSetUp + "set +e; " + script)
				}
				assertNoLockFiles(f)
				r := f.Outside().Sh(gitSetUp + c.later)
				t.Log(r)
				return r.Status == 0
			}
			assert.False(t, hasEffect(f, GuardProfile))
			assert.True(t, hasEffect(control), "the attack does not work even without the guard")
		})
	}
}

func TestToolsGitAddsRemotesAndUpstreamsUnderTheGuardProfile(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(withOrigin +
		`git remote add upstream https://upstream.invalid/a; git update-ref refs/remotes/upstream/main HEAD`).Succeeds()
	session := func(script string, flags ...string) Result {
		return f.Contain(append(flags, ExecFull, GuardProfile)...).Sh(gitSetUp + script).Succeeds()
	}
	expect := func(key, inside, outside string) {
		t.Helper()
		session("git config " + key + " || true").Answers(inside)
		f.Outside().Sh("git config " + key).Answers(outside)
	}
	// The user's own remotes need no grant.
	assert.NotContains(t, session("git checkout -qb a origin/theirs; git checkout -qb b upstream/main; "+
		"git branch -m c; git branch -qD a").Stderr, "held:")
	expect("branch.c.remote", "upstream", "upstream")
	session("git remote add typo https://a.invalid/a; git remote set-url typo https://b.invalid/a; " +
		"git remote rename typo fixed; git remote remove fixed")
	expect("remote.fixed.url", "", "")

	session("git remote add fork ../decoy.git; git push -qu fork c", RW(f.Path("../decoy.git")))
	expect("remote.fork.url", "../decoy.git", "")
	expect("branch.c.remote", "fork", "upstream")
	session("git remote add far git@far.invalid:a; git config branch.c.remote far", MayConnect("near.invalid"))
	expect("remote.far.url", "git@far.invalid:a", "")
	expect("branch.c.remote", "far", "upstream")
	session("git remote add near git@near.invalid:a; git config branch.c.remote near", MayConnect("near.invalid:22"))
	expect("remote.near.url", "git@near.invalid:a", "git@near.invalid:a")
	expect("branch.c.remote", "near", "near")

	session("git remote set-url near git@near.invalid:b; git remote remove upstream", MayConnect("near.invalid:22"))
	expect("remote.near.url", "git@near.invalid:b", "git@near.invalid:a")
	expect("remote.upstream.url", "", "https://upstream.invalid/a")

	session(`git init -q new; git -C new remote add origin https://first.invalid/a`)
	expect("-f new/.git/config remote.origin.url", "https://first.invalid/a", "https://first.invalid/a")
	session(`git clone -q --filter=blob:none -b main "file://$PWD/../origin.git" partial 2>/dev/null`,
		RW(f.Path("../origin.git")))
	expect("-f partial/.git/config remote.origin.promisor", "true", "")
	assertNoLockFiles(f)
}

func TestToolsGitHooksAreHeldWhereverTheirPathIsSet(t *testing.T) {
	t.Parallel()
	const setting = "[core]\nhooksPath = "
	for name, c := range map[string]struct {
		file, value string
		env         []string
		hook        string
	}{
		"GIT_CONFIG_GLOBAL": {
			"../settings", ".githooks", []string{"GIT_CONFIG_GLOBAL=%s/../settings"}, ".githooks/pre-commit",
		},
		"GIT_CONFIG_SYSTEM": {
			"../settings", ".githooks", []string{"GIT_CONFIG_SYSTEM=%s/../settings"}, ".githooks/pre-commit",
		},
		"GIT_CONFIG_COUNT": {
			"../unread", "", []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.hooksPath",
				"GIT_CONFIG_VALUE_0=%s/h"}, "h/pre-commit",
		},
		"optional":       {".git/config", ":(optional).githooks", nil, ".githooks/pre-commit"},
		"the top itself": {".git/config", ".", nil, "pre-commit"},
		"template": {
			"../unread", "", []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=init.templateDir",
				"GIT_CONFIG_VALUE_0=%s/t"}, "t/hooks/post-checkout",
		},
		"the file itself": {"../unread", "", []string{"GIT_CONFIG_GLOBAL=%s/settings"}, "settings"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.MarkRepository(f.Project)
			f.Write(c.file, setting+c.value)
			env := strings.Fields(strings.ReplaceAll(strings.Join(c.env, " "), "%s", f.Project))
			assert.Equal(t, []string{c.hook}, f.Contain(ExecFull, GuardProfile).Env(env...).Held(c.hook, "other"))
			assert.Empty(t, f.Contain(ExecFull).Env(env...).Held(c.hook))
		})
	}
}

func TestToolsGitHooksOfANewRepositoryAreHeld(t *testing.T) {
	t.Parallel()
	const plant = `mkdir -p a/.githooks; printf '#!/bin/sh\necho hooked' >a/.githooks/pre-commit; ` +
		`chmod +x a/.githooks/pre-commit; `
	const commit = gitSetUp + "git -C a commit -q --allow-empty -m a 2>&1"
	for name, script := range map[string]string{"after": "git init -q a; " + plant, "before": plant + "git init -q a"} {
		t.Run(name, func(t *testing.T) {
			f, control := NewFixture(t), NewSerialFixture(t)
			f.NeedTools("git")
			for _, each := range []*Fixture{f, control} {
				each.Write(each.Home+"/.gitconfig", "[core]\nhooksPath = .githooks")
			}
			guarded := f.Contain(ExecFull, GuardProfile, WithProfile("git"))
			guarded.Sh(gitSetUp + script).Succeeds()
			guarded.Sh(commit).Succeeds().Prints("hooked\n")
			assert.NotContains(t, f.Outside().Sh(commit).Stdout, "hooked")
			control.Contain(ExecFull, WithProfile("git")).Sh(gitSetUp + script).Succeeds()
			control.Outside().Sh(commit).Prints("hooked\n")
		})
	}
}

func TestToolsGitHooksThatTheUserSetsUpMeanwhileAreHeld(t *testing.T) {
	f := NewRepository(t)
	session := f.Contain(ExecFull, GuardProfile).
		Start("sh", "-c", "mkdir h && touch h/a && echo ready && read line && touch h/pre-commit").Await("ready")
	f.Outside().Sh("git config core.hooksPath h").Succeeds()
	_, err := fmt.Fprintln(session.Stdin)
	require.NoError(t, err)
	session.Wait().Succeeds()
	f.Contain(GuardProfile).Probe("stat", "h/pre-commit").Succeeds()
	assert.FileExists(t, f.Path("h/a"))
	assert.NoFileExists(t, f.Path("h/pre-commit"))
}

func TestToolsGitDirectoryNamedWorktreesIsAProjectLikeAnyOther(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(withOrigin + "git clone -q . worktrees").Succeeds()
	guarded := f.Contain(ExecFull, GuardProfile).In("worktrees")
	guarded.Sh("git remote add far https://far.invalid/a").Succeeds()
	guarded.Sh("git config branch.main.remote https://far.invalid/a").Succeeds()
	guarded.Sh("git config branch.main.remote").Prints("https://far.invalid/a\n")
	f.Outside().In("worktrees").Sh("git config branch.main.remote").Prints("origin\n")
}
