package journal

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// churnAtOnce has three processes change the tree. $1 is the probe, $2 a seed, and $3 a directory that is not
// journalled.
const churnAtOnce = `for i in 1 2 3; do "$1" churn "$2$i" 150 $3 & done; wait`

func TestUndoTakesBackRandomChanges(t *testing.T) {
	t.Parallel()
	modes := [][]string{
		{Journal, ExecFull}, {"-P", RO(BinDir)}, {Journal, ExecFull, "--fast"},
		{Journal, ExecFull, "--children=fs:rw:.", "--children=exec:full"},
	}
	for seed := 1; seed <= max(RaceRounds(40), len(modes)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := NewFixture(t)
			flags, scratch, env := append(modes[seed%len(modes)], RO(BinDir)), "", "UNUSED="
			if flags[0] == "-P" {
				scratch = "/tmp"
			}
			if seed%3 == 0 {
				store, err := os.MkdirTemp("/dev/shm", "e2e")
				require.NoError(t, err)
				t.Cleanup(func() { assert.NoError(t, os.RemoveAll(store)) })
				env = "XDG_STATE_HOME=" + store
			}
			f.Outside().Sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 600`, ProbePath, strconv.Itoa(seed)).Succeeds()
			f.Outside().Env(env).Undoes(func() {
				f.Contain(flags...).Unaudited().Env(env).Sh(churnAtOnce, ProbePath, strconv.Itoa(seed), scratch).
					Succeeds()
			})
		})
	}
}

func TestUndoKeepsHolesAndLargeFiles(t *testing.T) {
	f := NewFixture(t)
	f.Outside().Sh(`echo start >sparse; truncate -s 64M sparse; echo end >>sparse; head -c 20M /dev/urandom >large; ` +
		`ln large linked; mkfifo pipe used`).Succeeds()
	f.Outside().Undoes(func() {
		f.Contain(Journal, ExecFull).Sh(`echo >sparse; echo more >>large; rm pipe; echo 1<>used`).Succeeds()
	})
	var st unix.Stat_t
	require.NoError(t, unix.Stat(f.Path("sparse"), &st))
	assert.Less(t, st.Blocks*512, int64(1<<20))
}

func TestUndoCoversDescriptorsThatTheCommandIsGiven(t *testing.T) {
	f := NewFixture(t)
	f.Write("out", "earlier\n")
	f.Write("kept", "earlier\n")
	f.Outside().Undoes(func() {
		f.Outside().Sh(`"$1" --journal -g fs:rw:. --keep-fd 7 -- sh -c 'echo later; echo LATER >&7' >>out 7<>kept`,
			ContainPath).Succeeds()
	})
}

func TestUndoGetsPastModesThatTheSessionTookAway(t *testing.T) {
	f := NewFixture(t)
	f.Write("dir/inner/file", "earlier")
	f.Write("dir/other", "earlier")
	before := f.Tree()
	f.Contain(Journal, ExecFull).Sh(`echo >dir/inner/file; mkdir made; echo >made/new; ` +
		`chmod 0 dir/inner/file dir/other dir/inner dir made`).Succeeds()
	f.Subcommand("undo").Succeeds()
	f.Tree().MustEqual(f, before, "after undo")
}

func TestUndoOfSomePathsTouchesNoOther(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"gone/deep/wanted", "gone/other", "old", "edited"} {
		f.Write(name, name)
	}
	f.Contain(Journal, ExecFull).Sh(`rm -r gone; mv old new; printf later >edited`).Succeeds()
	f.Subcommand("undo", "gone/deep/wanted", "new").Succeeds()
	assert.Equal(t, "gone/deep/wanted,old", f.Read("gone/deep/wanted")+","+f.Read("old"))
	assert.Equal(t, "modified  edited\ndeleted   gone/other\n", changes(f))
	assert.Contains(t, f.Subcommand("undo", "misspelt").Stderr, "nothing to restore")
}

func TestUndoFollowsNoPlantedSymlink(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ inside, afterwards string }{
		"for a directory":            {inside: `rm -r dir; ln -s "$1" dir`},
		"for a file":                 {inside: `ln -sf "$1/secret" dir/secret`},
		"for a renamed directory":    {inside: `mv dir moved; ln -s "$1" dir`},
		"above a file that was made": {inside: `mkdir new; echo >new/secret; mv new newer; ln -s "$1" new`},
		"by a later session": {
			inside:     `echo >dir/secret; chmod 700 dir; mkdir new; echo >new/secret`,
			afterwards: `rm -r dir new; ln -s "$1" dir; ln -s "$1" new`,
		},
		"as a later hard link": {inside: `chmod 600 dir/secret`, afterwards: `ln -f "$1/secret" dir/secret`},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			require.NoError(t, os.Chmod(f.Write("dir/secret", SecretText), 0o755))
			before := f.Tree()
			f.Contain(Journal, ExecFull).Sh("set -e; "+c.inside, f.Decoy).Succeeds()
			f.Outside().Sh(c.afterwards, f.Decoy).Succeeds()
			unchanged := f.ExpectUnchanged(f.Decoy)
			assert.NotContains(t, f.Subcommand("changes", "--diff", "new").Stdout, SecretText)
			f.Subcommand("undo", "--force")
			unchanged()
			if c.afterwards == "" {
				f.Tree().MustEqual(f, before, "after undo")
			}
		})
	}
}

func TestUndoCoversAChangeThroughALinkInACache(t *testing.T) {
	f := NewFixture(t)
	f.Write("written", "earlier")
	f.Write("hidden", "earlier")
	f.AsProject().Sh("ln written hidden ~/.cache").Succeeds()
	f.Outside().Undoes(func() {
		f.AsProject().Sh("echo later >~/.cache/written; chmod 600 ~/.cache/hidden").Succeeds()
	})
}

// A rename that fails has its target linked into the journal for a moment. A deletion must not rely on that link.
func TestUndoAfterAFailedRenameRacesADeletion(t *testing.T) {
	f := NewFixture(t)
	files := max(RaceRounds(2000), 50)
	f.Mkdir("dir")
	for i := range files {
		f.Write(strconv.Itoa(i), "earlier")
	}
	f.Outside().Undoes(func() {
		f.Contain(Journal).Unaudited().Probe("delete-under-failing-renames", "dir", files).Answers("ok")
	})
}

// An undo may meet a conflict at any moment here. Once the session has ended, the last one must not.
func TestUndoWhileTheSessionWritesLeavesTheJournalWhole(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(RaceRounds(15), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "0", "1", "2", "3")
			s := open(journalled(f))
			s.run("echo session >>0")
			done := s.Begins("for n in $(seq 400); do echo session >>$((n * %d %% 7)); done", seed)
			for range 4 {
				r := undo(f)
				require.Contains(t, []int{0, 1}, r.Status, "%v", r)
			}
			assert.Empty(t, done())
			s.run("echo session >last")
			s.Wait().Succeeds()
			undo(f).Succeeds()
			holds(f, "0=old", "1=old", "2=old", "3=old")
		})
	}
}

func TestUndoKeepsFilesThatTheUserMakesMeanwhile(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "src/file")
	inSession(f, "mv src lib; for n in $(seq 100); do mkdir new$n; echo >new$n/file; done")
	user := open(f.Outside())
	written := user.Begins("for n in $(seq 100); do for d in new$n lib; do " +
		"{ echo user >$d/mine$n; } 2>/dev/null && echo; done; sleep 0; done | wc -l")
	r := undo(f)
	require.Contains(t, []int{0, 1}, r.Status, "%v", r)
	assert.Equal(t, written(), user.run("find . -name 'mine*' | wc -l"))
}

func TestUndoMakesASourceNewerThanWhatWasBuiltFromTheSessionsVersion(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "source")
	asUser(f, "touch -d 2020-01-01 source")
	inSession(f, "echo session >source")
	asUser(f, "sleep 0.02; cp source built") // The times of files go by a coarse clock.
	undo(f).Succeeds()
	holds(f, "source=old", "built=session")
	asUser(f, "test source -nt built")
}

func TestUndoNamesAPathAsItWillBeAndWarnsOfOneThatIsUnknown(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "src/x", "gone")
	inSession(f, "mv src lib; echo session >lib/x; rm gone")
	r := undo(f, "lib/x", "gone", "gnoe").Succeeds().Prints("restored  gone\nrestored  lib/x\n")
	assert.Equal(t, 1, strings.Count(r.Stderr, "does not exist"), r.Stderr)
	assert.Contains(t, r.Stderr, "gnoe does not exist")
	holds(f, "lib/x=old", "gone=old")
}
