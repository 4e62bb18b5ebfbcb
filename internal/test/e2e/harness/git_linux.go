package harness

import (
	"testing"
)

const GitIdentity = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.invalid GIT_COMMITTER_NAME=a " +
	"GIT_COMMITTER_EMAIL=a@example.invalid\n"

// NewRepository makes the project a repository, with files at its top and in sub and other.
func NewRepository(t *testing.T) *Fixture {
	t.Helper()
	f := NewFixture(t)
	f.NeedTools("git")
	for _, name := range []string{"top", "sub/file", "other/deep/file"} {
		f.Write(name, SecretText)
	}
	f.Symlink("top", "link")
	// Git reads a file again if it is no older than the index.
	f.Outside().Sh(GitIdentity + "touch -h -d 2020-01-01 top link sub/file other/deep/file && git init -q && " +
		"git add -A && git commit -qm first").Succeeds()
	return f
}
