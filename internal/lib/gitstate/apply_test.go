package gitstate

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestToolsRefsAndStashesAreUndone(t *testing.T) {
	eachFormat(t, formats, func(r *repo) {
		r.sh(`git branch p; git branch q/r/s; git tag -am v1 v1; git tag -am v2 v2; git pack-refs --all`)
		for _, name := range []string{"first", "second", "third"} {
			r.sh(`echo ` + name + ` >a; git stash -qm ` + name)
		}
		for _, script := range []string{
			`c a; git checkout -qb feat; c new; git tag -d v1; git tag -am v3 v3`,
			`git branch -m p p/q; git branch -m q/r/s q`,
			`git checkout -q --detach; git symbolic-ref refs/remotes/o/HEAD refs/heads/p
				git update-ref refs/bisect/x @`,
			`git stash drop -q stash@{1}; echo more >b; git stash -q`,
			`git pack-refs --all; git stash clear`,
		} {
			r.undoes(script)
			r.sh(`git reset -q --hard; git clean -qf`)
		}
		r.sh(`c b; git stash pop -q; git gc -q; git pack-refs --all`)
		r.verify(".")
	})
}

func TestToolsReflogsKeepWhatWasLeft(t *testing.T) {
	eachFormat(t, formats, func(r *repo) {
		changes := r.changes(`git config core.logAllRefUpdates false; rm -rf .git/logs; c a
			git branch side $(git commit-tree -m side @^{tree}); echo x >b; git stash -q`)
		left := strings.Fields(r.sh(`git rev-parse main side stash`))
		require.NoError(r, r.open().Apply(reversed(changes), "contain\nundo"))
		log := strings.Fields(r.sh(`git reflog --format=%H`))
		assert.Subset(r, log, left)
		assert.Equal(r, r.sh(`git rev-parse HEAD`), log[0])
		assert.Contains(r, r.sh(`git reflog --format=%H main`), left[0])
		assert.Equal(r, "contain undo", r.sh(`git reflog -1 --format=%gs main`))
		assert.Empty(r, r.sh(`git checkout -q .; git status --porcelain; git stash list`))
		r.sh(`git gc -q --prune=now; git cat-file -e ` + strings.Join(left, "; git cat-file -e "))
		r.verify(".")

		r.sh(`git update-ref --create-reflog -m 'by hand' refs/heads/main ` + left[0])
		who, message, when := r.open().LastMove("refs/heads/main")
		assert.Equal(r, []any{"Ann", "by hand", int64(r.clock)}, []any{who, message, when.Unix()})
		_, _, when = r.open().LastMove("refs/heads/none")
		assert.Zero(r, when)
	})
}

func TestToolsFirstCommitIsUndone(t *testing.T) {
	eachFormat(t, formats[1:3], func(r *repo) {
		r.sh(`rm -rf .git; git init -q -b main`)
		require.NoError(r, r.open().Apply(reversed(r.changes(`c a`)), "undo"))
		assert.Empty(r, r.sh(`git for-each-ref; git ls-files`))
		r.sh(`c b`)
		r.verify(".")
	})
}

func TestToolsIndexIsUndoneInEveryForm(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("long/", 900) + "name"
	for name, setUp := range map[string]string{
		"version 2": `:`,
		"version 4": `git update-index --index-version 4`,
		"split":     `git config splitIndex.maxPercentChange 100; git update-index --split-index`,
		"sparse":    `git sparse-checkout set --sparse-index d`,
		"cached":    `git config feature.manyFiles true; git config index.skipHash true; git status; git add .`,
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, formats[:2], func(r *repo) {
				r.sh(`for i in $(seq 200); do echo $i >d/f$i; done; git add .; git commit -qm many
					git checkout -qb side; c a; git checkout -q main; echo main >a; c a; ` + setUp)
				r.undoes(`git merge -q side || git ls-files -u | grep -q a
					git rm -q d/f1?? d/x; chmod +x d/f7; ln -s a link; git add d link
					echo >new; git add -N new; git update-index --assume-unchanged b
					git update-index --skip-worktree d/y
					git update-index --add --cacheinfo 160000,$(git rev-parse @),sub
					git update-index --add --cacheinfo 100644,$(git rev-parse @:b),d/` + long)
				assert.Empty(r, r.sh(`rm .git/MERGE_*; git checkout -q .; git clean -qf; git status --porcelain; c b`))
				isTracked, err := r.open().Tracked()
				require.NoError(r, err)
				for path, want := range map[string]bool{"a": true, "e/z": true, "e/none": false, "d": false} {
					assert.Equal(r, want, isTracked(path), path)
				}
			})
		})
	}
}

func TestToolsIndexKeepsStatDataUnlessItIsRacy(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	r.sh(`git config core.trustctime false; touch -t 202001010000 b; touch -t 202101010000 a; git add a b`)
	changes := r.changes(`echo >new; git add new`)
	// The edit has the size and the time that the index has for the file, and the index has that time too.
	r.sh(`echo A >a; touch -t 202101010000 a .git/index`)
	statOfB := r.sh(`git ls-files --debug b`)
	require.NoError(t, r.open().Apply(reversed(changes), "undo"))
	assert.Equal(t, statOfB, r.sh(`git ls-files --debug b`))
	assert.Equal(t, "a", r.sh(`git diff --name-only a`))
}

func TestToolsLayouts(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"linked":    `git worktree add -q ../x`,
		"bare":      `git clone -q --bare . ../proj.git; git -C ../proj.git worktree add -q ../x main`,
		"dot bare":  `git clone -q --bare . ../.bare; cd ..; echo 'gitdir: .bare' >.git; git worktree add -q x main`,
		"separate":  `git clone -q --separate-git-dir ../apart . ../x`,
		"submodule": `git clone -q . ../up; git submodule -q add "$HOME/up" refs/sub; ln -s w/refs/sub ../x`,
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, []format{plain, formats[3]}, func(r *repo) {
				r.sh(setUp)
				wanted, before := r.sh(`cd ../x; `+state), r.facts()
				tip := r.sh(`cd ../x; c a; c new; git update-ref refs/worktree/mine @; git rev-parse @`)
				for dir, after := range r.facts() {
					require.NoError(r, mustOpen(r, dir).Apply(between(after, before[dir]), "undo"))
				}
				assert.Equal(r, wanted, r.sh(`cd ../x; `+state))
				assert.Equal(r, r.sh(`cd ../x; git rev-parse @`)+"\n"+tip, r.sh(`cd ../x; git reflog -2 --format=%H`))
				r.verify("../x")
				r.sh(`cd ../x; c b`)
			})
		})
	}
}

func TestToolsManyRefs(t *testing.T) {
	eachFormat(t, []format{formats[2]}, func(r *repo) {
		r.sh(`echo x >a; git stash -q`)
		r.undoes(`seq -f "create refs/heads/many/%g $(git rev-parse @)" 2000 | git update-ref --stdin; git pack-refs`)
		r.sh(`c a; git pack-refs`)
		r.verify(".")
		who, _, _ := r.open().LastMove("refs/stash")
		assert.Equal(r, "Ann", who)
	})
}

func TestToolsApplyChangesNothingWhenItRefuses(t *testing.T) {
	eachFormat(t, formats[1:3], func(r *repo) {
		undo := reversed(r.changes(`c a; git branch x/y`))
		id, blob := r.sh(`git rev-parse @`), "100644 "+r.sh(`git rev-parse @:a`)+" 0"
		const listing = `find .git -type f -exec cksum {} + | sort`
		before := r.sh(listing)
		for _, moved := range []Change{
			{Key: Key{Ref, "refs/heads/other"}, Old: id, New: ""},
			{Key: Key{Ref, "refs/heads/main/below"}, Old: "", New: id},
			{Key: Key{Entry, "b"}, Old: blob, New: ""},
			{Key: Key{Entry, "d"}, Old: "", New: blob},
			{Key: Key{Entry, "b/below"}, Old: "", New: blob},
			{Key: Key{Stash, id}, Old: "A <a> 1 +0000\tgone", New: ""},
		} {
			assert.ErrorIs(r, r.open().Apply(append(undo, moved), "undo"), ErrMoved, moved)
		}
		for _, bad := range []Change{
			{Key: Key{Ref, "refs/../config"}, Old: "", New: id},
			{Key: Key{Ref, "config"}, Old: "", New: id},
			{Key: Key{Ref, "refs/stash"}, Old: "", New: id},
			{Key: Key{Ref, "refs/heads/new"}, Old: "", New: "ref: ../x"},
			{Key: Key{Ref, "HEAD"}, Old: "ref: refs/heads/main", New: ""},
			{Key: Key{Entry, "../out"}, Old: "", New: blob},
			{Key: Key{Entry, ".git/config"}, Old: "", New: blob},
			{Key: Key{Entry, "new"}, Old: "", New: blob + "," + blob},
			{Key: Key{Stash, id}, Old: "", New: "no signature"},
			{Key: Key{"other", "a"}, Old: "", New: id},
			undo[0],
		} {
			err := r.open().Apply(append(undo, bad), "undo")
			assert.Error(r, err, bad)
			assert.NotErrorIs(r, err, ErrMoved, bad)
		}
		below := []Change{{Key: Key{Ref, "refs/heads/x/y/z"}, New: id}, {Key: Key{Entry, "a/below"}, New: blob}}
		assert.Equal(r, map[Key]string{below[0].Key: "refs/heads/x/y", below[1].Key: "a"}, r.open().Obstacles(below))
		assert.Empty(r, r.open().Obstacles([]Change{{Key: Key{Ref, "refs/heads/x/y"}, Old: id}, below[0]}))
		assert.Empty(r, r.open().Busy(undo))
		lock := r.gitDir() + "/index.lock"
		require.NoError(r, os.WriteFile(lock, nil, 0o644))
		assert.Equal(r, lock, r.open().Busy(undo))
		assert.ErrorContains(r, r.open().Apply(undo, "undo"), lock)
		require.NoError(r, os.Remove(lock))
		assert.Equal(r, before, r.sh(listing))
	})
}

func TestToolsApplyKeepsModes(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	r.sh(`rm -rf .git; git init -q -b main --shared=0660; c a; git branch x/y; chmod 600 .git/index`)
	const modes = `cd .git; ls -ld index refs/heads/x refs/heads/x/y logs/refs/heads/x/y | cut -c-10`
	before := r.sh(modes)
	changes := r.changes(`git branch -D x/y; git add b; chmod 600 .git/index`)
	require.NoError(t, r.open().Apply(reversed(changes), "undo"))
	assert.Equal(t, before, r.sh(modes))
}

func TestToolsRandomCommandsAreUndone(t *testing.T) {
	const choices = `c F|c F|echo $$ >F; git add F|git rm -qf F|git mv F F.moved|echo >F.new; git add -N F.new
		git branch B|git branch -D B|git branch -M B|git checkout -q B|git checkout -qB B|git checkout -q --detach
		git tag -f B|git tag -fam tag B|git tag -d B|git reset -q --hard @~|git reset -q --soft @~|git merge -q B
		git commit -q --amend -m again|git cherry-pick B|echo $$ >F; git stash -q|echo $$ >F; git stash -qu
		git stash pop|git stash drop stash@{1}|git pack-refs --all|git gc -q|git update-index --split-index
		git update-index --index-version 4|git update-index --assume-unchanged F
		git fetch -q . +@:refs/remotes/o/B`
	commands := strings.Split(strings.ReplaceAll(choices, "\n", "|"), "|")
	eachFormat(t, formats, func(r *repo) {
		random := rand.New(rand.NewPCG(uint64(len(r.refs)), uint64(len(r.hash))))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		for round := range 6 {
			wanted, facts := r.sh(state), r.facts()[r.gitDir()]
			first, last, ran := map[Key]string{}, map[Key]string{}, fmt.Sprint("round ", round)
			for range 10 {
				names := strings.NewReplacer("F", pick("a", "b", "d/x", "n"), " B", " "+pick("p", "p/q", "r", "main"))
				command := names.Replace(strings.ReplaceAll(pick(commands...), "$$", fmt.Sprint(r.clock)))
				_, _ = r.try(command) // many do not apply in the state that they meet
				ran += "\n" + command
				now := r.facts()[r.gitDir()]
				for _, c := range between(facts, now) {
					if _, isChained := last[c.Key]; !isChained {
						first[c.Key] = c.Old
					}
					last[c.Key] = c.New
				}
				facts = now
			}
			undo := between(last, first)
			for _, c := range undo {
				require.False(r, r.open().Lacks(c), "%v after %s", c, ran)
			}
			require.NoError(r, r.open().Apply(undo, "undo"), ran)
			require.Equal(r, wanted, r.sh(state), ran)
			r.verify(".")
			require.NoError(r, r.open().Apply(reversed(undo), "redo"), ran)
			require.Equal(r, facts, r.facts()[r.gitDir()], ran)
			r.sh(`git read-tree @; git reset -q --hard`)
		}
	})
}

func TestStashesOfOneSecondReturnToTheirPlaces(t *testing.T) {
	stash := func(id string, place int) Change {
		return Change{Key: Key{Stash, id}, New: "A <a> 1 +0000\t" + id, Place: place}
	}
	log, err := withStashes(nil, []Change{stash("a", 2), stash("b", 0)})
	require.NoError(t, err)
	log, err = withStashes(log, []Change{stash("c", 1)})
	require.NoError(t, err)
	require.Len(t, log, 3)
	assert.Equal(t, "bca", log[0].new+log[1].new+log[2].new)
}
