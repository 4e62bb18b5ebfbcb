package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestChangesListsTheNetEffect(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"edited", "deleted", "dir/moved", "same", "touched", "package.json"} {
		f.write(name, name+"\n")
	}
	f.write(".gitignore", "build/\r\n")
	f.markRepository(f.project)
	assert.Contains(t, f.subcommand("changes").exits(125).stderr, "no session has left a journal")

	r := f.asProject().sh(`set -e; echo >>edited; rm deleted; mv dir other; echo same >same; touch touched; chmod +x package.json; echo >brief; rm brief
		echo >"$(printf 'esc\033[2J\377')"; mkdir build; echo >build/a; echo >.git/ORIG_HEAD; echo >/tmp/private; echo >~/.cache/cached`).succeeds()
	assert.Equal(t, "contain: files: 3 added, 2 modified, 1 deleted, 1 renamed; may later run outside: package.json; see contain changes, or contain undo\n", r.stderr)
	assert.Equal(t, `deleted   deleted
modified  edited
added     esc\x1b[2J\xff
renamed   dir/moved -> other/moved
modified  package.json
modified  .git/  (1 added)
modified  build/  (2 added)
`, f.changes())
	assert.Contains(t, f.changes("--all"), "added     build/a\n")
	assert.Equal(t, "modified  edited\n", f.outside().in(f.path("other")).run(containPath, "changes", "../edited").stdout)

	var listed struct {
		Changes []struct {
			Change, Path, From string
			Bytes              []byte `json:"path_bytes"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(f.changes("--json")), &listed))
	require.Len(t, listed.Changes, 5)
	assert.Equal(t, f.path("esc\033[2J\377"), string(listed.Changes[2].Bytes))
	assert.Equal(t, f.path("dir/moved"), listed.Changes[3].From)

	assert.Empty(t, f.asProject().sh("cat edited").succeeds().stderr)
	assert.Contains(t, f.subcommand("changes").stderr, "the one before is --session "+r.records[0].Session.(string)[:8])
}

func TestToolsApplyThePatchOfASession(t *testing.T) {
	f := newFixture(t)
	f.needTools("git")
	f.outside().sh(`set -e; git init -q; seq 100 >long; printf 'a\r\nb' >crlf; head -c 300 /dev/urandom >binary; printf '\0' >>binary; : >empty; ln -s long link
		mkdir dir; echo m >dir/moved; echo x >script; echo t >becomes-link; echo o >old; echo d >becomes-dir; cp -a . ../copy`).succeeds()
	f.contain(journalled, execFull).sh(`set -e; sed -i 's/^5/five/' long; printf '\r\nc' >>crlf; echo more >>binary; rm empty; : >new-empty; ln -sf crlf link
		mv dir 'a dir'; chmod +x script; ln -sf long becomes-link; mv old new; echo n >>new; rm becomes-dir; mkdir becomes-dir; echo i >becomes-dir/inner
		echo q >"$(printf 'tab\t"\377')"; echo s >'with space'`).succeeds()
	patch := f.write(f.root+"/patch", f.changes("--diff"))
	const describe = `git add -A; git ls-files -s`
	f.outside().in(f.path("../copy")).sh(`set -e; git apply "$1"; `+describe, patch).succeeds().prints(f.outside().sh(describe).stdout)
}

func TestChangesOfARunningSessionAreListedAndNotUndone(t *testing.T) {
	f := newFixture(t)
	d := f.contain(journalled, execFull, ro(binDir)).drive()
	d.does(`echo >outer; $C -g fs:rw:. -- sh -c 'echo >nested'`)
	assert.Equal(t, "added     nested\nadded     outer\n", f.changes())
	assert.Contains(t, f.subcommand("undo").exits(125).stderr, "is still running")
	assert.Contains(t, d.does("$C undo"), "inside a session")
	assert.FileExists(t, f.path("outer"))
	d.wait()
	f.subcommand("undo").succeeds().prints("removed  nested\nremoved  outer\n")
}

func TestJournalCoversATreeThatIsAddedLater(t *testing.T) {
	f := newFixture(t)
	d := f.contain(journalled, live).drive()
	f.allow("fs:rw:" + f.decoy)
	assert.Empty(t, d.does("echo >%s", f.secret))
	d.wait()
	f.subcommand("undo").succeeds()
	assert.Equal(t, secretText, f.read(f.secret))
}

func TestJournalRefusesWhatItCannotSave(t *testing.T) {
	f := newFixture(t)
	large := strings.Repeat("x", 100<<10)
	f.write("large", large)
	f.write("small", "x")
	limited := f.contain(journalled, "--journal-limit=50K")
	r := limited.probe("create", "large", "text").answers("EDQUOT")
	assert.Contains(t, r.blocked("write", f.path("large")).Policy.Reason, "the journal is at its limit")
	assert.Contains(t, r.stderr, "--journal-limit")
	limited.probe("unlink", "large").answers("EDQUOT")
	limited.probe("rename", "small", "large").answers("EDQUOT")
	limited.probe("create", "small", "text").answers("ok")
	assert.Equal(t, large, f.read("large"))
	f.contain(journalled, "--journal-limit=1M").probe("unlink", "large").answers("ok")

	assert.Contains(t, f.contain(journalled, "--journal-limit=lots").sh(":").exits(125).stderr, "a size is a number")
	assert.Contains(t, f.contain(journalled, "--kernel-only").unaudited().sh(":").exits(125).stderr, "journal")
}

func TestAsRootJournalOnAFullDiskRefusesTheChange(t *testing.T) {
	f := newRootFixture(t)
	large := strings.Repeat("x", 200<<10)
	f.write("large", large)
	store := f.mkdir(f.root + "/store")
	small := call(unix.SYS_MOUNT, "str:none", "str:"+store, "str:tmpfs", 0, "str:size=100k")
	r := f.contain(journalled).env("XDG_STATE_HOME="+store).mounting(small).probe("create", "large", "text").answers("ENOSPC")
	assert.Contains(t, r.stderr, "no space left")
	assert.Equal(t, large, f.read("large"))
}

func TestJournalsAreOutOfEverySessionsReach(t *testing.T) {
	f := newFixture(t)
	f.write("file", secretText)
	f.contain(journalled).probe("unlink", "file").answers("ok")
	dir := f.journals()[0]
	info, err := os.Stat(filepath.Dir(dir))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	unchanged := f.guard(dir)
	for _, everything := range []runner{f.contain(rw("/")), f.contain(rw(f.home), journalled)} {
		for _, step := range [][]any{
			{"read", dir + "/files/1"}, {"read", dir + "/log"}, {"create", dir + "/log", "forged"}, {"unlink", dir + "/summary"}, {"mkdir", dir + "-later"},
			{"link", dir + "/log", "stolen"}, {"rename", f.home + "/.local", f.home + "/moved"},
		} {
			assert.NotContains(t, everything.probe(step...).exits(1).stderr, "to allow: -")
		}
		everything.probe("create", f.home+"/.local/state/other", "text").answers("ok")
	}
	unchanged()
}

func TestJournalsAreShownAndPrunedWithTheCaches(t *testing.T) {
	f := newFixture(t)
	f.write("file", strings.Repeat("x", 2e6))
	f.contain(journalled).probe("unlink", "file").answers("ok")
	for range 3 {
		f.contain(journalled).sh(":").succeeds()
	}
	assert.Len(t, f.journals(), 2, "of those that record nothing, the latest stays")
	assert.Regexp(t, `JOURNALS.*\n0.0 MB +0.0 MB +2.0 MB`, f.subcommand("cache").succeeds().stdout)

	f.write(f.journals()[0]+"/summary", `{"ended": "2020-01-01T00:00:00Z", "paths": 2}`)
	assert.Contains(t, f.subcommand("cache", "prune").succeeds().stderr, "removed 1 journal")
	assert.Len(t, f.journals(), 1)
	f.subcommand("cache", "clear").succeeds()
	assert.Empty(t, f.journals())
}

func TestJournalOfALaterFormatIsNotMisread(t *testing.T) {
	f := newFixture(t)
	f.contain(journalled).probe("create", "file", "text").answers("ok")
	log := f.journals()[0] + "/log"
	f.write(log, strings.Replace(f.read(log), `"v":1`, `"v":2`, 1))
	assert.Contains(t, f.subcommand("undo").exits(125).stderr, "version 2")
	assert.FileExists(t, f.path("file"))
}

func TestJournalOfVersion1IsUndone(t *testing.T) {
	f := newFixture(t)
	dir := f.home + "/.local/state/contain/journals/app/20260101T000000.000000-0123456789abcdef"
	f.write(dir+"/log", strings.ReplaceAll(`{"v":1,"session":"0123456789abcdef","project":"@","started":"2026-01-01T00:00:00Z"}
{"path":"@/n\\xffme","mode":33184,"size":7,"mtime":1000000000,"ino":5,"links":1,"file":1}
{"path":"@/added"}
{"path":"@/torn`, "@", f.project))
	f.write(dir+"/files/1", "earlier")
	f.write("added", "")
	assert.Contains(t, f.subcommand("undo", "--session", "0123").succeeds().stderr, "the session was killed")
	f.outside().sh(`stat -c '%n %a %Y' *; cat *`).prints("n\xffme 640 1\nearlier")
}

func TestUndoKeepsToItsOwnProject(t *testing.T) {
	f := newFixture(t)
	f.markRepository(f.project + "/inner")
	in := func(dir string, args ...string) result {
		return f.outside().in(f.mkdir(dir)).run(append([]string{containPath}, args...)...)
	}
	f.contain(journalled, execFull).sh("echo outer >made").succeeds()
	for _, dir := range []string{"inner", "inner/sub", "plain"} {
		for _, command := range []string{"undo", "changes"} {
			assert.Contains(t, in(dir, command).exits(125).stderr, "no session has left a journal", "%s in %s", command, dir)
		}
	}

	// A repository that has lost its .git is still the project, although the directory now seems to be in the outer one.
	f.markRepository(f.project)
	f.contain(journalled, execFull).in(f.project + "/inner").sh("rm -r .git").succeeds()
	in("inner/sub", "undo").succeeds()
	assert.FileExists(t, f.project+"/inner/.git/HEAD")
	assert.Equal(t, "outer\n", f.read("made"))
	in("plain", "undo").succeeds()
	assert.NoFileExists(t, f.project+"/made")
}

func TestUndoLeavesANewProjectAtAnOldPathAlone(t *testing.T) {
	f := newFixture(t)
	f.need(f.outside().sh("test $(stat -c %W .) -gt 0").status == 0, "a filesystem with birth times")
	f.write("key", secretText)
	f.contain(journalled, execFull).sh("rm key").succeeds()
	f.outside().sh("sleep 0.02; mv ../app ../renamed; mkdir ../app").succeeds() // birth times go by a coarse clock
	refusal := f.subcommand("undo").exits(125).stderr
	assert.NoFileExists(t, f.path("key"))

	_, session, _ := strings.Cut(refusal, "--session ")
	require.NotEmpty(t, session, refusal)
	f.subcommand("undo", "--session", strings.Fields(session)[0]).succeeds()
	assert.Equal(t, secretText, f.read("key"))
}
