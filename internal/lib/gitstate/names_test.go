package gitstate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRoles(t *testing.T) {
	for role, paths := range map[Role]string{
		Ordinary: `config hooks/pre-commit info info/exclude MERGE_HEAD rebase-merge/done shallow index.lock lfs
			objects/info/alternates refs/heads/a.lock refs/.DS_Store reftable/tables.list.lock
			worktrees/x modules/index`,
		Carried: `HEAD index packed-refs refs refs/heads refs/heads/a/b reftable reftable/1.ref logs/refs/stash`,
		Reflog:  `logs logs/HEAD logs/refs logs/refs/heads/stash`,
		Object:  `objects objects/0f objects/0f/12 objects/pack objects/pack/pack-1.idx lfs/objects/a/b sharedindex.12`,
		Scratch: `COMMIT_EDITMSG ORIG_HEAD FETCH_HEAD AUTO_MERGE info/refs gc.pid gc.log objects/0f/tmp_obj_1
			rr-cache/1/x
			objects/info/commit-graphs/graph-1.graph objects/pack/multi-pack-index objects/pack/tmp_pack_1 lfs/tmp/1`,
	} {
		for path := range strings.FieldsSeq(paths) {
			assert.Equal(t, role, RoleOf(path), path)
		}
	}
}

func TestToolsRefNamesAreThoseThatGitAccepts(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	for name := range strings.SplitSeq("a|a/b|é|@|a@b|a{|a.b|a./b|a.lockx|-||a/|/a|a//b|.a|a/.b|a..b|a.|a.lock|"+
		"a.lock/b|a@{1}|a b|a~|a^|a:|a?|a*|a[|a\\|a\x01|a\x7f", "|") {
		_, err := r.try("git check-ref-format 'refs/" + name + "'")
		assert.Equal(t, err == nil, isRefName("refs/"+name), "%q", name)
	}
}

func TestToolsCarriers(t *testing.T) {
	t.Parallel()
	r := newRepo(t, plain)
	for name := range strings.FieldsSeq(`HEAD index packed-refs refs/heads/index refs/remotes/refs/HEAD logs/refs/stash
		reftable/tables.list`) {
		c, isCarrier := CarrierOf(r.gitDir() + "/" + name)
		assert.True(t, isCarrier, name)
		assert.Equal(t, Carrier{r.gitDir(), name}, c)
	}
	for name := range strings.FieldsSeq(`index refs/heads/a .git/index.lock .git/refs/heads/a.lock .git/logs/HEAD
		.git/logs/refs/heads/main .git/ORIG_HEAD .git/config`) {
		_, isCarrier := CarrierOf(r.root + "/w/" + name)
		assert.False(t, isCarrier, name)
	}
}

func TestOrdinaryPathCostsNoAllocation(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() { CarrierOf("/project/node_modules/prefs/lib/index.js") }))
}
