package doctor

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
