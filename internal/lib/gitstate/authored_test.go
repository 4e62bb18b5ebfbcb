package gitstate

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAuthoredHasWhatNewCommitsChange(t *testing.T) {
	const (
		edit  = "echo new >d/x; git commit -qam new; "
		other = "git clone -q . ../o; (cd ../o; echo theirs >e/z; git commit -qam theirs); git remote add o ../o; "
	)
	for script, want := range map[string]string{
		edit:                                 "d/x",
		"git switch -qc topic; " + edit:      "d/x",
		"git branch topic":                   "",
		edit + "git revert --no-edit HEAD":   "",
		"git commit -q --amend -m again":     "",
		"git rm -rq d; git commit -qm gone":  "d/x d/y",
		"chmod +x a; git commit -qam mode":   "a",
		other + "git pull -q o main":         "",
		other + "git pull -q ../o main":      "",
		other + "git pull -q o main;" + edit: "d/x",

		other + edit + "git pull -q --no-rebase --no-edit o main":       "d/x",
		other + edit + "git pull -q --rebase o main":                    "d/x",
		other + edit + "git push -q o main:topic; git fetch -q o topic": "d/x",
		"git rm -rq e; echo file >e; git add e; git commit -qm file":    "e e/z",
	} {
		t.Run(script, func(t *testing.T) {
			r := newRepo(t, plain)
			old := strings.TrimSpace(r.sh("git rev-parse HEAD"))
			r.sh(script)
			repository, err := Open(r.root + "/w/.git")
			require.NoError(t, err)
			changes := []Change{{Key: Key{Ref, "refs/heads/main"}, Old: old}, {Key: Key{Ref, "refs/heads/topic"}}}
			got := slices.Collect(repository.Authored(changes, func(id string) bool { return id != old }))
			assert.Equal(t, want, strings.Join(got, " "))
		})
	}
}
