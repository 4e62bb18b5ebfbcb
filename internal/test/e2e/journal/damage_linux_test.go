package journal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// sessionToDamage runs a session that makes each kind of change, and returns the tree as it was before. The earlier
// contents of the file "edited" are noise(1, 8<<10).
func sessionToDamage(f *Fixture) Tree {
	f.T.Helper()
	f.Write("edited", noise(1, 8<<10))
	writeFiles(f, "other", "deleted")
	before := f.Tree()
	inSession(f, "echo session | tee edited other added; rm deleted")
	return before
}

func TestUndoRefusesADamagedLog(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"empty":               ": >log",
		"cut at a line":       "sed -i 3,\\$d log",
		"cut within a line":   "truncate -s -20 log",
		"a line gone":         "sed -i 2d log",
		"a line twice":        "sed -i 2p log",
		"another name":        "sed -i s/deleted/deletes/ log",
		"zeros in the middle": "dd if=/dev/zero of=log bs=1 seek=400 count=64 conv=notrunc",
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			sessionToDamage(f)
			f.Outside().In(f.Journals()[0]).Sh(damage).Succeeds()
			unchanged := f.ExpectUnchanged(f.Project)
			for _, args := range []string{"changes", "undo", "undo --force"} {
				assert.Contains(t, f.Subcommand(strings.Fields(args)...).Exits(125).Stderr, "damaged", args)
			}
			unchanged()

			inSession(f, "echo >next")
			undo(f).Succeeds().Prints("removed  next\n")
			f.Subcommand("cache", "prune", "--days", "0").Succeeds()
			assert.Empty(t, f.Journals())
		})
	}
}

// These leave every record readable, so undo may go on. It must not stop halfway.
func TestUndoOfAnOddJournalDoesAllOrNothing(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"an empty summary":   ": >summary",
		"no summary":         "rm summary",
		"carriage returns":   `sed -i 's/$/\r/' log`,
		"a byte order mark":  `sed -i '1s/^/\xef\xbb\xbf/' log`,
		"a block of zeros":   "truncate -s +4096 log",
		"megabytes of zeros": "truncate -s +300M log; rm summary",
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			want := sessionToDamage(f)
			f.Outside().In(f.Journals()[0]).Sh(damage).Succeeds()
			after := f.Tree()
			if r := undo(f); r.Status != 0 {
				assert.Contains(t, r.Exits(125).Stderr, "damaged")
				want = after
			}
			f.Tree().MustEqual(f, want, "after undo")
			inSession(f, "echo >next")
		})
	}
}

func TestUndoRefusesADamagedCopy(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"empty":       `: >"$1"`,
		"cut short":   `truncate -s 4 "$1"`,
		"other bytes": `printf other 1<>"$1"`,
		"missing":     `rm "$1"`,
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			sessionToDamage(f)
			copies := copiesOf(f, noise(1, 8<<10))
			require.Len(t, copies, 1)
			asUser(f, `chmod u+w "$1"; `+damage, copies[0])
			refuses(f, "edited", "damaged|missing")
			assert.Regexp(t, `edited: .*(damaged|missing)`, undo(f, "--force").Exits(1).Stdout)
			holds(f, "edited=session", "other=old", "deleted=old")
		})
	}
}

func TestJournalDoesNotRelyOnADamagedCopyOfAnEarlierOne(t *testing.T) {
	f := NewFixture(t)
	sessionToDamage(f)
	text := noise(1, 8<<10)
	copies := copiesOf(f, text)
	require.Len(t, copies, 1)
	asUser(f, `chmod u+w "$1"; : >"$1"`, copies[0])
	f.Write("twin", text)
	f.Outside().Undoes(func() { inSession(f, "echo session >twin") })
}
