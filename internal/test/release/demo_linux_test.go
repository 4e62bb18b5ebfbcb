package release

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoShowsTheReportAndLeavesNothing(t *testing.T) {
	t.Parallel()
	needTools(t, "make", "gcc")
	temp := t.TempDir()
	shown := output(t, checkout, append(os.Environ(), "TMPDIR="+temp), "make", "demo")

	assert.Contains(t, shown, "contain: 1 operation blocked\n")
	assert.Regexp(t,
		`read +~/.ssh/id_ed25519 \(via keys/id_ed25519\) +cat +\[risky: exposes a credential\] --grant fs:ro:`, shown)
	assert.Contains(t, shown, "$ ./app\nhello\n")
	assert.NotContains(t, shown, "DECOY KEY")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}
