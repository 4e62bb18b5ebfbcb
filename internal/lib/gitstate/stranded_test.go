package gitstate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestToolsStrands(t *testing.T) {
	eachFormat(t, []format{plain, formats[3]}, func(r *repo) {
		base := r.sh(`git rev-parse @`)
		theirs := r.sh(`c a; git rev-parse @`)
		ours := r.sh(`c b; git rev-parse @`)
		isOurs := func(id string) bool { return id == ours }
		move := func(name, old, to string) Change { return Change{Key: Key{Ref, name}, Old: old, New: to} }
		back := move("refs/heads/main", ours, base)
		for _, c := range []struct {
			script  string
			changes []Change
			want    string
		}{
			{`:`, []Change{move("refs/heads/main", ours, theirs)}, ""},
			{`:`, []Change{back}, theirs},
			{`git branch keep @~`, []Change{back}, ""},
			{`:`, []Change{back, move("refs/heads/keep", theirs, "")}, theirs},
			{`git branch -qD keep; git tag -am v1 v1; git pack-refs --all`, []Change{back}, ""},
			{`git tag -d v1`, []Change{back, move("refs/heads/restored", "", theirs)}, ""},
			{`git checkout -q --detach`, []Change{back}, ""},
		} {
			r.sh(c.script)
			commit, ref := r.open().Strands(c.changes, isOurs)
			assert.Equal(r, c.want, commit, "%s: %v", c.script, c.changes)
			assert.Equal(r, c.want != "", ref == "refs/heads/main")
		}
	})
}
