package limits

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/session"
)

// unusedPID is above the kernel's largest pid, so a made-up process is never mistaken for a real one.
const unusedPID = 1 << 23

// family returns a watch, and a command with its children, oldest first. They have no label, so no signal is sent.
func family(children int) (*watch, []*process) {
	w := &watch{session: new(session.Session)}
	var members []*process
	for i := range 1 + children {
		p := &process{pid: unusedPID + i, thread: unusedPID + i, threads: 1, session: w.session, isRunning: true}
		if i > 0 {
			p.parent, p.hasGrown = unusedPID, true
		}
		members = append(members, p)
	}
	return w, members
}

// killed returns the indexes of the processes that the sampler has chosen to kill.
func killed(members []*process) (indexes []int) {
	for i, p := range members {
		if p.isDying {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func TestNewestProcessesAreKilledFirst(t *testing.T) {
	for name, c := range map[string]struct {
		limit int
		want  []int
	}{
		"no limit":                       {0, nil},
		"at the limit":                   {5, nil},
		"two too many":                   {3, []int{3, 4}},
		"a parent that loses maxStrikes": {2, []int{0, 2, 3, 4}},
	} {
		w, members := family(4)
		w.Processes = c.limit
		w.enforceProcesses(members)
		assert.Equal(t, c.want, killed(members), name)
		assert.Equal(t, c.want != nil, session.State[state](w.session).reached != "", name)
	}
}

func TestOnlyAProcessThatHasGrownIsKilled(t *testing.T) {
	w, members := family(2)
	w.Processes = 4
	members[1].threads, members[2].hasGrown = 8, false
	w.enforceProcesses(members)
	assert.Equal(t, []int{1}, killed(members))
}

func TestCommandIsKilledForMemoryOnlyIfItIsFarLarger(t *testing.T) {
	for commandSize, want := range map[int64]int{60: 2, 90: 0} {
		w, members := family(2)
		w.Memory = 100
		w.freeMemory(members, map[*process]int64{members[0]: commandSize, members[1]: 20, members[2]: 30})
		assert.Equal(t, []int{want}, killed(members), commandSize)
	}
}

func TestLargestFileIsRemovedWithItsHolders(t *testing.T) {
	w, members := family(2)
	w.Memory, w.sharedMemory = 100, t.TempDir()
	name := w.sharedMemory + "/large"
	require.NoError(t, os.WriteFile(name, nil, 0o600))
	w.findFiles(members)
	require.Len(t, w.files, 1)
	for _, f := range w.files {
		f.bytes, f.holders = 90, []int{members[1].pid}
	}
	w.freeMemory(members, map[*process]int64{members[1]: 10, members[2]: 30})
	assert.Equal(t, []int{1}, killed(members))
	assert.NoFileExists(t, name)
}

func TestProcessorsAreChosenAmongTheParents(t *testing.T) {
	among := []int{2, 3, 5, 7}
	for limit, want := range map[float64]int{0.5: 1, 2: 2, 2.1: 3, 9: 4} {
		chosen := chooseProcessors(among, limit)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(chosen))), want, limit)
		assert.Subset(t, among, chosen)
	}
	assert.Equal(t, []int{2, 3, 5, 7}, among, "the parent's list was changed")
}

func TestWhenASessionInDebtIsPaused(t *testing.T) {
	for name, c := range map[string]struct {
		limit              float64
		debt               time.Duration
		mayPause, isPaused bool
	}{
		"a fraction of a processor":   {0.5, slack, true, true},
		"within the slack":            {0.5, slack / 4, true, false},
		"a session that cannot pause": {0.5, slack, false, false},
		"a whole processor":           {1, slack, true, false},
		"affinity that is undone":     {1, 6 * slack, true, true},
	} {
		// With no earlier sample the debt stays as it is set here, so the clock plays no part.
		w, members := family(1)
		w.CPUs, w.debt, w.mayPause = c.limit, c.debt, c.mayPause
		w.enforceProcessors(members, []int{0})
		assert.Equal(t, c.isPaused, len(w.paused) == len(members), name)

		w.debt = 0
		w.enforceProcessors(members, []int{0})
		assert.Empty(t, w.paused, name)
	}
}

func TestCensusComparesAProcessWithItsLastSample(t *testing.T) {
	s, self := new(session.Session), os.Getpid()
	sample := func(last census) *process {
		now := takeCensus([]int{self, unusedPID}, func(int) *session.Session { return s }, last)
		require.Len(t, now, 1)
		return now[self]
	}
	first := sample(nil)
	assert.True(t, first.isNew && first.hasGrown)
	assert.Equal(t, os.Getppid(), first.parent)
	assert.Positive(t, first.resident)

	again := sample(census{self: {born: first.born, threads: 1 << 20, isDying: true}})
	assert.True(t, again.isDying)
	assert.False(t, again.isNew || again.hasGrown)

	reused := sample(census{self: {born: first.born - 1, isDying: true}})
	assert.True(t, reused.isNew)
	assert.False(t, reused.isDying)
}
