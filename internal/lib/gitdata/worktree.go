package gitdata

import (
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// Above returns the work tree that a canonical path is in, and its git directory. Both are "" if there is none.
func Above(canonical string) (top, gitDir string) {
	for top = canonical; top != "/"; top = resolve.Dir(top) {
		if gitDir = gitdir.DirOf(top); gitDir != "" {
			return top, gitDir
		}
	}
	return "", ""
}

// CommonDir returns where a git directory keeps what its work trees share.
func CommonDir(gitDir string) string {
	text, err := gitdir.ReadFile(gitDir + "/commondir")
	if err != nil {
		return gitDir
	}
	return resolve.Canonical(gitdir.From(gitDir, strings.TrimRight(text, "\r\n")))
}
