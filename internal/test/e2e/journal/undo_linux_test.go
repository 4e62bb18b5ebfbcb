package journal

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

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

func TestToolsHaveTheirWorkUndone(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		"rm -rf ./* .[!.]*", "git reset --hard HEAD~", "git clean -fdx",
		"git add -A; git commit -m all; git gc --prune=now",
		"git config user.name B; git worktree add -q inner; git init -q nested",
		`npm install --no-audit --registry "$1/npm/"`,
	} {
		t.Run(script, func(t *testing.T) {
			f := NewFixture(t)
			f.NeedTools("git", "npm")
			f.Write(f.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
			f.Write("package.json", WithDep)
			f.Outside().Sh(`set -e; git init -q; echo out >.gitignore; mkdir src out; echo 1 >src/a; ` +
				`git add -A; git commit -qm first
				echo 2 >src/a; echo 2 >src/b; git add -A; git commit -qm second; echo 3 >src/b; echo 3 >untracked; ` +
				`echo 3 >out/built`).Succeeds()
			server := f.NewRegistry()
			flags := []string{MayConnect(server.Listener.Addr().String())}
			if strings.HasPrefix(script, "rm") {
				flags = append(flags, "--unguard=.git")
			}
			f.Outside().Undoes(func() {
				f.AsProject(flags...).Slow().Sh("set -e; "+script, server.URL).Succeeds()
			})
		})
	}
}

func TestUndoLeavesWhatHasChangedSince(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"edited", "other", "untouched"} {
		f.Write(name, "original")
	}
	f.Contain(Journal, ExecFull).Sh(`echo session | tee edited other added; mkdir dir`).Succeeds()
	for _, name := range []string{"edited", "added", "untouched", "dir/mine"} {
		f.Write(name, "the user's")
	}
	unchanged := f.ExpectUnchanged(f.Project)
	assert.Contains(t, f.Subcommand("undo", "--dry-run").Exits(1).Stdout, "would restore  other\n")
	unchanged()

	r := f.Subcommand("undo").Exits(1)
	assert.Equal(t, "kept  added: it has changed since\nkept  dir/: it holds something that stays\n"+
		"kept  edited: it has changed since\nrestored  other\n", r.Stdout)
	assert.Contains(t, r.Stderr, "--force")
	assert.Equal(t, "the user's,original", f.Read("edited")+","+f.Read("other"))

	f.Subcommand("undo", "--force").Exits(1)
	assert.NoFileExists(t, f.Path("added"))
	assert.Equal(t, "original,the user's,the user's", f.Read("edited")+","+f.Read("untouched")+","+f.Read("dir/mine"))
	f.Subcommand("undo", "--redo").Succeeds()
	assert.Equal(t, "the user's,the user's", f.Read("edited")+","+f.Read("added"))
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

func TestUndoGoesBackThroughSeveralSessions(t *testing.T) {
	f := NewFixture(t)
	f.Write("dir/file", "first")
	before := f.Tree()
	var ids []string
	for _, script := range []string{"mv dir/file dir/moved", "echo second >>dir/moved; echo >new", "rm -r dir new"} {
		ids = append([]string{f.Contain(Journal, ExecFull).Sh(script).Succeeds().Records[0].Session.(string)}, ids...)
	}
	for _, id := range ids {
		assert.Contains(t, changes(f, "--sessions"), id[:8])
		f.Subcommand("undo", "--session", id[:8]).Succeeds()
	}
	f.Tree().MustEqual(f, before, "after all were undone")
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

func TestUndoAfterTheSupervisorIsKilled(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(RaceRounds(30), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := NewFixture(t)
			f.Outside().Sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 600`, ProbePath, strconv.Itoa(seed)).Succeeds()
			f.Outside().Undoes(func() {
				p := f.Contain(Journal, ExecFull, RO(BinDir)).Unaudited().
					Start("sh", "-c", `echo >begun; echo ready; "$1" churn $2 100000 & "$1" churn 1$2 100000`, "sh",
						ProbePath, strconv.Itoa(seed)).Await("ready")
				time.Sleep(time.Duration(seed) * 3 * time.Millisecond) // any moment must do
				require.NoError(t, p.Cmd.Process.Kill())
				assert.Equal(t, syscall.SIGKILL, p.Wait().Signal)
			})
		})
	}
}

func TestUndoThatIsKilledCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(RaceRounds(20), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := NewFixture(t)
			f.Outside().Sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 900`, ProbePath, strconv.Itoa(seed)).Succeeds()
			before := f.Tree()
			f.Contain(Journal, ExecFull, RO(BinDir)).Unaudited().
				Sh(churnAtOnce, ProbePath, strconv.Itoa(seed)).Succeeds()
			after := f.Tree()
			// Each try lives a little longer, until one has sealed its own journal.
			for delay := time.Duration(0); !exists(f.Journals()[0] + "/undo-1/summary"); delay += delay/8 +
				300*time.Microsecond {
				p := f.Outside().With(func(cmd *exec.Cmd) { cmd.Stdout = nil }).Start(ContainPath, "undo")
				time.Sleep(delay)
				_ = p.Cmd.Process.Kill() // it may have ended
				require.LessOrEqual(t, p.Wait().Status, 0, "%s", &p.Stderr)
			}
			f.Tree().MustEqual(f, before, "after undo")
			f.Subcommand("undo", "--redo").Succeeds()
			f.Tree().MustEqual(f, after, "after redo")
		})
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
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

func TestToolsUndoCorruptsNoRepositoryThatWasUsedSince(t *testing.T) {
	t.Parallel()
	const first = "git init -q; git commit -qm first --allow-empty"
	for name, c := range map[string]struct{ before, inside, afterwards string }{
		"a commit of what was staged": {first, "git add -A", "git commit -qm mine"},
		"a refreshed index": {
			first, "git add -A; git commit -qm theirs", "touch -d 2020-01-01 work; git status",
		},
		"a branch":         {first, "git add -A; git commit -qm theirs", "git branch keep"},
		"a new repository": {"", first, "git add -A; git commit -qm mine"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.NeedTools("git")
			f.Write(f.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
			f.Outside().Sh(c.before).Succeeds()
			f.AsProject().Sh("set -e; echo new >work; " + c.inside).Succeeds()
			// past the tick of the clock that files go by
			f.Outside().Sh("set -e; sleep 0.05; " + c.afterwards).Succeeds()
			assert.Contains(t, f.Subcommand("undo").Stderr, "git has used")
			f.Outside().Sh("git fsck && git log --all -p && git diff --cached").Succeeds()
		})
	}
}
