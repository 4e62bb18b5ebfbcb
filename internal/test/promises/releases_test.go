// Package promises holds today's code to what each release offered and wrote.
// Each folder of testdata is one release: see testdata/README.md.
package promises

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../../.."

// forEachRelease runs a subtest on the folder of each release.
func forEachRelease(t *testing.T, test func(t *testing.T, release string)) {
	entries, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.DirExists(t, "testdata/c2b049f", "the first release")
	for _, entry := range entries {
		if entry.IsDir() {
			t.Run(entry.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", entry.Name())) })
		}
	}
}

// readLines refuses an empty file, which would promise nothing.
func readLines(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NotEmpty(t, text, file)
	return splitLines(string(text))
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}
