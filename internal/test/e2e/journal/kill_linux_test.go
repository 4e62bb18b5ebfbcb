package journal

import (
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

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

func TestUndoAfterAKillKeepsTheUsersLaterEdits(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "closed", "open", "other")
	s := open(journalled(f))
	s.run("echo session | tee closed other added", "exec 7>>open", "echo session >&7")
	s.killSupervisor()
	asUser(f, "echo user | tee -a closed open added")
	for _, name := range []string{"closed", "open", "added"} {
		refuses(f, name, "outside")
	}
	undo(f, "other").Succeeds()
	holds(f, "closed=session,user", "open=old,session,user", "added=session,user", "other=old")
}

// undoUntil starts an undo, and sends it a signal when wait returns.
func undoUntil(f *Fixture, sig syscall.Signal, wait func(), args ...string) Result {
	f.T.Helper()
	p := f.Outside().Start(append([]string{ContainPath, "undo"}, args...)...)
	wait()
	_ = p.Cmd.Process.Signal(sig) // The undo may have ended.
	return p.Wait()
}

// undoDespiteKills lets each undo live a little longer than the last, until one ends by itself.
func undoDespiteKills(f *Fixture) {
	f.T.Helper()
	for delay := time.Duration(0); ; delay += delay/8 + 300*time.Microsecond {
		if r := undoUntil(f, syscall.SIGKILL, func() { time.Sleep(delay) }); r.Signal == 0 {
			r.Succeeds()
			return
		}
	}
}

func TestUndoThatIsKilledCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= max(RaceRounds(20), 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := NewFixture(t)
			f.Outside().Sh(`mkdir -p a/a a/b b/a b/c; "$1" churn "$2" 900`, ProbePath, strconv.Itoa(seed)).Succeeds()
			before := f.Tree()
			journalled(f).Unaudited().Sh(churnAtOnce, ProbePath, strconv.Itoa(seed)).Succeeds()
			after := f.Tree()
			undoDespiteKills(f)
			f.Tree().MustEqual(f, before, "after undo")
			undo(f, "--redo").Succeeds()
			f.Tree().MustEqual(f, after, "after redo")
		})
	}
}

func TestToolsUndoOfCommitsThatIsKilledCanBeRunAgain(t *testing.T) {
	r := newRepository(t)
	before := r.state()
	r.session(agentsWork)
	after := r.state()
	undoDespiteKills(r.Fixture)
	r.state().MustEqual(r.Fixture, before, "after undo")
	assert.Empty(t, r.user("find .git -name '*.lock'"))
	r.undo("--redo").Succeeds()
	r.state().MustEqual(r.Fixture, after, "after redo")
}

func TestUndoThatIsRunAgainKeepsAnEditMadeInBetween(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sig  syscall.Signal
		edit string
	}{
		"an interrupt and an append":  {syscall.SIGINT, `echo user >>"$1"`},
		"a kill and an append":        {syscall.SIGKILL, `echo user >>"$1"`},
		"a kill and a save by rename": {syscall.SIGKILL, `sed -i '$a user' "$1"`},
	} {
		t.Run(name, func(t *testing.T) {
			const files = 300
			f := NewFixture(t)
			for i := range files {
				writeFiles(f, strconv.Itoa(i))
			}
			inSession(f, "rm *")
			var restored []string
			UntilRaced(t, "an undo that stopped halfway", func() bool {
				if restored != nil {
					undo(f, "--redo").Succeeds()
				}
				list := func() bool {
					restored, _ = filepath.Glob(f.Path("[0-9]*"))
					return restored != nil
				}
				undoUntil(f, c.sig, func() {
					for deadline := time.Now().Add(UsualTimeout); !list(); {
						require.True(t, time.Now().Before(deadline), "undo restores nothing")
					}
				})
				return list() && len(restored) < files
			})
			asUser(f, c.edit, restored[0])
			if r := undo(f); r.Status == 0 {
				assert.Equal(t, fmt.Sprintln(files), asUser(f, "ls -A | wc -l"))
			} else {
				assert.Contains(t, r.Exits(1).Stdout, "conflict  "+filepath.Base(restored[0])+": ")
			}
			assert.Equal(t, "old\nuser\n", f.Read(restored[0]))
			undo(f, "--redo").Exits(1)
			assert.Equal(t, "old\nuser\n", f.Read(restored[0]))
		})
	}
}
