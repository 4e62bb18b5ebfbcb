package pnpm

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sqlite returns a command that runs Python with the real SQLite connected to a file as db.
func sqlite(file, script string) *exec.Cmd {
	return exec.Command("python3", "-c", `import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("pragma synchronous=off")
def data(i): return bytes([i % 251]) * (i * 37 % 9000)
def add(ids): db.executemany("insert into package_index values (?, ?)",
  [("sha512-%d\tp%d@1" % (i, i), data(i)) for i in ids])
`+script, file)
}

func run(t *testing.T, cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestToolsIndexHasOnlyTheProjectsRows(t *testing.T) {
	if exec.Command("python3", "-c", "import sqlite3").Run() != nil {
		t.Skip("this host lacks python3")
	}
	dir := t.TempDir()
	store, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer store.Close()
	source, own := dir+"/source.db", dir+"/own.db"
	// It ends as if killed, so that the later rows are only in the write-ahead log.
	run(
		t,
		sqlite(
			source,
			`db.executescript("""create table package_index (key text primary key, data blob not null) WITHOUT ROWID;
	create table package_index_alias (key text primary key, target text not null) WITHOUT ROWID; begin""")
add(range(300)); db.execute("commit"); db.execute("pragma journal_mode=wal"); add(range(300, 400))
db.execute("insert into package_index values ('sha512-2\thttps://me:DECOY@r.test/a', x'00'), "
  "('https://git.test/a\tbuilt', x'00')")
db.execute("insert into package_index_alias values ('sha1-a\tp1@1', 'sha512-1\tp1@1')")
os._exit(0)`,
		),
	)
	var lockfile string
	for i := 0; i < 400; i += 2 {
		lockfile += fmt.Sprintf("  resolution: {integrity: sha512-%d}\n", i)
	}
	require.NoError(t, ShareIndex(source, store, "own.db", []byte(lockfile)))
	text, err := os.ReadFile(own)
	require.NoError(t, err)
	assert.NotContains(t, string(text), "DECOY")
	assert.NotContains(t, string(text), "p3@1")

	// While a pnpm has the database open it is left alone. What that one adds is kept.
	more := []byte(lockfile + "  resolution: {integrity: sha1-a}\n  a@https://git.test/a:\n")
	pnpm := sqlite(own, `add([1000]); print(flush=True); sys.stdin.read(); os._exit(0)`)
	stdin, _ := pnpm.StdinPipe()
	stdout, _ := pnpm.StdoutPipe()
	require.NoError(t, pnpm.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	assert.NoError(t, err)
	assert.Error(t, ShareIndex(source, store, "own.db", more))
	stdin.Close()
	require.NoError(t, pnpm.Wait())
	require.NoError(t, ShareIndex(source, store, "own.db", more))
	assert.Equal(
		t,
		"ok True\n",
		run(t, sqlite(own, `want = {"sha512-%d\tp%d@1" % (i, i): data(i) for i in [*range(0, 400, 2), 1, 1000]}
want["https://git.test/a\tbuilt"] = b"\0"
print(db.execute("pragma integrity_check").fetchone()[0], dict(db.execute("select * from package_index")) == want)`)),
	)
}

func TestForgedIndexCausesNoPanic(t *testing.T) {
	rows := map[string][]byte{}
	for i := range 30 {
		key := fmt.Sprintf("k%02d", i)
		rows[key] = []byte("\x02\x13" + key + strings.Repeat("x", i*50))
	}
	sound, err := encode(map[string]*table{"t": {sql: "WITHOUT ROWID", rows: rows}})
	require.NoError(t, err)
	file, err := os.Create(t.TempDir() + "/index.db")
	require.NoError(t, err)
	defer file.Close()
	random, refused := rand.New(rand.NewPCG(1, 0)), 0
	for round := range 300 {
		_, err := file.WriteAt(sound, 0)
		require.NoError(t, err)
		for range min(round, 8) {
			// Headers are at the start of a page, and cells at its end.
			at := random.IntN(len(sound)/pageSize)*pageSize + (pageSize-60+random.IntN(180))%pageSize
			_, err = file.WriteAt([]byte{byte(random.Uint32())}, int64(at))
			require.NoError(t, err)
		}
		d, err := open(file, func() (*os.File, error) { return nil, os.ErrNotExist })
		var all map[string]*table
		if err == nil {
			d.read = maxRead - 1<<20 // so that a cycle ends quickly
			all, err = d.withRows(map[string]*table{})
		}
		if round == 0 {
			require.NoError(t, err)
			assert.Equal(t, rows, all["t"].rows)
		} else if err != nil {
			refused++
		}
	}
	assert.Positive(t, refused)
}
