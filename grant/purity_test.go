package grant_test

import (
	"go/build"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsNothingThatTouchesTheSystem(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	pure := []string{
		"errors", "fmt", "net/netip", "path", "slices", "strconv", "strings", "unicode",
		"github.com/google/shlex", "github.com/contain/contain/internal/lib/option",
	}
	require.Subset(t, pure, pkg.Imports)
}
