package journal

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const setE = "set -e\n"

func changes(f *Fixture, args ...string) string {
	f.T.Helper()
	return f.Subcommand(append([]string{"changes"}, args...)...).Succeeds().Stdout
}

func undo(f *Fixture, args ...string) Result {
	f.T.Helper()
	return f.Subcommand(append([]string{"undo"}, args...)...)
}

// journalled runs commands in a session that has a journal and may start any program, contain among them.
func journalled(f *Fixture, flags ...string) Runner {
	return f.Parent(append([]string{Journal}, flags...)...)
}

// inSession runs a script in a session of its own, and returns the session's short id.
func inSession(f *Fixture, script string, args ...string) string {
	f.T.Helper()
	return shortID(journalled(f).Sh(setE+script, args...).Succeeds().Records)
}

// asUser runs a script outside any session, and returns its output.
func asUser(f *Fixture, script string, args ...string) string {
	f.T.Helper()
	return f.Outside().Sh(setE+script, args...).Succeeds().Stdout
}

func shortID(records []Record) string { return records[0].Session.(string)[:8] }

// A terminal is a shell that stays while the test does other things, inside a session or outside.
type terminal struct{ *Shell }

func open(r Runner) terminal { return terminal{r.StartShell()} }

func (s terminal) id() string { return shortID(s.RecordsSoFar()) }

// run stops the test unless each command succeeds, and returns the output of the last.
func (s terminal) run(commands ...string) (output string) {
	s.F.T.Helper()
	for _, command := range commands {
		var succeeded bool
		output, succeeded = strings.CutSuffix(s.Does("{ %s; } && echo succeeded", command), "succeeded")
		require.True(s.F.T, succeeded, "%s: %s", command, output)
	}
	return strings.TrimSpace(output)
}

// killSupervisor ends the session with SIGKILL. It then waits until an edit can no longer pass for the session's,
// which undo has only the times of the files to tell.
func (s terminal) killSupervisor() {
	s.F.T.Helper()
	require.NoError(s.F.T, s.Cmd.Process.Kill())
	s.Log = "" // The kill may have torn a record.
	assert.Equal(s.F.T, syscall.SIGKILL, s.Wait().Signal)
	time.Sleep(60 * time.Millisecond)
}

// refuses checks that undo changes nothing, and reports a conflict. The path and the reason are patterns.
func refuses(f *Fixture, path, reason string, args ...string) Result {
	f.T.Helper()
	defer f.ExpectUnchanged(f.Project)()
	r := undo(f, args...).Exits(1)
	assert.Regexp(f.T, `(?m)^conflict +(`+path+`)/?: .*(`+reason+`)`, r.Stdout)
	return r
}

// writeFiles makes files that each hold the line "old".
func writeFiles(f *Fixture, names ...string) {
	f.T.Helper()
	for _, name := range names {
		f.Write(name, "old\n")
	}
}

// holds checks all the regular files of the project. Each is given as its path, "=", and its lines joined by commas.
func holds(f *Fixture, want ...string) {
	f.T.Helper()
	var got []string
	require.NoError(f.T, filepath.WalkDir(f.Project, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			lines := strings.Join(strings.Fields(f.Read(path)), ",")
			got = append(got, strings.TrimPrefix(path, f.Project+"/")+"="+lines)
		}
		return err
	}))
	assert.ElementsMatch(f.T, want, got, "the project holds %q", got)
}

// noise returns text that neither compresses nor equals that of another seed.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return string(data)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
