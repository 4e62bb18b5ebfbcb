package gitstate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestToolsDescribe(t *testing.T) {
	eachFormat(t, []format{plain, formats[3]}, func(r *repo) {
		for _, step := range [][2]string{
			{`c a; c a; c b`, "3 commits on main"},
			{`git checkout -qb feat; c d/x`, "new branch feat with 1 commit; switched from main to feat"},
			{`git checkout -q main; git branch -m feat x`,
				"new branch x; deleted branch feat; switched from feat to main"},
			{`git reset -q --hard @~2; c e/z; git gc -q`, "main rewritten: 1 commit in place of 2"},
			{`git merge -q -m merge x`, "4 commits on main"},
			{`git reset -q --hard x~3`, "main moved back 5 commits"},
			{`git tag -am v1 v1; echo >a; git stash -q`, "new tag v1; 1 stash added"},
			{`git tag -f v1 x; git stash drop`, "tag v1 moved; 1 stash dropped"},
			{`c a; echo >b; echo >new; git add .; git rm -q d/y`, "1 commit on main; 3 files staged"},
			{`git reset -q`, "3 files unstaged"},
			{`git checkout -q .; git update-index --assume-unchanged d/y`, "1 index entry with changed flags"},
			{`git merge x || :`, "2 files staged; 1 file in conflict"},
			{`git fetch -q . x:refs/remotes/o/x x:refs/remotes/o/y`, "2 remote-tracking branches updated"},
			{`seq -f 'create refs/tags/t%g x' 30 | git update-ref --stdin`, "30 new tags"},
		} {
			changes := r.changes(step[0])
			assert.Equal(r, step[1], strings.Join(r.open().Describe(changes), "; "), step[0])
		}
		tip := r.sh(`git rev-parse @`)
		assert.Equal(r, []string{"main moved", "switched from main to commit " + tip[:7]}, r.open().Describe([]Change{
			{Key: Key{Ref, "HEAD"}, Old: "ref: refs/heads/main", New: tip},
			{Key: Key{Ref, "refs/heads/main"}, Old: strings.Repeat("1", len(tip)), New: tip},
		}))
	})
}

func TestToolsDescribeWithPartOfTheHistory(t *testing.T) {
	t.Parallel()
	for _, source := range []string{`--depth 1 "file://$HOME/up"`, `--shared ../up`} {
		r := newRepo(t, plain)
		r.sh(`c a; c a; mv .git ../up; git clone -q ` + source + ` ../clone; mv ../clone/.git .`)
		changes := r.changes(`c a; git checkout -qb feat; c b; git checkout -q main`)
		assert.Equal(t, []string{"1 commit on main", "new branch feat with 1 commit"}, r.open().Describe(changes))
	}
}
