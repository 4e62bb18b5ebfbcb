package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/macos/macplan"
)

func TestLoadedAppArmorProfileIsAGap(t *testing.T) {
	file := t.TempDir() + "/label"
	for label, gaps := range map[string]int{
		"contain (unconfined)\n": 1, "unconfined\n": 0, "docker-default (enforce)\n": 0,
	} {
		require.NoError(t, os.WriteFile(file, []byte(label), 0o644))
		var d Diagnosis
		d.checkAppArmor(file)
		assert.Len(t, d.Gaps, gaps, label)
	}
}

func TestLinuxGapsCloseAsLandlockGrows(t *testing.T) {
	for abi, count := range map[landlock.ABI]int{0: 1, 1: 1, 2: 3, 3: 2, 4: 2, 5: 1, 6: 0, 12: 0} {
		var d Diagnosis
		d.findGaps(plan.Host{OS: "linux", Landlock: abi})
		assert.Len(t, d.Gaps, count, "ABI %d", abi)
	}
}

func TestMacSaysWhichLayerIsActiveAndWhy(t *testing.T) {
	const both = "darwin, Seatbelt and Endpoint Security"
	for _, c := range []struct {
		mac    macplan.Mac
		layers string
		gaps   []string
	}{
		{macplan.Mac{NoClient: "no entitlement"}, "darwin, Seatbelt alone", []string{"no entitlement", "named hosts"}},
		{macplan.Mac{}, both, []string{"needs root", "not answered in time", "named hosts"}},
		{macplan.Mac{Descendants: true, FailClosed: true}, both, []string{"named hosts"}},
		{macplan.Mac{NoSeatbelt: "profiles do not nest"}, "darwin, no Seatbelt", []string{"do not nest"}},
	} {
		assert.Equal(t, c.layers, describe(c.mac.Host()))
		var d Diagnosis
		d.findGaps(c.mac.Host())
		require.Len(t, d.Gaps, len(c.gaps))
		for i, gap := range d.Gaps {
			assert.Contains(t, gap.Problem, c.gaps[i])
			assert.NotContains(t, strings.ToLower(gap.Problem), "landlock")
		}
	}
}
