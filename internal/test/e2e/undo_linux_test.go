package e2e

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
)

// churnAtOnce has three processes change the tree. $1 is the probe, $2 a seed, and $3 a directory that is not journalled.
const churnAtOnce = `for i in 1 2 3; do "$1" churn "$2$i" 150 $3 & done; wait`

func TestUndoTakesBackRandomChanges(t *testing.T) {
	t.Parallel()
	modes := [][]string{{journalled, execFull}, {"-P", ro(binDir)}, {journalled, execFull, "--fast"}, {journalled, execFull, "--children=fs:rw:.", "--children=exec:full"}}
	for seed := 1; seed <= max(raceRounds(40), len(modes)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			flags, scratch, env := append(modes[seed%len(modes)], ro(binDir)), "", "UNUSED="
			if flags[0] == "-P" {
				scratch = "/tmp"
			}
			if seed%3 == 0 {
				store, err := os.MkdirTemp("/dev/shm", "e2e")
				require.NoError(t, err)
				t.Cleanup(func() { assert.NoError(t, os.RemoveAll(store)) })
				env = "XDG_STATE_HOME=" + store
			}
			f.outside().sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 600`, probePath, strconv.Itoa(seed)).succeeds()
			f.outside().env(env).undoes(func() {
				f.contain(flags...).unaudited().env(env).sh(churnAtOnce, probePath, strconv.Itoa(seed), scratch).succeeds()
			})
		})
	}
}

func TestUndoKeepsHolesAndLargeFiles(t *testing.T) {
	f := newFixture(t)
	f.outside().sh(`echo start >sparse; truncate -s 64M sparse; echo end >>sparse; head -c 20M /dev/urandom >large; ln large linked; mkfifo pipe used`).succeeds()
	f.outside().undoes(func() {
		f.contain(journalled, execFull).sh(`echo >sparse; echo more >>large; rm pipe; echo 1<>used`).succeeds()
	})
	var st unix.Stat_t
	require.NoError(t, unix.Stat(f.path("sparse"), &st))
	assert.Less(t, st.Blocks*512, int64(1<<20))
}

func TestUndoCoversDescriptorsThatTheCommandIsGiven(t *testing.T) {
	f := newFixture(t)
	f.write("out", "earlier\n")
	f.write("kept", "earlier\n")
	f.outside().undoes(func() {
		f.outside().sh(`"$1" --journal -g fs:rw:. --keep-fd 7 -- sh -c 'echo later; echo LATER >&7' >>out 7<>kept`, containPath).succeeds()
	})
}

func TestUndoGetsPastModesThatTheSessionTookAway(t *testing.T) {
	f := newFixture(t)
	f.write("dir/inner/file", "earlier")
	f.write("dir/other", "earlier")
	before := f.tree()
	f.contain(journalled, execFull).sh(`echo >dir/inner/file; mkdir made; echo >made/new; chmod 0 dir/inner/file dir/other dir/inner dir made`).succeeds()
	f.subcommand("undo").succeeds()
	f.tree().is(f, before, "after undo")
}

func TestToolsHaveTheirWorkUndone(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		"rm -rf ./* .[!.]*", "git reset --hard HEAD~", "git clean -fdx", "git add -A; git commit -m all; git gc --prune=now",
		"git config user.name B; git worktree add -q inner; git init -q nested", `npm install --no-audit --registry "$1/npm/"`,
	} {
		t.Run(script, func(t *testing.T) {
			f := newFixture(t)
			f.needTools("git", "npm")
			f.write(f.home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
			f.write("package.json", withDep)
			f.outside().sh(`set -e; git init -q; echo out >.gitignore; mkdir src out; echo 1 >src/a; git add -A; git commit -qm first
				echo 2 >src/a; echo 2 >src/b; git add -A; git commit -qm second; echo 3 >src/b; echo 3 >untracked; echo 3 >out/built`).succeeds()
			server := f.newRegistry()
			flags := []string{mayConnect(server.Listener.Addr().String())}
			if strings.HasPrefix(script, "rm") {
				flags = append(flags, "--unguard=.git")
			}
			f.outside().undoes(func() {
				f.asProject(flags...).patient().sh("set -e; "+script, server.URL).succeeds()
			})
		})
	}
}

func TestUndoLeavesWhatHasChangedSince(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"edited", "other", "untouched"} {
		f.write(name, "original")
	}
	f.contain(journalled, execFull).sh(`echo session | tee edited other added; mkdir dir`).succeeds()
	for _, name := range []string{"edited", "added", "untouched", "dir/mine"} {
		f.write(name, "the user's")
	}
	unchanged := f.guard(f.project)
	assert.Contains(t, f.subcommand("undo", "--dry-run").exits(1).stdout, "would restore  other\n")
	unchanged()

	r := f.subcommand("undo").exits(1)
	assert.Equal(t, "kept  added: it has changed since\nkept  dir/: it holds something that stays\nkept  edited: it has changed since\nrestored  other\n", r.stdout)
	assert.Contains(t, r.stderr, "--force")
	assert.Equal(t, "the user's,original", f.read("edited")+","+f.read("other"))

	f.subcommand("undo", "--force").exits(1)
	assert.NoFileExists(t, f.path("added"))
	assert.Equal(t, "original,the user's,the user's", f.read("edited")+","+f.read("untouched")+","+f.read("dir/mine"))
	f.subcommand("undo", "--redo").succeeds()
	assert.Equal(t, "the user's,the user's", f.read("edited")+","+f.read("added"))
}

func TestUndoOfSomePathsTouchesNoOther(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"gone/deep/wanted", "gone/other", "old", "edited"} {
		f.write(name, name)
	}
	f.contain(journalled, execFull).sh(`rm -r gone; mv old new; printf later >edited`).succeeds()
	f.subcommand("undo", "gone/deep/wanted", "new").succeeds()
	assert.Equal(t, "gone/deep/wanted,old", f.read("gone/deep/wanted")+","+f.read("old"))
	assert.Equal(t, "modified  edited\ndeleted   gone/other\n", f.changes())
	assert.Contains(t, f.subcommand("undo", "misspelt").stderr, "nothing to restore")
}

func TestUndoGoesBackThroughSeveralSessions(t *testing.T) {
	f := newFixture(t)
	f.write("dir/file", "first")
	before := f.tree()
	var ids []string
	for _, script := range []string{"mv dir/file dir/moved", "echo second >>dir/moved; echo >new", "rm -r dir new"} {
		ids = append([]string{f.contain(journalled, execFull).sh(script).succeeds().records[0].Session.(string)}, ids...)
	}
	for _, id := range ids {
		assert.Contains(t, f.changes("--sessions"), id[:8])
		f.subcommand("undo", "--session", id[:8]).succeeds()
	}
	f.tree().is(f, before, "after all were undone")
}

func TestUndoFollowsNoPlantedSymlink(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ inside, afterwards string }{
		"for a directory":            {inside: `rm -r dir; ln -s "$1" dir`},
		"for a file":                 {inside: `ln -sf "$1/secret" dir/secret`},
		"for a renamed directory":    {inside: `mv dir moved; ln -s "$1" dir`},
		"above a file that was made": {inside: `mkdir new; echo >new/secret; mv new newer; ln -s "$1" new`},
		"by a later session":         {inside: `echo >dir/secret; chmod 700 dir; mkdir new; echo >new/secret`, afterwards: `rm -r dir new; ln -s "$1" dir; ln -s "$1" new`},
		"as a later hard link":       {inside: `chmod 600 dir/secret`, afterwards: `ln -f "$1/secret" dir/secret`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			require.NoError(t, os.Chmod(f.write("dir/secret", secretText), 0o755))
			before := f.tree()
			f.contain(journalled, execFull).sh("set -e; "+c.inside, f.decoy).succeeds()
			f.outside().sh(c.afterwards, f.decoy).succeeds()
			unchanged := f.guard(f.decoy)
			assert.NotContains(t, f.subcommand("changes", "--diff", "new").stdout, secretText)
			f.subcommand("undo", "--force")
			unchanged()
			if c.afterwards == "" {
				f.tree().is(f, before, "after undo")
			}
		})
	}
}

func TestUndoAfterTheSupervisorIsKilled(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(raceRounds(30), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			f.outside().sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 600`, probePath, strconv.Itoa(seed)).succeeds()
			f.outside().undoes(func() {
				p := f.contain(journalled, execFull, ro(binDir)).unaudited().
					start("sh", "-c", `echo >begun; echo ready; "$1" churn $2 100000 & "$1" churn 1$2 100000`, "sh", probePath, strconv.Itoa(seed)).await("ready")
				time.Sleep(time.Duration(seed) * 3 * time.Millisecond) // any moment must do
				require.NoError(t, p.cmd.Process.Kill())
				assert.Equal(t, syscall.SIGKILL, p.wait().signal)
			})
		})
	}
}

func TestUndoThatIsKilledCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(raceRounds(20), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			f.outside().sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 900`, probePath, strconv.Itoa(seed)).succeeds()
			before := f.tree()
			f.contain(journalled, execFull, ro(binDir)).unaudited().sh(churnAtOnce, probePath, strconv.Itoa(seed)).succeeds()
			after := f.tree()
			// Each try lives a little longer, until one has sealed its own journal.
			for delay := time.Duration(0); !exists(f.journals()[0] + "/undo-1/summary"); delay += delay/8 + 300*time.Microsecond {
				p := f.outside().with(func(cmd *exec.Cmd) { cmd.Stdout = nil }).start(containPath, "undo")
				time.Sleep(delay)
				_ = p.cmd.Process.Kill() // it may have ended
				require.LessOrEqual(t, p.wait().status, 0, "%s", &p.stderr)
			}
			f.tree().is(f, before, "after undo")
			f.subcommand("undo", "--redo").succeeds()
			f.tree().is(f, after, "after redo")
		})
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestUndoCoversAChangeThroughALinkInACache(t *testing.T) {
	f := newFixture(t)
	f.write("written", "earlier")
	f.write("hidden", "earlier")
	f.asProject().sh("ln written hidden ~/.cache").succeeds()
	f.outside().undoes(func() { f.asProject().sh("echo later >~/.cache/written; chmod 600 ~/.cache/hidden").succeeds() })
}

// A rename that fails has its target linked into the journal for a moment. A deletion must not rely on that link.
func TestUndoAfterAFailedRenameRacesADeletion(t *testing.T) {
	f := newFixture(t)
	files := max(raceRounds(2000), 50)
	f.mkdir("dir")
	for i := range files {
		f.write(strconv.Itoa(i), "earlier")
	}
	f.outside().undoes(func() {
		f.contain(journalled).unaudited().probe("delete-under-failing-renames", "dir", files).answers("ok")
	})
}

func TestToolsUndoCorruptsNoRepositoryThatWasUsedSince(t *testing.T) {
	t.Parallel()
	const first = "git init -q; git commit -qm first --allow-empty"
	for name, c := range map[string]struct{ before, inside, afterwards string }{
		"a commit of what was staged": {first, "git add -A", "git commit -qm mine"},
		"a refreshed index":           {first, "git add -A; git commit -qm theirs", "touch -d 2020-01-01 work; git status"},
		"a branch":                    {first, "git add -A; git commit -qm theirs", "git branch keep"},
		"a new repository":            {"", first, "git add -A; git commit -qm mine"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.needTools("git")
			f.write(f.home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
			f.outside().sh(c.before).succeeds()
			f.asProject().sh("set -e; echo new >work; " + c.inside).succeeds()
			f.outside().sh("set -e; sleep 0.05; " + c.afterwards).succeeds() // past the tick of the clock that files go by
			assert.Contains(t, f.subcommand("undo").stderr, "git has used")
			f.outside().sh("git fsck && git log --all -p && git diff --cached").succeeds()
		})
	}
}
