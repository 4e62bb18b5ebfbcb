package migrate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/migrate"
	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/test/journaltest"
)

// old is the directory of a journal of version 1, by the names of its files. A log is given without its header, and
// with paths that are relative to the project. <NAME> stands for the fields of a state, which are those that the path
// NAME has now. <file> and <dir> stand for those of a file of three bytes and of a directory, which are both gone.
type old map[string]string

var placeholder = regexp.MustCompile(`<[^>]*>`)

// write returns the journal's directory. Each inner journal started at the second that its log's first line gives.
func (files old) write(t *testing.T, root string) string {
	dir := string(journaltest.NewStore(t)) + "/20260101T000000.000000-session"
	for name, text := range files {
		text = placeholder.ReplaceAllStringFunc(text, func(name string) string { return fieldsOf(t, root, name) })
		text = strings.ReplaceAll(text, `"path":"`, `"path":"`+root+"/")
		if filepath.Base(name) == "log" {
			second, rest, _ := strings.Cut(text, " ")
			const header = `{"v":1,"session":"session","project":%q,"started":"2026-01-01T00:00:0%sZ","roots":[%[1]q]} `
			text = fmt.Sprintf(header, root, second) + rest
		}
		if !strings.Contains(name, "files/") {
			text = strings.Join(strings.Fields(text), "\n") + "\n"
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700))
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte(text), 0o600))
	}
	return dir
}

func fieldsOf(t *testing.T, root, name string) string {
	owner := fmt.Sprintf(`"uid":%d,"gid":%d,`, os.Geteuid(), os.Getegid())
	switch name = strings.Trim(name, "<>"); name {
	case "file":
		return owner + `"mode":33188,"size":3,"mtime":1000000000,"dev":1,"ino":1,"links":1`
	case "dir":
		return owner + `"mode":16877,"mtime":1000000000,"dev":1,"ino":2,"links":2`
	}
	info, err := os.Lstat(root + "/" + name)
	require.NoError(t, err)
	st, err := resolve.Lstat(root + "/" + name)
	require.NoError(t, err)
	if !info.IsDir() {
		owner += fmt.Sprintf(`"size":%d,`, st.Size)
	}
	const fields = `"mode":%d,"mtime":%d,"dev":%d,"ino":%d,"links":%d`
	return owner + fmt.Sprintf(fields, st.Mode, info.ModTime().UnixNano(), st.ID.Dev, st.ID.Ino, st.Links)
}

const summary = `{"ended":"2026-01-01T00:00:01Z","paths":1,"bytes":1}`

func edited() old {
	return old{"log": `0 {"path":"a",<file>,"file":1}`, "files/1": "old", "end": `{<a>}`, "summary": summary}
}

func TestSessionOfVersion1IsUndoneAndRedone(t *testing.T) {
	for name, c := range map[string]struct {
		now, changes, undone string
		journal              old
	}{
		"edited": {"a=new", "modified a", "a=old", edited()},
		"added and deleted": {"n=new", "deleted d, deleted d/a, added n", "d/ d/a=old", old{
			"log": `0 {"path":"d",<dir>} {"path":"d/a",<file>,"file":1} {"path":"n"}`, "files/1": "old",
			"end": `{} {} {<n>}`, "summary": summary,
		}},
		"renamed with its directory": {"e/ e/a=old", "deleted d, added e, renamed d/a e/a", "d/ d/a=old", old{
			"log": `0 {"path":"d",<e>} {"path":"e"} {"path":"d/a",<e/a>,"file":1} {"path":"e/a"}`,
			"end": `{} {<e>} {} {<e/a>}`, "summary": summary,
		}},
		"exchanged": {"a=two b=one", "modified a, modified b", "a=one b=two", old{
			"log": `0 {"path":"a",<b>,"file":1} {"path":"b",<a>,"file":2}`, "end": `{<a>} {<b>}`, "summary": summary,
		}},
		"killed": {"a=new n=new", "modified a, added n", "a=old", old{
			"log": `0 {"path":"a",<file>,"file":1} {"path":"n"} {"path":"never"}`, "files/1": "old",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			root := journaltest.Project(t, c.now)
			dir := c.journal.write(t, root)
			assert.Equal(t, c.changes, journaltest.Changes(t, journaltest.Outline(t, dir), 0))
			assert.NoDirExists(t, dir+"/files")
			assert.Empty(t, journaltest.Undo(t, dir, undo.Options{}))
			assert.Equal(t, c.undone, journaltest.Tree(t, root))
			assert.Empty(t, journaltest.Undo(t, dir, undo.Options{IsRedo: true}))
			assert.Equal(t, c.now, journaltest.Tree(t, root))
		})
	}
}

func TestHardLinksOfVersion1ComeBackAsOneFile(t *testing.T) {
	root := journaltest.Project(t, "")
	dir := old{
		"log": `0 {"path":"a",<file>,"links":2,"file":1} {"path":"b",<file>,"links":2,"file":1}
			{"file":1,"aliased":true}`,
		"files/1": "old", "end": `{} {}`, "summary": summary,
	}.write(t, root)
	assert.Empty(t, journaltest.Undo(t, dir, undo.Options{}))
	require.NoError(t, os.WriteFile(root+"/a", []byte("one"), 0o644))
	assert.Equal(t, "a=one b=one", journaltest.Tree(t, root))
}

func TestDeletedLinkOfVersion1JoinsTheNameThatStayed(t *testing.T) {
	root := journaltest.Project(t, "b=old")
	journal := old{"log": `0 {"path":"a",<b>,"links":2,"file":1}`, "files/1": "old", "end": `{}`, "summary": summary}
	assert.Empty(t, journaltest.Undo(t, journal.write(t, root), undo.Options{}))
	require.NoError(t, os.WriteFile(root+"/a", []byte("one"), 0o644))
	assert.Equal(t, "a=one b=one", journaltest.Tree(t, root))
}

func TestUndosOfVersion1CarryOver(t *testing.T) {
	for name, c := range map[string]struct {
		now, want string
		isRedo    bool
		journal   old
	}{
		"an undo is redone": {"a=old", "a=new", true, old{
			"log": `0 {"path":"a",<a>,"file":1}`, "files/1": "old", "end": `{<file>}`, "summary": summary,
			"undo-1/log": `1 {"path":"a",<file>,"file":1}`, "undo-1/files/1": "new", "undo-1/end": `{<a>}`,
			"undo-1/summary": summary,
		}},
		"a whole redo cancels its undo": {"a=new", "", false, old{
			"log": `0 {"path":"a"}`, "end": `{<a>}`, "summary": summary,
			"redone-1/log": `1 {"path":"a",<a>,"file":1}`, "redo-1/log": `2 {"path":"a"}`,
		}},
		"a redo of one path is undone again": {"a=new", "", false, old{
			"log": `0 {"path":"a"} {"path":"b"}`, "end": `{<a>} {<file>}`, "summary": summary,
			"undo-1/log":     `1 {"path":"a",<a>,"file":1} {"path":"b",<file>,"file":2}`,
			"undo-1/files/1": "new", "undo-1/files/2": "new", "undo-1/end": `{} {}`, "undo-1/summary": summary,
			"redo-1/log": `2 {"path":"a"}`, "redo-1/end": `{<a>}`, "redo-1/summary": summary,
		}},
		"an undo of one path has brought its directory back": {"d/ d/a=one", "d/ d/a=one d/b=two", false, old{
			"log":     `0 {"path":"d",<d>} {"path":"d/a",<d/a>,"file":1} {"path":"d/b",<file>,"file":2}`,
			"files/1": "one", "files/2": "two", "end": `{<file>} {} {}`, "summary": summary,
			"undo-1/log": `1 {"path":"d",<file>,"file":1} {"path":"d/a"}`, "undo-1/files/1": "new",
			"undo-1/end": `{<d>} {<d/a>}`, "undo-1/summary": summary,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			root := journaltest.Project(t, c.now)
			assert.Empty(t, journaltest.Undo(t, c.journal.write(t, root), undo.Options{IsRedo: c.isRedo}))
			assert.Equal(t, c.want, journaltest.Tree(t, root))
		})
	}
}

func TestCopyOfVersion1ThatIsCutShortIsRefused(t *testing.T) {
	root, journal := journaltest.Project(t, "a=new"), edited()
	journal["files/1"] = "ol"
	assert.Equal(t, []string{"a"}, journaltest.Undo(t, journal.write(t, root), undo.Options{Force: true}))
	assert.Equal(t, "a=new", journaltest.Tree(t, root))
}

func TestDamagedJournalStaysOfVersion1(t *testing.T) {
	for _, damage := range []old{
		{"end": `{<a>} {}`}, {"log": `0 {"path":"a"`}, {"log": `0 {"path":"../a"}`}, {"undo-1/log": `1 nonsense`},
	} {
		journal := edited()
		for name, text := range damage {
			journal[name] = text
		}
		dir := journal.write(t, journaltest.Project(t, "a=new"))
		j, err := format.Open(dir)
		require.NoError(t, err)
		assert.ErrorContains(t, migrate.Migrate(j), "is damaged", damage)
		j, err = format.Open(dir)
		require.NoError(t, err)
		assert.Equal(t, 1, j.Version)
		assert.FileExists(t, dir+"/files/1")
	}
}
