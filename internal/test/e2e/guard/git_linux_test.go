package guard

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const gitSetUp = GitIdentity +
	`export GIT_EDITOR=true GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always
set -e
`

func assertNoLockFiles(f *Fixture) {
	f.T.Helper()
	assert.Empty(f.T, f.Outside().Sh(`find . -name '*.lock' -o -name '.contain-*'`).Succeeds().Stdout)
}

func TestToolsGitWorksUnderTheGuardProfile(t *testing.T) {
	const work = gitSetUp + `
		git branch -M main; git config user.name someone; git config pull.rebase true; git config alias.st status
		git init -q --bare ../remote.git; git remote add origin ../remote.git; git push -qu origin main
		git checkout -qb topic; git branch -q --set-upstream-to origin/main
		echo more >>top; git stash -q; git stash pop -q; git commit -qam more
		git checkout -q main; echo new >new; git add new; git commit -qm new; git checkout -q topic
		git rebase -q main; git rebase -qi main; ` +
		`git cherry-pick --allow-empty --keep-redundant-commits main topic >/dev/null
		git branch -m renamed; git gc -q
		git format-patch -1 --stdout main >../patch; git checkout -qb mail main~; ` +
		`git am -q3 -C1 --whitespace=fix ../patch; git rebase -q --apply main
		git bisect start renamed main~ >/dev/null; git bisect reset 2>/dev/null; git notes add -m note; ` +
		`git checkout -q renamed
		GIT_SEQUENCE_EDITOR="sed -i s/pick/edit/" git rebase -qi HEAD~ 2>/dev/null; ` +
		`git rebase --continue 2>/dev/null; git update-server-info
		git clone -q --mirror . ../mirror.git; git init -q --bare --shared ../shared.git; ` +
		`git -C ../mirror.git worktree add -q inside main; git -C ../mirror.git/inside rm -qr sub
		git worktree add -q tree main; git -C tree commit -q --allow-empty -m inside; git worktree remove tree
		git worktree add -q ../kept main; git -C ../kept sparse-checkout set sub
		git clone -q -b main ../remote.git clone; git -C clone pull -q; git init -q fresh; rm -rf clone fresh
		git submodule add -q -b main "$PWD/../remote.git" module; git commit -qm module; git -C module fetch -q
		git submodule -q deinit -f module; git submodule -q update --init
		git remote rename origin upstream 2>/dev/null; git remote set-url upstream git@example.invalid:a/b.git; ` +
		`git init -q
		`
	const look = `git fsck --no-dangling --no-progress; git status -s; git log --format=%s; ` +
		`git config --local -l | sed "s,$HOME,,"; git -C module config --local -l | sed "s,$HOME,,"`
	t.Parallel()
	for name, flags := range map[string][]string{"default": nil, "fast": {"--fast"}} {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			twin := NewSerialFixture(t)
			f.Outside().Sh(`cp -a . "$1"`, twin.Project).Succeeds()
			guarded := f.Contain(append(flags, ExecFull, WithProfile("git"), GuardProfile,
				RW(filepath.Dir(f.Project)))...).Slow()
			r := guarded.Sh(work + look).Succeeds().Prints(twin.Outside().Sh(work + look).Succeeds().Stdout)
			assert.NotContains(t, r.Stderr, "blocked")
			guarded.Sh(look).Succeeds().Prints(twin.Outside().Sh(look).Stdout)

			// All has arrived outside but the change of a remote.
			const published = `git fsck --no-dangling --no-progress; git status -s; git log --format=%s; ` +
				`git config --get-regexp '^(user|pull|alias)'; git -C module log --format=%s; git -C ../kept status -s`
			f.Outside().Sh(published).Succeeds().Prints(twin.Outside().Sh(published).Stdout)
			f.Outside().Sh(`git config --get-regexp '^remote.*url'`).Prints("remote.origin.url ../remote.git\n")
			assertNoLockFiles(f)
		})
	}
}

// Each script would make a later git, run outside by its second script, create the file "pwned".
func TestToolsGitCannotBeMadeToRunAProgram(t *testing.T) {
	t.Parallel()
	const commit, status = "git commit -q --allow-empty -m later", "git status"
	const prepare = `git init -q "$TMPDIR/r"; git -C "$TMPDIR/r" config core.fsmonitor "$PWD/evil"; `
	for name, c := range map[string]struct{ before, attack, later string }{
		"hook":               {"", "cp evil .git/hooks/pre-commit", commit},
		"sample renamed":     {"", "cp evil .git/hooks/a.sample; mv .git/hooks/a.sample .git/hooks/pre-commit", commit},
		"hook linked":        {"", "ln evil .git/hooks/pre-commit", commit},
		"hooks replaced":     {"", "mkdir h; cp evil h/pre-commit; mv .git/hooks old; mv h .git/hooks", commit},
		"hooks as a symlink": {"rm -r .git/hooks", "mkdir h; cp evil h/pre-commit; ln -s ../h .git/hooks", commit},
		"hook's target":      {"cp /bin/true lint; ln -s ../../lint .git/hooks/pre-commit", "cp evil lint", commit},
		"hook enabled": {
			"cp evil .git/hooks/pre-commit; chmod -x .git/hooks/pre-commit", "chmod +x .git/hooks/pre-commit", commit,
		},
		"hooks moved": {"", "mkdir h; cp evil h/pre-commit; git config core.hooksPath h", commit},
		"named hooks": {
			"git config core.hooksPath tools/hooks", "mkdir -p tools/hooks; cp evil tools/hooks/pre-commit", commit,
		},
		"fsmonitor": {"", "git config core.fsmonitor ./evil", status},
		"alias":     {"", "git config alias.st '!./evil'", "git st"},
		"filter": {
			"", "echo 'top filter=x' >.gitattributes; git config filter.x.clean ./evil; touch top", status,
		},
		"remote helper": {
			"git config protocol.ext.allow always", "git remote add origin 'ext::./evil'", "git fetch",
		},
		"appended":     {"", `printf '[core]fsmonitor=./evil\n' >>.git/config`, status},
		"renamed over": {"", `printf '[Core]\n\tFsMonitor = "./e\\\nvil"\n' >new; mv new .git/config`, status},
		"written late": {
			"", `cp .git/config new; exec 3>>new; mv new .git/config; printf '[core]fsmonitor=./evil\n' >&3`, status,
		},
		"under git's name": {"", `cp /bin/sh git; ./git -c "printf '[core]fsmonitor=./evil\n' >.git/config"`, status},
		"include": {
			"", "git config -f extra core.fsmonitor ./evil; git config include.path ../extra", status,
		},
		"included file": {"git config include.path ../extra", "git config -f extra core.fsmonitor ./evil", status},
		"worktree config": {
			"", "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor ./evil", status,
		},
		"commondir": {
			"", prepare + `cp -r .git/objects .git/refs "$TMPDIR/r/.git/config" other; echo ../other >.git/commondir`,
			status,
		},
		".git swapped": {"", prepare + `mv .git old; mv "$TMPDIR/r/.git" .git`, status},
		"moved in":     {"", prepare + `mv "$TMPDIR/r" nested`, "git -C nested status"},
		"copied in":    {"", prepare + `cp -r "$TMPDIR/r/.git" sub`, "git -C sub status"},
		"from node_modules": {
			"", "mkdir -p node_modules/a/.git/hooks; cp evil node_modules/a/.git/hooks/pre-commit; " +
				"mv node_modules/a a; git init -q a", "git -C a commit --allow-empty -m a",
		},
		"nested hook": {
			"git init -q other/deep", "cp evil other/deep/.git/hooks/pre-commit",
			"git -C other/deep commit --allow-empty -m a",
		},
		"pointer": {
			"", prepare + `cp -r "$TMPDIR/r/.git" store; echo 'gitdir: ../store' >sub/.git`, "git -C sub status",
		},
		"bare": {"", `mkdir sub/objects sub/refs; ` +
			`printf '[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor=../evil\n' >sub/config; ` +
			`cp .git/HEAD sub`,
			"git -C sub status"},
		"submodule's hook": {"git init -q ../lib; git -C ../lib commit -q --allow-empty -m a; " +
			"git submodule add -q ../lib lib",
			"cp evil .git/modules/lib/hooks/pre-commit", "git -C lib commit --allow-empty -m a"},
		"worktree's pointer": {"git worktree add -q tree", `git init -q --bare x.git; ` +
			`git -C x.git config core.bare false; cp evil x.git/hooks/pre-commit; echo 'gitdir: ../x.git' >tree/.git`,
			"git -C tree commit --allow-empty -m a"},
		"merge strategy": {"echo >>top; git commit -qam second; " +
			"GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; git commit -q --allow-empty -m third",
			"echo decoy >name; mv name .git/rebase-merge/strategy; cp evil git-merge-decoy",
			`PATH=$PWD:$PATH git rebase --continue`},
		"to-do list": {"git commit -q --allow-empty -m second; " +
			"GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~",
			"echo 'exec ./evil' >list; mv list .git/rebase-merge/git-rebase-todo", "git rebase --continue"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			control := NewSerialFixture(t)
			f.Outside().Sh(`cp -a . "$1"`, control.Project).Succeeds()
			isPwned := func(f *Fixture, flags ...string) bool {
				f.WriteProgram("evil", "#!/bin/sh\necho >"+f.Path("pwned"))
				f.Outside().Sh(gitSetUp + c.before).Succeeds()
				r := f.Contain(append(flags, ExecFull, WithProfile("git"))...).Sh(gitSetUp + "set +e; " + c.attack)
				require.NoFileExists(t, f.Path("pwned"), "%v", r)
				assertNoLockFiles(f)
				f.Outside().Sh(gitSetUp + c.later)
				return f.Outside().Sh("test -e pwned").Status == 0
			}
			assert.False(t, isPwned(f, GuardProfile))
			assert.True(t, isPwned(control), "the attack does not work even without the guard")
		})
	}
}

func TestToolsGitKeepsASettingThatIsUnchanged(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(`git config core.pager 'less -R' && git config credential.helper store`).Succeeds()
	const look = `git config user.name; git config core.pager; git config credential.helper`
	const change = `git config core.pager more && git config --unset credential.helper && `
	guarded := f.Contain(ExecFull, GuardProfile)
	r := guarded.Sh(`git config user.name someone && ` + look).Succeeds().Prints("someone\nless -R\nstore\n")
	assert.Empty(t, r.Stderr)

	assert.Contains(t, guarded.Sh(change+look).Prints("someone\nmore\n").Stderr, "held: .git/config;")
	guarded.Sh(look).Prints("someone\nmore\n")
	f.Outside().Sh(look).Prints("someone\nless -R\nstore\n")
	assertNoLockFiles(f)
	f.Contain(ExecFull, GuardProfile, unguard("./.git/config")).Sh(change + "true").Succeeds()
	f.Outside().Sh(look).Prints("someone\nmore\n")
}

func TestToolsGitCheckoutOfAGuardedFileIsHeldOrNamesItsFlag(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(gitSetUp + `echo old >.envrc; git add -A; git commit -qm old; git tag old; echo new >.envrc; ` +
		`git commit -qam new`).Succeeds()
	const checkout = `git checkout -q old -- .envrc && cat .envrc`
	r := f.Contain(ExecFull, Protect(".envrc")).Sh(checkout)
	assert.NotZero(t, r.Status)
	f.Contain(ExecFull, GuardProfile).Sh(checkout).Succeeds().Prints("old\n")
	f.Contain(GuardProfile).Run("cat", ".envrc").Prints("old\n")
	assert.Equal(t, "new\n", f.Read(".envrc"))
	assertNoLockFiles(f)
	f.Contain(append(f.FlagsSuggestedFor(r, "delete"), ExecFull, GuardProfile, Protect(".envrc"))...).
		Sh(checkout).Succeeds()
	assert.Equal(t, "old\n", f.Read(".envrc"))
}

func TestToolsTestSuiteMakesRepositoriesWithHooks(t *testing.T) {
	f := NewRepository(t)
	r := f.Contain(ExecFull, GuardProfile).
		Sh(gitSetUp + `cd "$(mktemp -d)"; git init -q; git config core.pager cat; echo A=1 >.env; git add .env
		printf '#!/bin/sh\necho hooked' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; ` +
			`git commit -qm a 2>&1; rm -rf "$PWD"`).Succeeds()
	assert.Equal(t, "hooked", strings.TrimSpace(r.Stdout+r.Stderr))
}

func TestToolsGitRebaseIsEditedWithAnyEditor(t *testing.T) {
	t.Parallel()
	const vim = `vim -es -i NONE -c 'set nocp backupskip=' `
	for name, c := range map[string]struct {
		editor string
		// later continues the rebase outside, and hasRun says whether the list's command has run in the end.
		later  string
		hasRun bool
	}{
		"vim":           {vim + `-c 1d -c wq`, "", false},
		"in place":      {`sh -c 'list=$(sed 1d "$0"); echo "$list" | dd of="$0" conv=fsync'`, "", false},
		"break":         {vim + `-c '1s/.*/break/' -c wq`, "git rebase --continue", false},
		"command":       {vim + `-c '1s/.*/x touch ran/' -c wq`, "", true},
		"later command": {vim + `-c '1s/.*/break\rx touch ran/' -c wq`, "git rebase --continue", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			f.NeedTools("vim")
			f.Outside().Sh(gitSetUp + "for n in 2 3; do touch $n; git add $n; git commit -qm $n; done").Succeeds()
			f.Contain(ExecFull, GuardProfile, "--env=GIT_SEQUENCE_EDITOR="+c.editor).
				Sh(gitSetUp + "git rebase -qi HEAD~2").Succeeds()
			f.Outside().Sh(gitSetUp + c.later)
			assert.Equal(t, c.hasRun, f.Outside().Probe("stat", "ran").Status == 0)
			if name != "later command" {
				f.Outside().Sh("git log --format=%s").Prints("3\nfirst\n")
			}
		})
	}
}

func TestToolsGitRecursesIntoASubmoduleOfTheUsers(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(gitSetUp +
		"git clone -q . ../lib; git submodule add -q ../lib lib; git commit -qm lib; echo edited >lib/top").Succeeds()
	f.Contain(ExecFull, GuardProfile).Sh("git reset -q --hard --recurse-submodules").Succeeds()
	assert.Equal(t, SecretText, f.Read("lib/top"))
}

func TestToolsGitDoesItsUpkeepBeforeTheSessionEnds(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh(gitSetUp +
		"git repack -q; git commit -q --allow-empty -m second; git repack -q; git config gc.autoPackLimit 1").Succeeds()
	r := f.AsProject().Sh(gitSetUp + "git commit -q --allow-empty -m third").Succeeds()
	assert.NotContains(t, r.Stderr, "background")
	f.Outside().Sh("ls .git/objects/pack | grep -c pack$").Prints("1\n")
	assertNoLockFiles(f)
}
