package journal

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestUndoWithAConflictChangesNothing(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "edited", "other", "untouched")
	inSession(f, `echo session | tee edited other added`)
	asUser(f, `echo user | tee -a edited added untouched`)

	planned := refuses(f, "edited", "outside", "--dry-run")
	assert.Contains(t, planned.Stdout, "would restore  other\n")
	refuses(f, "added", "outside")
	assert.Contains(t, refuses(f, "edited", "outside").Stderr, "--force")

	undo(f, "other").Succeeds().Prints("restored  other\n")
	holds(f, "edited=session,user", "added=session,user", "other=old", "untouched=old,user")
	undo(f, "--force").Succeeds()
	holds(f, "edited=old", "other=old", "untouched=old,user")
	undo(f, "--redo").Succeeds()
	holds(f, "edited=session,user", "added=session,user", "other=old", "untouched=old,user")
}

func TestUndoTellsEachKindOfEditFromTheSessions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ session, user string }{
		"an append":                  {"echo session >file", "echo user >>file"},
		"a save by rename":           {"echo session >file", "echo user >new; mv new file"},
		"an equal size and time":     {"echo a >file", "touch -r file ../t; echo b >file; touch -r ../t file"},
		"a chmod":                    {"echo session >file", "chmod 600 file"},
		"a deletion":                 {"echo session >file", "rm file"},
		"a directory in its place":   {"echo session >file", "rm file; mkdir file"},
		"an edit of a replacement":   {"echo session >new; mv new file", "echo user >>file"},
		"a new file at a freed name": {"rm file", "echo user >file"},
		"an edit through a link":     {"echo session >file", "ln file ../link; echo user >>../link"},
	} {
		for _, when := range []string{"during", "after"} {
			t.Run(name+" "+when, func(t *testing.T) {
				f := NewFixture(t)
				writeFiles(f, "file")
				s := open(journalled(f))
				s.run(c.session)
				if when == "after" {
					s.Wait()
				}
				asUser(f, c.user)
				s.Wait()
				edited := f.Tree()
				refuses(f, "file", "")
				undo(f, "--force").Succeeds()
				holds(f, "file=old")
				undo(f, "--redo").Succeeds()
				f.Tree().MustEqual(f, edited, "after redo")
			})
		}
	}
}

func TestUndoLeavesAFileThatTheSessionOnlyOpened(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "opened", "edited")
	s := open(journalled(f))
	s.run(": <>opened", "echo session >edited")
	asUser(f, "echo user >>opened")
	s.Wait()
	assert.Equal(t, "modified  edited\n", changes(f))
	undo(f).Succeeds()
	holds(f, "opened=old,user", "edited=old")
}

func TestUndoSeesAnEditBetweenTwoOfTheSessions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		second     string
		isConflict bool
	}{
		"an append":          {"echo second >>file", true},
		"an overwrite":       {"echo second >file", true},
		"a save by rename":   {"sed -i s/first/second/ file", true},
		"a chmod":            {"chmod +x file", true},
		"a deletion":         {"rm file", false},
		"the first contents": {"echo old >file", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "file")
			s := open(journalled(f))
			s.run("echo first >file")
			asUser(f, "echo user >>file")
			s.run(c.second)
			s.Wait()
			if c.isConflict {
				refuses(f, "file", "outside")
				return
			}
			undo(f).Succeeds()
			holds(f, "file=first,user")
			undo(f)
			holds(f, "file=first,user")
		})
	}
}

func TestUndoNeedsNothingOfAPathThatIsAsItWas(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "edited", "deleted", "other")
	inSession(f, "echo session | tee edited other added; rm deleted")
	asUser(f, "echo old | tee edited deleted; rm added")
	undo(f).Succeeds().Prints("restored  other\n")
	holds(f, "edited=old", "deleted=old", "other=old")
}

func TestUndoTakesEqualContentsWithANewTimeForTheSessions(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "touched", "saved")
	inSession(f, "echo session | tee touched saved added; head -c 1048576 /dev/urandom >largest")
	asUser(f, "touch -d 2020-01-01 touched added largest; cp saved new; mv new saved")
	undo(f).Succeeds()
	holds(f, "touched=old", "saved=old")
}

func TestUndoKeepsANewDirectoryThatHoldsAnothersFile(t *testing.T) {
	f := NewFixture(t)
	inSession(f, "mkdir -p dir/inner empty; echo session >dir/inner/added")
	asUser(f, "echo user >dir/mine")
	assert.Regexp(t, `(?m)^kept +dir/: `, undo(f).Succeeds().Stdout)
	holds(f, "dir/mine=user")
	assert.NoDirExists(t, f.Path("dir/inner"))
	assert.NoDirExists(t, f.Path("empty"))
}

func TestUndoNamesTheSessionThatChangedAPathSince(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file")
	first := inSession(f, "echo first >>file")
	second := inSession(f, "echo second >>file")
	refuses(f, "file", second, "--session", first)
}

func TestUndoNamesTheProcessThatHasAFileOpenForWriting(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "log", "read")
	server := open(f.Outside())
	server.run("exec 7>>log 8<read")
	inSession(f, "echo session | tee -a log read")
	refuses(f, "log", strconv.Itoa(server.PID()))
	server.run("exec 7>&-")
	undo(f).Succeeds()
	holds(f, "log=old", "read=old")
}

func TestUndoRestoresADeletedFileAsItWasWhenDeleted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after string }{
		"through a descriptor": {"exec 7<>data", "printf CLOBBERED >&7"},
		"through another name": {"ln data ../link", "echo clobbered >../link"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "data")
			server := open(f.Outside())
			server.run(c.before)
			inSession(f, "rm data")
			server.run(c.after)
			undo(f).Succeeds()
			holds(f, "data=old")
		})
	}
}

// The user's save frees the inode, and ext4 gives its number to the next new file.
func TestUndoIsNotMisledByAnInodeNumberThatIsUsedAgain(t *testing.T) {
	f := NewFixture(t)
	names := strings.Fields("a b c d e f g h")
	writeFiles(f, names...)
	s := open(journalled(f))
	s.run("chmod +x ?")
	asUser(f, "sed -i s/old/user/ ?")
	s.run("for n in $(seq 40); do echo other >new$n; echo more >>new$n; done")
	s.Wait()
	refuses(f, "a", "outside")
	undo(f, "--force").Succeeds()
	for i := range names {
		names[i] += "=user"
	}
	holds(f, names...)
	assert.Equal(t, "644\n", asUser(f, "stat -c %a ? | uniq"))
}

func TestRedoHasAnEditToAFileThatBothHadOpen(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file")
	s := open(journalled(f))
	s.run("exec 7>>file", "echo first >&7")
	asUser(f, "echo user >>file")
	s.run("echo second >&7")
	s.Wait()
	undo(f, "--force").Succeeds()
	holds(f, "file=old")
	undo(f, "--redo").Succeeds()
	holds(f, "file=old,first,user,second")
}

func TestRedoKeepsAnEditThatCameAfterTheUndo(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file", "other")
	inSession(f, "echo session | tee file other")
	undo(f).Succeeds()
	asUser(f, "echo user >>file")
	refuses(f, "file", "changed since", "--redo")
	undo(f).Succeeds().Prints("")
	holds(f, "file=old,user", "other=old")
}

func TestRedoSkipsAnUndoThatDidNothing(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"mv d e", "rm -r d", "echo new >d/a", "sed -i s/old/new/ d/a", "echo new >linked"} {
		t.Run(script, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "d/a", "linked")
			asUser(f, "ln linked link")
			before := f.Tree()
			inSession(f, script+"; echo new >added")
			after := f.Tree()
			undo(f).Succeeds()
			undo(f).Succeeds().Prints("")
			f.Tree().MustEqual(f, before, "after two undos")
			undo(f, "--redo").Succeeds()
			f.Tree().MustEqual(f, after, "after redo")
			undo(f, "--redo").Prints("")
			f.Tree().MustEqual(f, after, "after a redo too many")
		})
	}
}

func TestUndoNamesEachOfTheUsersVersionsThatTheSessionReplaced(t *testing.T) {
	t.Parallel()
	for last, want := range map[string]string{"echo session >a": "three two one", "rm a": "two one old"} {
		t.Run(last, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "a")
			s := open(journalled(f))
			for _, version := range []string{"one", "two", "three"} {
				s.run("echo session >a")
				asUser(f, "echo $1 >a", version)
			}
			s.run(last)
			s.Wait()
			var named []string
			for _, match := range regexp.MustCompile(`version is (.*)`).FindAllStringSubmatch(undo(f).Stdout, -1) {
				named = append(named, strings.TrimSpace(f.Read(match[1])))
			}
			assert.Equal(t, want, strings.Join(named, " "))
		})
	}
}

func TestFileThatTheUserDeletedBetweenTwoWritesComesBack(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "a")
	s := open(journalled(f))
	s.run("echo one >a")
	asUser(f, "rm a")
	s.run("echo two >a")
	undo(f).Succeeds()
	holds(f, "a=old")
}

func TestNewDirectoryThatTheUserHasRemovedIsNoConflict(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "a")
	inSession(f, "mkdir -p out/deep; echo session | tee a out/x out/deep/y")
	asUser(f, "rm -r out")
	undo(f).Succeeds().Prints("restored  a\n")
	holds(f, "a=old")
}
