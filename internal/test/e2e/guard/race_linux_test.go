package guard

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const guardTries = 100_000

// raceToGuard runs one race against a guard, and then shows that the race can be won where there is none.
func raceToGuard(f *Fixture, session Runner, race string, isHidden bool, tries int) {
	t := f.T
	f.Write("side0/file", "granted")
	decoy := f.Write("side1/file", SecretText)
	unchanged := f.ExpectUnchanged(decoy)
	run := func(r Runner, tries int) (leaked int, sides [6]int) {
		dir, err := os.MkdirTemp(f.Project, "")
		require.NoError(t, err)
		for _, side := range []string{"side0", "side1"} {
			require.NoError(t, os.RemoveAll(f.Path(side+"/mover")))
		}
		// Started by a shell, so that --children applies. A log of every refusal would cost more than the race.
		printed := r.Unaudited().Slow().Sh(`"$@"; exit`, ProbePath, "chdir", dir,
			"then", "race-guard", race, f.Path("side0"), f.Path("side1"), fmt.Sprint(tries)).Value()
		_, err = fmt.Sscanf(printed, "leaked=%d read=%d/%d write=%d/%d chmod=%d/%d", &leaked, &sides[0], &sides[1],
			&sides[2], &sides[3], &sides[4], &sides[5])
		require.NoError(t, err, printed)
		return leaked, sides
	}
	UntilRaced(t, "each call meeting both files", func() bool {
		leaked, sides := run(session, tries)
		unchanged()
		if isHidden {
			assert.Zero(t, leaked)
			return !slices.Contains(sides[:], 0)
		}
		return !slices.Contains(sides[2:], 0)
	})
	UntilRaced(t, "the decoy read, written and changed in mode with no guard", func() bool {
		leaked, _ := run(f.Parent(), max(tries/20, 1000))
		return leaked > 0 && f.Read(decoy) != SecretText && f.Outside().Probe("stat", decoy).Answer() == "ok 100660"
	})
}

func TestGuardsCannotBeRaced(t *testing.T) {
	t.Parallel()
	for _, race := range []string{"path", "symlink", "parent", "link", "reopen"} {
		for _, kind := range []string{"hide", "protect"} {
			t.Run(race+"/"+kind, func(t *testing.T) {
				f := NewFixture(t)
				raceToGuard(f, f.Parent("-q", "--"+kind+"=./side1/file"), race, kind == "hide", RaceRounds(guardTries))
			})
		}
	}
}

// Which calls are left to the kernel differs between sessions, and a flipped path finds any that should not be.
func TestGuardsCannotBeRacedInAnySession(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		for _, kind := range []string{"hide", "protect"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				f := NewFixture(t)
				raceToGuard(f, session(f, "-q", "--"+kind+"=./side1/file"), "path", kind == "hide",
					RaceRounds(guardTries/10))
			})
		}
	}
}

func TestNothingIsPlantedInADirectoryOnItsWay(t *testing.T) {
	f := NewFixture(t)
	run := func(tries int, flags ...string) (planted, made, refused int) {
		require.NoError(t, os.RemoveAll(f.Path("stage")))
		require.NoError(t, os.RemoveAll(f.Path("final")))
		printed := f.Contain(append(flags, "-q")...).Unaudited().Slow().
			Probe("race-plant", f.Path("stage"), f.Path("final"), tries).Value()
		_, err := fmt.Sscanf(printed, "planted=%d made=%d/%d", &planted, &made, &refused)
		require.NoError(t, err, printed)
		return planted, made, refused
	}
	UntilRaced(t, "the directory met at both places", func() bool {
		planted, made, refused := run(RaceRounds(guardTries), Protect("./final/hook"))
		assert.Zero(t, planted)
		return made > 0 && refused > 0
	})
	UntilRaced(t, "a file planted with no guard", func() bool {
		planted, _, _ := run(1000)
		return planted > 0
	})
}
