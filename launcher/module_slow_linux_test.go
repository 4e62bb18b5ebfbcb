//go:build slow

package launcher_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestToolsSeparateModule(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this host lacks a C compiler, which -race needs")
	}
	// Go completes a copy of its go.mod, so that it need not follow this module's dependencies.
	dir := t.TempDir()
	for _, name := range []string{"../testdata/consumer/go.mod", "../go.sum"} {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(name)), text, 0o600))
	}
	for _, run := range [][]string{{"CGO_ENABLED=1", "-race", "-run=Parallel"}, {"CGO_ENABLED=0", "-run=InARow"}} {
		args := []string{"test", "-count=1", "-v", "-mod=mod", "-modfile=" + dir + "/go.mod"}
		test := exec.Command("go", append(args, run[1:]...)...)
		test.Dir, test.Env = "../testdata/consumer", append(os.Environ(), run[0], "GOWORK=off")
		out, err := test.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "--- PASS")
		t.Logf("%s", out)
	}
}
