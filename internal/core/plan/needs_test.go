package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/landlock"
)

// needer is a room with fixed needs.
type needer Needs

func (n needer) Needs(bool) Needs { return Needs(n) }

func (needer) Refusal(_ *Plan, unmet Needs) error { return fmt.Errorf("unmet %d", unmet) }

func requestFor(t *testing.T, mode Mode, isMounted bool, needs ...Needs) Request {
	r := Request{Mode: mode, Own: policyOf(t), IsMounted: isMounted}
	for _, n := range needs {
		r.Rooms = append(r.Rooms, needer(n))
	}
	return r
}

func mountedPlan(t *testing.T, abi landlock.ABI, needs ...Needs) *Plan {
	p, err := Make(linux(abi), requestFor(t, Fast, true, needs...))
	require.NoError(t, err)
	return p
}

func TestFastTrapsTheUnionOfTheNeeds(t *testing.T) {
	// The reads that are trapped: f for opens of files, d for those of directories, s for stat and l for lstat.
	trapped := func(t Traps) string {
		return pick(t.Reads, "f", "") + pick(t.Reads && !t.PassesDirectories, "d", "") +
			pick(t.SeesFiles(), "s", "") + pick(t.Stat, "l", "")
	}
	for _, c := range []struct {
		needs            []Needs
		mounted, without string
	}{
		{nil, "", ""},
		{[]Needs{PerformsChanges}, "", ""},
		{[]Needs{SeesListings}, "", ""},
		{[]Needs{SeesOpens}, "f", "fd"},
		{[]Needs{SeesOpens, SeesListings}, "fd", "fd"},
		{[]Needs{SeesFollowingStats}, "fs", "fdsl"},
		{[]Needs{SeesFollowingStats, SeesListings}, "fds", "fdsl"},
		{[]Needs{SeesOpens, SeesStats}, "fdsl", "fdsl"},
	} {
		assert.Equal(t, c.mounted, trapped(mountedPlan(t, newestABI, c.needs...).Traps), c.needs)
		for mode, want := range map[Mode]string{Fast: c.without, Default: "fdsl", Learn: "fdsl"} {
			p, err := Make(linux(newestABI), requestFor(t, mode, false, c.needs...))
			require.NoError(t, err)
			assert.Equal(t, want, trapped(p.Traps), "%s, %v", mode, c.needs)
		}
	}
}

func TestNoNeedIsMetWithoutTheAuthorizer(t *testing.T) {
	for need := NeedsAuthorizer; need <= PerformsListings; need <<= 1 {
		_, err := Make(linux(newestABI), requestFor(t, KernelOnly, false, need))
		assert.EqualError(t, err, fmt.Sprint("unmet ", need))
	}
}

type silent struct{ needer }

func (silent) Refusal(*Plan, Needs) error { return nil }

func TestRoomThatGivesNoReasonIsStillRefused(t *testing.T) {
	r := Request{Mode: KernelOnly, Own: policyOf(t), Rooms: []Needer{silent{needer(PerformsChanges)}}}
	_, err := Make(linux(newestABI), r)
	assert.ErrorContains(t, err, "cannot be enforced")
}

func TestChildNeedsNoMoreThanIsTrappedAndPerformsWhatItsParentDoes(t *testing.T) {
	parent := mountedPlan(t, newestABI, SeesFollowingStats|PerformsReads)
	child, err := parent.Child(requestFor(t, Default, false, SeesFollowingStats|PerformsChanges))
	require.NoError(t, err)
	assert.Equal(t, policy.Performs{Reads: true, Changes: true}, child.Performs)
	assert.Equal(t, policy.Performs{Reads: true}, parent.Performs)

	_, err = parent.Child(requestFor(t, Default, false, SeesOpens|SeesStats))
	assert.EqualError(t, err, fmt.Sprint("unmet ", SeesStats))
}

func TestChildIsNotSaidToBeHeldByTheMounts(t *testing.T) {
	mounted := childOf(t, mountedPlan(t, newestABI), policyOf(t))
	without := childOf(t, planFor(t, newestABI, Fast), policyOf(t))
	for _, op := range []esauth.Operation{esauth.MetadataRead, esauth.Open} {
		assert.Equal(t, Nobody, mounted.Row(op).Holder, op)
		assert.Equal(t, without.Row(op), mounted.Row(op))
	}
	for _, op := range []esauth.Operation{esauth.Read, esauth.DirectoryEnumerate} {
		assert.Equal(t, Kernel, mounted.Row(op).Holder, op)
		assert.Contains(t, mounted.Row(op).Limit, "denials within the outermost grant are not explained")
	}
}
