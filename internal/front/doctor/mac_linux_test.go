package doctor

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The chores that Linux can do are run here, so that a failure on a Mac is not one of their scripts.
func TestChoresOfTheMac(t *testing.T) {
	for _, tool := range []string{"bash", "curl", "node"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("this host lacks %s", tool)
		}
	}
	t.Setenv("HOME", t.TempDir())
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/decoy", nil, 0o600))
	var d Diagnosis
	d.tryMac(dir)
	var tried []string
	for _, trial := range d.Trials {
		if assert.True(t, trial.Passed, "%+v", trial) && !trial.Skipped {
			tried = append(tried, trial.Name)
		}
	}
	assert.Subset(
		t,
		tried,
		[]string{"mktemp", "watching a directory", "guards", hostChore().name, "a denial is reported"},
	)

	d.tryChore(chore{name: "failing", script: "cat " + dir + "/decoy"}, dir+"/work")
	assert.False(t, d.Healthy())
	assert.Contains(t, d.Trials[len(d.Trials)-1].Problem, "was refused")
}
