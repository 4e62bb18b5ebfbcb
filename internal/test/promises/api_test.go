package promises

import (
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// namesInternal matches a line that no other module can use, and that is therefore not promised.
var namesInternal = regexp.MustCompile(`\binternal[/.]`)

// broken returns the promised lines of an earlier listing that the packages no longer bear out.
func broken(earlier []string, public []*types.Package) (lost []string) {
	today := listAPI(public, earlier)
	for _, line := range earlier {
		onValue := strings.Replace(line, "method (*", "method (", 1) // a pointer has these too
		if !namesInternal.MatchString(line) && !slices.Contains(today, line) && !slices.Contains(today, onValue) {
			lost = append(lost, line)
		}
	}
	return lost
}

// readAPI returns the lines of a release's listing that hold on one system.
func readAPI(t *testing.T, release, goos string) (lines []string) {
	for _, line := range readLines(t, release+"/api.txt") {
		where, text, _ := strings.Cut(line, "\t")
		require.Contains(t, append([]string{"all"}, systems...), where)
		if where == "all" || where == goos {
			lines = append(lines, text)
		}
	}
	require.NotEmpty(t, lines)
	return lines
}

func TestGoAPI(t *testing.T) {
	t.Parallel()
	for _, goos := range systems {
		t.Run(goos, func(t *testing.T) {
			t.Parallel()
			public := loadPublic(t, checkout, goos)
			forEachRelease(t, func(t *testing.T, release string) {
				for _, line := range broken(readAPI(t, release, goos), public) {
					t.Errorf("removed or changed: %s", line)
				}
			})
		})
	}
}

// The comparer skips a line that names an internal type, so a recorded API must have no such line.
func TestSupportedAPIIsPromisedWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, line := range readLines(t, release+"/api.txt") {
			assert.NotRegexp(t, namesInternal, line)
		}
	})
}
