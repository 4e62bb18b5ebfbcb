package journal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestChangesListsTheNetEffect(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"edited", "deleted", "dir/moved", "same", "touched", "package.json"} {
		f.Write(name, name+"\n")
	}
	f.Write(".gitignore", "build/\r\n")
	f.MarkRepository(f.Project)
	assert.Contains(t, f.Subcommand("changes").Exits(125).Stderr, "no session has left a journal")

	r := f.AsProject().Sh(`set -e; echo >>edited; rm deleted; mv dir other; echo same >same; touch touched; ` +
		`chmod +x package.json; echo >brief; rm brief
		echo >"$(printf 'esc\033[2J\377')"; mkdir build; echo >build/a; echo >.git/ORIG_HEAD; echo >/tmp/private; ` +
		`echo >~/.cache/cached`).Succeeds()
	assert.Equal(t, "contain: files: 3 added, 2 modified, 1 deleted, 1 renamed; may later run outside: package.json; "+
		"see contain changes, or contain undo\n", r.Stderr)
	assert.Equal(t, `deleted   deleted
modified  edited
added     esc\x1b[2J\xff
renamed   dir/moved -> other/moved
modified  package.json
modified  .git/  (1 added)
modified  build/  (2 added)
`, changes(f))
	assert.Contains(t, changes(f, "--all"), "added     build/a\n")
	assert.Equal(t, "modified  edited\n", f.Outside().In(f.Path("other")).
		Run(ContainPath, "changes", "../edited").Stdout)

	var listed struct {
		Changes []struct {
			Change, Path, From string
			Bytes              []byte `json:"path_bytes"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(changes(f, "--json")), &listed))
	require.Len(t, listed.Changes, 5)
	assert.Equal(t, f.Path("esc\033[2J\377"), string(listed.Changes[2].Bytes))
	assert.Equal(t, f.Path("dir/moved"), listed.Changes[3].From)

	assert.Empty(t, f.AsProject().Sh("cat edited").Succeeds().Stderr)
	assert.Contains(t, f.Subcommand("changes").Stderr, "the one before is --session "+r.Records[0].Session.(string)[:8])
}

func TestToolsApplyThePatchOfASession(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("git")
	f.Outside().Sh(`set -e; git init -q; seq 100 >long; printf 'a\r\nb' >crlf; head -c 300 /dev/urandom >binary; ` +
		`printf '\0' >>binary; : >empty; ln -s long link
		mkdir dir; echo m >dir/moved; echo x >script; echo t >becomes-link; echo o >old; echo d >becomes-dir; ` +
		`cp -a . ../copy`).Succeeds()
	f.Contain(Journal, ExecFull).Sh(`set -e; sed -i 's/^5/five/' long; printf '\r\nc' >>crlf; echo more >>binary; ` +
		`rm empty; : >new-empty; ln -sf crlf link
		mv dir 'a dir'; chmod +x script; ln -sf long becomes-link; mv old new; echo n >>new; rm becomes-dir; ` +
		`mkdir becomes-dir; echo i >becomes-dir/inner
		echo q >"$(printf 'tab\t"\377')"; echo s >'with space'`).Succeeds()
	patch := f.Write(f.Root+"/patch", changes(f, "--diff"))
	const describe = `git add -A; git ls-files -s`
	f.Outside().In(f.Path("../copy")).Sh(`set -e; git apply "$1"; `+describe, patch).Succeeds().
		Prints(f.Outside().Sh(describe).Stdout)
}

func TestChangesOfARunningSessionAreListedAndNotUndone(t *testing.T) {
	f := NewFixture(t)
	d := f.Contain(Journal, ExecFull, RO(BinDir)).StartShell()
	d.Does(`echo >outer; $C -g fs:rw:. -- sh -c 'echo >nested'`)
	assert.Equal(t, "added     nested\nadded     outer\n", changes(f))
	assert.Contains(t, f.Subcommand("undo").Exits(125).Stderr, "is still running")
	assert.Contains(t, d.Does("$C undo"), "inside a session")
	assert.FileExists(t, f.Path("outer"))
	d.Wait()
	f.Subcommand("undo").Succeeds().Prints("removed  nested\nremoved  outer\n")
}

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

func TestAsRootJournalOnAFullDiskRefusesTheChange(t *testing.T) {
	f := NewRootFixture(t)
	large := strings.Repeat("x", 200<<10)
	f.Write("large", large)
	store := f.Mkdir(f.Root + "/store")
	small := Call(unix.SYS_MOUNT, "str:none", "str:"+store, "str:tmpfs", 0, "str:size=100k")
	r := f.Contain(Journal).Env("XDG_STATE_HOME="+store).Mounting(small).Probe("create", "large", "text").
		Answers("ENOSPC")
	assert.Contains(t, r.Stderr, "no space left")
	assert.Equal(t, large, f.Read("large"))
}

func TestJournalsAreOutOfEverySessionsReach(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", SecretText)
	f.Contain(Journal).Probe("unlink", "file").Answers("ok")
	dir := f.Journals()[0]
	info, err := os.Stat(filepath.Dir(dir))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	unchanged := f.ExpectUnchanged(dir)
	for _, everything := range []Runner{f.Contain(RW("/")), f.Contain(RW(f.Home), Journal)} {
		for _, step := range [][]any{
			{"read", dir + "/files/1"}, {"read", dir + "/log"}, {"create", dir + "/log", "forged"},
			{"unlink", dir + "/summary"}, {"mkdir", dir + "-later"},
			{"link", dir + "/log", "stolen"}, {"rename", f.Home + "/.local", f.Home + "/moved"},
		} {
			assert.NotContains(t, everything.Probe(step...).Exits(1).Stderr, "to allow: -")
		}
		everything.Probe("create", f.Home+"/.local/state/other", "text").Answers("ok")
	}
	unchanged()
}

func TestJournalsAreShownAndPrunedWithTheCaches(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", strings.Repeat("x", 2e6))
	f.Contain(Journal).Probe("unlink", "file").Answers("ok")
	for range 3 {
		f.Contain(Journal).Sh(":").Succeeds()
	}
	assert.Len(t, f.Journals(), 2, "of those that record nothing, the latest stays")
	assert.Regexp(t, `JOURNALS.*\n0.0 MB +0.0 MB +2.0 MB`, f.Subcommand("cache").Succeeds().Stdout)

	f.Write(f.Journals()[0]+"/summary", `{"ended": "2020-01-01T00:00:00Z", "paths": 2}`)
	assert.Contains(t, f.Subcommand("cache", "prune").Succeeds().Stderr, "removed 1 journal")
	assert.Len(t, f.Journals(), 1)
	f.Subcommand("cache", "clear").Succeeds()
	assert.Empty(t, f.Journals())
}

func TestJournalOfALaterFormatIsNotMisread(t *testing.T) {
	f := NewFixture(t)
	f.Contain(Journal).Probe("create", "file", "text").Answers("ok")
	log := f.Journals()[0] + "/log"
	f.Write(log, strings.Replace(f.Read(log), `"v":1`, `"v":2`, 1))
	assert.Contains(t, f.Subcommand("undo").Exits(125).Stderr, "version 2")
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

func TestUndoKeepsToItsOwnProject(t *testing.T) {
	f := NewFixture(t)
	f.MarkRepository(f.Project + "/inner")
	in := func(dir string, args ...string) Result {
		return f.Outside().In(f.Mkdir(dir)).Run(append([]string{ContainPath}, args...)...)
	}
	f.Contain(Journal, ExecFull).Sh("echo outer >made").Succeeds()
	for _, dir := range []string{"inner", "inner/sub", "plain"} {
		for _, command := range []string{"undo", "changes"} {
			assert.Contains(t, in(dir, command).Exits(125).Stderr, "no session has left a journal",
				"%s in %s", command, dir)
		}
	}

	// A repository that has lost its .git is still the project, although the directory now seems to be in the outer
	// one.
	f.MarkRepository(f.Project)
	f.Contain(Journal, ExecFull).In(f.Project + "/inner").Sh("rm -r .git").Succeeds()
	in("inner/sub", "undo").Succeeds()
	assert.FileExists(t, f.Project+"/inner/.git/HEAD")
	assert.Equal(t, "outer\n", f.Read("made"))
	in("plain", "undo").Succeeds()
	assert.NoFileExists(t, f.Project+"/made")
}

func TestUndoLeavesANewProjectAtAnOldPathAlone(t *testing.T) {
	f := NewFixture(t)
	f.Need(f.Outside().Sh("test $(stat -c %W .) -gt 0").Status == 0, "a filesystem with birth times")
	f.Write("key", SecretText)
	f.Contain(Journal, ExecFull).Sh("rm key").Succeeds()
	f.Outside().Sh("sleep 0.02; mv ../app ../renamed; mkdir ../app").Succeeds() // birth times go by a coarse clock
	refusal := f.Subcommand("undo").Exits(125).Stderr
	assert.NoFileExists(t, f.Path("key"))

	_, session, _ := strings.Cut(refusal, "--session ")
	require.NotEmpty(t, session, refusal)
	f.Subcommand("undo", "--session", strings.Fields(session)[0]).Succeeds()
	assert.Equal(t, SecretText, f.Read("key"))
}
