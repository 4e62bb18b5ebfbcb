package journal

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// sqlProgram runs each argument on dev.db, and prints the first column of each row. Two arguments are not SQL: at
// "wait" it says so and reads a line, and at "crash" it exits with the database open, which leaves the side files.
const sqlProgram = `import _sqlite3, posix, sys
db = _sqlite3.connect("dev.db", isolation_level=None)
db.execute("pragma synchronous=off")
for step in sys.argv[1:]:
    if step == "crash":
        posix._exit(0)
    elif step == "wait":
        print("waiting", flush=True)
        sys.stdin.readline()
    else:
        for row in db.execute(step):
            print(row[0], flush=True)
db.close()
`

// sql returns the command line of sqlProgram.
func sql(steps ...string) []string {
	return append([]string{"python3", "-SIc", sqlProgram}, steps...)
}

// runSQL runs sqlProgram, and returns the words that it prints.
func runSQL(r Runner, steps ...string) []string {
	r.F.T.Helper()
	return strings.Fields(r.Sh(`exec "$@"`, sql(steps...)...).Succeeds().Stdout)
}

// insertRows is the statement that adds rows of 200 bytes.
func insertRows(count int) string {
	return fmt.Sprintf("insert into t with recursive n(i) as (select 1 union all select i+1 from n where i < %d) "+
		"select randomblob(200) from n", count)
}

// newDatabase makes dev.db in the project, with a journal mode and 1,000 rows in the table t.
func newDatabase(t *testing.T, mode string) *Fixture {
	t.Helper()
	f := NewFixture(t)
	f.NeedTools("python3")
	runSQL(f.Outside(), "pragma journal_mode="+mode, "create table t(x)", insertRows(1000))
	return f
}

// query checks the database's integrity and runs a statement. It works on a copy, since even a reader moves the
// write-ahead log into the database.
func query(f *Fixture, statement string) []string {
	f.T.Helper()
	dir, err := os.MkdirTemp(f.Root, "copy")
	require.NoError(f.T, err)
	for _, name := range []string{"dev.db", "dev.db-wal", "dev.db-journal"} {
		if exists(f.Path(name)) {
			f.Write(dir+"/"+name, f.Read(name))
		}
	}
	words := runSQL(f.Outside().In(dir), "pragma integrity_check", statement)
	require.Equal(f.T, "ok", words[0], "the database is corrupt: %s", words)
	return words[1:]
}

func hasRows(f *Fixture, want int) {
	f.T.Helper()
	assert.Equal(f.T, []string{strconv.Itoa(want)}, query(f, "select count(*) from t"))
}

func TestToolsUndoBringsBackADatabase(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode  string
		steps []string
		left  int
	}{
		"with a rollback journal": {"delete", []string{"delete from t"}, 0},
		"with a write-ahead log":  {"wal", []string{"delete from t", "vacuum"}, 0},
		"changed only in its log": {"wal", []string{"delete from t", "crash"}, 0},
		"within a transaction": {
			"delete", []string{insertRows(1), "pragma cache_size=1", "begin", insertRows(1000), "crash"}, 1001,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newDatabase(t, c.mode)
			f.Outside().Undoes(func() { runSQL(journalled(f), c.steps...) })
			hasRows(f, 1000)
			undo(f, "--redo").Succeeds()
			hasRows(f, c.left)

			undo(f, "dev.db").Succeeds()
			hasRows(f, 1000)
			assert.Equal(t, "dev.db\n", asUser(f, "ls | grep -v shm"), "the side files go with the database")
		})
	}
}

func TestToolsUndoBringsBackRowsThatWereOnlyInTheLog(t *testing.T) {
	f := newDatabase(t, "wal")
	runSQL(f.Outside(), insertRows(5), "crash")
	runSQL(journalled(f), "delete from t")
	undo(f).Succeeds()
	hasRows(f, 1005)
}

func TestToolsUndoTakesADatabaseAndItsSideFilesForOnePath(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		session, user []string
		left          int
	}{
		"the user's read empties the session's log": {
			[]string{"delete from t", "crash"}, []string{"select count(*) from t"}, 0,
		},
		"the user's rows are only in the log": {
			[]string{"delete from t where rowid % 2", "vacuum"}, []string{insertRows(2), "crash"}, 502,
		},
		"both wrote to the log": {[]string{insertRows(1), "crash"}, []string{insertRows(2), "crash"}, 1003},
	} {
		t.Run(name, func(t *testing.T) {
			f := newDatabase(t, "wal")
			runSQL(journalled(f), c.session...)
			runSQL(f.Outside(), c.user...)
			refuses(f, `dev\.db\S*`, "")
			undo(f, "--force").Succeeds()
			hasRows(f, 1000)
			undo(f, "--redo").Succeeds()
			hasRows(f, c.left)
		})
	}
}

func TestToolsUndoLosesNoRowOfAServerOutside(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		statement, end string
		rows           int
	}{
		"a read, and the server closes":  {"select count(*) from t", "select 1", 1200},
		"a read, and the server crashes": {"select count(*) from t", "crash", 1200},
		"a write":                        {insertRows(1), "crash", 1201},
	} {
		t.Run(name, func(t *testing.T) {
			f := newDatabase(t, "wal")
			server := f.Outside().Start(append([]string{"/usr/bin/env"},
				sql(insertRows(100), "wait", insertRows(100), c.end)...)...).Await("waiting")
			journalled(f).Sh(`echo >added; exec "$@"`, sql(c.statement)...).Succeeds()
			if strings.HasPrefix(c.statement, "select") {
				undo(f).Succeeds().Prints("removed  added\n")
			} else {
				refuses(f, `dev\.db\S*`, strconv.Itoa(server.PID()))
			}
			server.Wait().Succeeds()
			hasRows(f, c.rows)
		})
	}
}

func TestToolsSelectLeavesNoJournal(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"delete", "wal"} {
		t.Run(mode, func(t *testing.T) {
			f := newDatabase(t, mode)
			for range 2 {
				assert.Equal(t, []string{"1000"}, runSQL(journalled(f), "select count(*) from t"))
			}
			assert.Empty(t, f.Journals())
			assert.LessOrEqual(t, len(copiesOf(f, f.Read("dev.db"))), 1)
		})
	}
}
