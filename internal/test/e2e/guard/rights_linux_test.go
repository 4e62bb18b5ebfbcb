package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/linux/procfs"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

// The guards replace a file of git's settings by a copy, once they have judged it. They may do so only where the caller
// could, or the caller would come to own a file that it could not read.

const harmlessConfig = "[user]\n\tname = decoy\n"

// watchFile returns a function that reports whether a path still names the file that it names now.
func watchFile(f *Fixture, name string) (isSame func() bool) {
	file, err := os.Open(f.Path(name)) // kept open, so that its inode number is not used again
	require.NoError(f.T, err)
	f.T.Cleanup(func() { _ = file.Close() })
	before, err := file.Stat()
	require.NoError(f.T, err)
	return func() bool {
		now, err := os.Stat(f.Path(name))
		return err == nil && os.SameFile(before, now)
	}
}

func TestToolsAsRootGuardsCopyAFileWithTheCallersCapabilities(t *testing.T) {
	for dir, call := range map[string][]any{
		"theirs":  {"rename", "theirs/config", ".git/config"},
		"new.git": {"create", "new.git/HEAD", "ref: refs/heads/main\n"}, // completes a git directory
	} {
		t.Run(dir, func(t *testing.T) {
			f := NewRepository(t)
			f.Need(os.Getuid() == 0, "root")
			f.Mkdir(dir + "/objects")
			f.Mkdir(dir + "/refs")
			require.NoError(t, os.Chown(f.Write(dir+"/config", harmlessConfig), 4242, 4242))
			require.NoError(t, os.Chown(f.Path(dir), 4242, 4242))
			isSame, guarded := watchFile(f, dir+"/config"), f.Contain(GuardProfile)
			guarded.Probe(Steps([]any{"drop-capabilities"}, call)...).Answers("EACCES")
			assert.True(t, isSame())
			guarded.Probe(call...).Answers("ok")
			assert.False(t, isSame())
		})
	}
}

func TestToolsGuardsCopyAFileUnderTheCallersOwnRules(t *testing.T) {
	f := NewRepository(t)
	f.Write("closed/config", harmlessConfig)
	isSame, guarded := watchFile(f, "closed/config"), f.Contain(GuardProfile)
	rename := []any{"rename", "closed/config", ".git/config"}
	want := "EACCES"
	if !procfs.CanCopyDescriptors() {
		want = "ENOSYS in step 1" // a program can have no rules of its own there
	}
	guarded.Probe(Steps([]any{"restrict", f.Path(".git")}, rename)...).Answers(want)
	assert.True(t, isSame())
	guarded.Probe(rename...).Answers("ok")
	assert.Equal(t, harmlessConfig, f.Read(".git/config"))
}
