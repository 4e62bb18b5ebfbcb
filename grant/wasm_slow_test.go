//go:build slow

package grant_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuildsForWasm(t *testing.T) {
	for _, goos := range []string{"js", "wasip1"} {
		cmd := exec.CommandContext(t.Context(), "go", "build", ".")
		cmd.Env = append(os.Environ(), "GOOS="+goos, "GOARCH=wasm")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", goos, output)
	}
}
