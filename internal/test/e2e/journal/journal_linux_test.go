package journal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestJournalCoversATreeThatIsAddedLater(t *testing.T) {
	f := NewFixture(t)
	d := f.Contain(Journal, Live).StartShell()
	f.Allow("fs:rw:" + f.Decoy)
	assert.Empty(t, d.Does("echo >%s", f.Secret))
	d.Wait()
	f.Subcommand("undo").Succeeds()
	assert.Equal(t, SecretText, f.Read(f.Secret))
}

func TestJournalRefusesWhatItCannotSave(t *testing.T) {
	f := NewFixture(t)
	large := strings.Repeat("x", 100<<10)
	f.Write("large", large)
	f.Write("small", "x")
	limited := f.Contain(Journal, "--journal-limit=50K")
	r := limited.Probe("create", "large", "text").Answers("EDQUOT")
	assert.Contains(t, r.Blocked("write", f.Path("large")).Policy.Reason, "the journal is at its limit")
	assert.Contains(t, r.Stderr, "--journal-limit")
	limited.Probe("unlink", "large").Answers("EDQUOT")
	limited.Probe("rename", "small", "large").Answers("EDQUOT")
	limited.Probe("create", "small", "text").Answers("ok")
	assert.Equal(t, large, f.Read("large"))
	f.Contain(Journal, "--journal-limit=1M").Probe("unlink", "large").Answers("ok")

	assert.Contains(t, f.Contain(Journal, "--journal-limit=lots").Sh(":").Exits(125).Stderr, "a size is a number")
	assert.Contains(t, f.Contain(Journal, "--kernel-only").Unaudited().Sh(":").Exits(125).Stderr, "journal")
}

func TestJournalsAreOutOfEverySessionsReach(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", SecretText)
	f.Contain(Journal).Probe("unlink", "file").Answers("ok")
	require.Len(t, objects(f), 1)
	dir, saved := f.Journals()[0], objects(f)[0]
	info, err := os.Stat(filepath.Dir(dir))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	unchanged := f.ExpectUnchanged(saved)
	defer f.ExpectUnchanged(dir)()
	for _, everything := range []Runner{f.Contain(RW("/")), f.Contain(RW(f.Home), Journal)} {
		for _, step := range [][]any{
			{"read", saved}, {"create", saved, "forged"}, {"read", dir + "/log"},
			{"create", dir + "/log", "forged"}, {"unlink", dir + "/summary"}, {"mkdir", dir + "-later"},
			{"link", dir + "/log", "stolen"}, {"rename", f.Home + "/.local", f.Home + "/moved"},
		} {
			assert.NotContains(t, everything.Probe(step...).Exits(1).Stderr, "to allow: -")
		}
		everything.Probe("create", f.Home+"/.local/state/other", "text").Answers("ok")
	}
	unchanged()
}

func TestJournalOfALaterFormatIsNotMisread(t *testing.T) {
	f := NewFixture(t)
	f.Contain(Journal).Probe("create", "file", "text").Answers("ok")
	log := f.Journals()[0] + "/log"
	f.Write(log, strings.Replace(f.Read(log), `"v":2`, `"v":3`, 1))
	assert.Contains(t, f.Subcommand("undo").Exits(125).Stderr, "version 3")
	assert.FileExists(t, f.Path("file"))
}

func TestJournalOfVersion1IsUndone(t *testing.T) {
	f := NewFixture(t)
	dir := f.Home + "/.local/state/contain/journals/app/20260101T000000.000000-0123456789abcdef"
	f.Write(dir+"/log",
		strings.ReplaceAll(`{"v":1,"session":"0123456789abcdef","project":"@","started":"2026-01-01T00:00:00Z"}
{"path":"@/n\\xffme","mode":33184,"size":7,"mtime":1000000000,"ino":5,"links":1,"file":1}
{"path":"@/added"}
{"path":"@/torn`, "@", f.Project))
	f.Write(dir+"/files/1", "earlier")
	f.Write("added", "")
	assert.Contains(t, f.Subcommand("undo", "--session", "0123").Succeeds().Stderr, "the session was killed")
	f.Outside().Sh(`stat -c '%n %a %Y' *; cat *`).Prints("n\xffme 640 1\nearlier")
}
