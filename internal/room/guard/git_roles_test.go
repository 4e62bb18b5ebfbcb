package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestOnlyListedFilesOfAGitDirectoryAreData(t *testing.T) {
	for want, names := range map[role]string{
		noRole: `index index.lock ORIG_HEAD COMMIT_EDITMSG .COMMIT_EDITMSG.swp packed-refs.new objects/ab/cd
			objects/info/packs refs/heads/config logs/HEAD info/exclude rebase-apply/0001 rebase-merge/done
			rebase-merge/sedabcdef worktrees/a/index worktrees/a/logs/HEAD lfs/objects/a config.lock`,
		unlisted: `unheard-of info/unheard-of info/grafts svn/A1 rebase-merge/unheard-of rebase-apply/unheard-of
			worktrees/a/unheard-of worktrees/a`,
		fixed: `remotes/origin Branches/A1 objects/info/alternates objects/info/HTTP-alternates
			git-daemon-export-ok`,
		hook:         "hooks/pre-commit hooks/a.txt hooks/deep/a.sample",
		config:       "config CONFIG worktrees/a/config.worktree",
		tableList:    "reftable/tables.list ref_migration.aB1/reftable/tables.list",
		applyOptions: "rebase-apply/apply-opt worktrees/a/rebase-apply/apply-opt",
	} {
		for name := range strings.FieldsSeq(names) {
			assert.Equal(t, want, roleIn(name, unix.S_IFREG), name)
			assert.True(t, want == noRole || want == unlisted || mayBeListed("/app/.git/"+name), name)
		}
	}
}
