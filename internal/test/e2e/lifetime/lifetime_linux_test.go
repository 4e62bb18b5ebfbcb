package lifetime

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// stormScript leaves 16 sleepers, and a line of 400 processes of which each
// starts the next and exits, to dodge a sweep.
const stormScript = `
	trap '' TERM
	split() { if [ $3 = 0 ]; then exec "$1" linger "$2"; fi; split "$1" "$2" $(($3-1)) & split "$1" "$2" $(($3-1)) & }
	hop() { if [ $3 = 0 ]; then exec "$1" linger "$2"; fi; hop "$1" "$2" $(($3-1)) & }
	split "$1" "$2" 4
	read -r _
	hop "$1" "$2" 400
	exit 7`

func TestDaemonEndsWithTheCommand(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		p := contain().StartScript(DaemonScript)
		require.True(t, ProcessExists(p.LingeringPID()))
		require.NotEmpty(t, f.Tagged())
		require.Len(t, f.Leftovers(Result{Records: p.RecordsSoFar()}), 2)
		f.AssertNothingRemains(p.Wait().Exits(7))
	})
}

func TestForkStormEndsWithTheCommand(t *testing.T) {
	InEachKindOfSession(t, func(_ *testing.T, f *Fixture, contain func(...string) Runner) {
		f.AssertNothingRemains(contain().StartScript(stormScript).Await("lingering").Wait().Exits(7))
	})
}

func TestStoppingContainEndsTheTree(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGHUP} {
			p := contain().StartScript(DaemonScript).Await("lingering")
			require.NoError(t, unix.Kill(p.PID(), sig))
			<-p.Exited
			f.AssertNothingRemains(p.Wait().Exits(128 + int(sig)))
		}
	})
}

// untilTimeout runs a script under ever longer timeouts, until one lets it get as far as printing text.
func untilTimeout(contain func(...string) Runner, script, text string) Result {
	for timeout := 500 * time.Millisecond; ; timeout *= 3 {
		p := contain("--timeout=" + timeout.String()).StartScript(script)
		<-p.Exited
		if r := p.Wait(); strings.Contains(r.Stdout, text) || r.Status != 124 || timeout > UsualTimeout {
			return r
		}
	}
}

func TestTimeoutAsksAndThenKills(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		// The command outlasts SIGTERM, so the child has the time to say that it got one too.
		r := untilTimeout(contain, `trap '' TERM; "$1" catch SIGTERM 0s 0 & exec "$1" ignore SIGTERM then linger "$2"`,
			"ok caught")
		assert.Contains(t, r.Exits(124).Stdout, "ok caught 1")
		assert.Contains(t, r.Stderr, "was ended after")
		f.AssertNothingRemains(r)
	})
}

func TestTimeoutEndsADaemon(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		r := untilTimeout(contain, DaemonScript, "lingering")
		assert.Contains(t, r.Exits(124).Stdout, "lingering")
		f.AssertNothingRemains(r)
	})
}

func TestOrphansAreReapedWhileTheCommandRuns(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		p := contain().StartScript(DaemonScript)
		daemon := p.LingeringPID()
		require.NoError(t, unix.Kill(daemon, unix.SIGKILL))
		f.Eventually("the orphan is reaped", func() bool { return !ProcessExists(daemon) })
		p.Wait().Exits(7)
	})
}

func TestKilledSupervisorTakesTheTreeWithIt(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		p := contain().StartScript(DaemonScript).Await("lingering")
		started := Result{Records: p.RecordsSoFar()}
		require.NoError(t, unix.Kill(p.PID(), unix.SIGKILL))
		<-p.Exited
		p.Wait().Exits(-1)
		f.Eventually("nothing remains", func() bool { return len(f.Tagged())+len(f.Leftovers(started)) == 0 })
	})
}

func TestMediatedCallsFailOnceTheSupervisorIsDead(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain(ExecFull, RO(BinDir)).StartScript(`("$1" setsid then args "$2" then await never &); read -r _`).
		Await(f.Tag())
	// With the guardian held back, the daemon lives to tell.
	lifeline := f.StallGuardian(p)
	defer lifeline.Close()
	started := Result{Records: p.RecordsSoFar()}
	require.NoError(t, unix.Kill(p.PID(), unix.SIGKILL))
	p.Await("ENOSYS")
	require.NoError(t, lifeline.Close())
	f.Eventually("the directories are removed", func() bool { return len(f.Leftovers(started)) == 0 })
}

func TestEndOfOneSessionSparesAnother(t *testing.T) {
	f := NewFixture(t)
	bystander, other := f.Bystander(), f.Contain().Start(ProbePath, "wait").Await("ready")
	f.Contain(ExecFull, RO(BinDir)).StartScript(DaemonScript).Await("lingering").Wait().Exits(7)
	other.Wait().Answers("ok")
	bystander.Wait().Answers("ok")
}
