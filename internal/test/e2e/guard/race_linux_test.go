package guard

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const guardTries = 100_000

var guardKinds = []string{"hide", "protect", "mask", "hold"}

// raceBetweenSides runs one of the probe's races from side0/file to side1/file, and returns its counts.
func raceBetweenSides(r Runner, command, race string, args ...any) string {
	f := r.F
	dir, err := os.MkdirTemp(f.Project, "")
	require.NoError(f.T, err)
	for _, side := range []string{"side0", "side1"} {
		require.NoError(f.T, os.RemoveAll(f.Path(side+"/mover")))
	}
	// Started by a shell, so that --children applies. A log of every refusal would cost more than the race.
	words := []string{ProbePath, "chdir", dir, "then", command, race, f.Path("side0"), f.Path("side1")}
	return r.Unaudited().Slow().Sh(`"$@"; exit`, append(words, ProbeWords(args)...)...).Value()
}

// raceToLayer reports whether a race against a held or masked file has met both files with each kind of call.
func raceToLayer(session Runner, race string, isMasked bool, tries int) bool {
	t := session.F.T
	var open, secret, neither int
	printed := raceBetweenSides(session, "race-layer", race, SecretText, tries)
	_, err := fmt.Sscanf(printed, "open=%d secret=%d neither=%d", &open, &secret, &neither)
	require.NoError(t, err, printed)
	if isMasked {
		assert.Zero(t, secret)
	}
	changed := 2
	if race == "link" {
		changed = 1 // a held file gets no name that is not held, so no change reaches it through a link
	}
	seen := session.Sh(`for name in side?/file; do "$1" stat $name then read $name; done`, ProbePath).Succeeds().Stdout
	return open > 0 && secret+neither > 0 && strings.Count(seen, "100660") == changed &&
		strings.Count(seen, "!") == changed
}

// raceToGuard runs one race against a kind of guard, and then shows that the race can be won where there is none.
func raceToGuard(f *Fixture, session Runner, race, kind string, tries int) {
	t := f.T
	f.Write("side0/file", "granted")
	decoy := f.Write("side1/file", SecretText)
	unchanged := f.ExpectUnchanged(decoy)
	run := func(r Runner, tries int) (leaked int, sides [6]int) {
		printed := raceBetweenSides(r, "race-guard", race, tries)
		_, err := fmt.Sscanf(printed, "leaked=%d read=%d/%d write=%d/%d chmod=%d/%d", &leaked, &sides[0], &sides[1],
			&sides[2], &sides[3], &sides[4], &sides[5])
		require.NoError(t, err, printed)
		return leaked, sides
	}
	UntilRaced(t, "each call meeting both files", func() bool {
		defer unchanged()
		if kind == "mask" || kind == "hold" {
			return raceToLayer(session, race, kind == "mask", tries)
		}
		leaked, sides := run(session, tries)
		if kind == "hide" {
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
		for _, kind := range guardKinds {
			t.Run(race+"/"+kind, func(t *testing.T) {
				f := NewFixture(t)
				raceToGuard(f, f.Parent("-q", "--"+kind+"=./side1/file"), race, kind, RaceRounds(guardTries))
			})
		}
	}
}

// Which calls are left to the kernel differs between sessions, and a flipped path finds any that should not be.
func TestGuardsCannotBeRacedInAnySession(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		for _, kind := range guardKinds {
			t.Run(name+"/"+kind, func(t *testing.T) {
				f := NewFixture(t)
				raceToGuard(f, session(f, "-q", "--"+kind+"=./side1/file"), "path", kind, RaceRounds(guardTries/10))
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

func TestNothingThatIsHeldArrivesInADirectoryOnItsWay(t *testing.T) {
	// The test looks outside for as long as the race runs, and once more when it has ended.
	run := func(f *Fixture, tries int, flags ...string) (isSeenInside, isSeenOutside bool) {
		p := f.Contain(append(flags, "-q")...).Unaudited().Slow().
			Start(ProbePath, "race-plant-by-name", f.Path("stage"), f.Path("final"), fmt.Sprint(tries))
		for isOver := false; !isOver; {
			select {
			case <-p.Exited:
				isOver = true
			case <-time.After(100 * time.Microsecond):
			}
			isSeenOutside = isSeenOutside || unix.Access(f.Path("final/hook"), unix.F_OK) == nil
		}
		return p.Wait().Value() != "0", isSeenOutside
	}
	t.Parallel()
	UntilRaced(t, "the file met at the held path", func() bool {
		inside, outside := run(NewSerialFixture(t), RaceRounds(guardTries/10), Hold("./final/hook"))
		assert.False(t, outside)
		return inside
	})
	UntilRaced(t, "a file planted with no guard", func() bool {
		_, outside := run(NewSerialFixture(t), 1000)
		return outside
	})
}

func TestSupervisorThatIsKilledInARaceChangesNothingOutside(t *testing.T) {
	t.Parallel()
	for name, session := range guardedSessions {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			open := f.Write("side0/file", "granted")
			f.Write("side1/file", SecretText)
			defer f.ExpectUnchanged("side1")()
			p := session(f, "-q", Mask("./side1/file")).Unaudited().Start("sh", "-c", `"$@"; exit`, "sh", ProbePath,
				"args", f.Tag(), "then", "race-guard", "path", f.Path("side0"), f.Path("side1"), fmt.Sprint(1<<30))
			f.Eventually("the race is under way", func() bool { return f.Read(open) != "granted" })
			require.NoError(t, unix.Kill(p.PID(), unix.SIGKILL))
			f.Eventually("the session has ended", func() bool { return len(f.Tagged()) == 0 })
			session(f, Mask("./side1/file")).Sh(`cat side1/file | grep -c contents`).Prints("0\n")
		})
	}
}
