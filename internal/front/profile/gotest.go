package profile

import (
	"path/filepath"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
)

// TestRun returns what a test binary needs if go test has started it, by -exec: its own directory of the
// build, where it writes its coverage and its log, and the other packages' descriptions of their coverage.
func TestRun(argv []string) grant.Grant {
	if len(argv) == 0 || !strings.HasSuffix(argv[0], ".test") || !filepath.IsAbs(argv[0]) {
		return grant.Grant{}
	}
	own := filepath.Dir(argv[0])
	build := filepath.Dir(own)
	if !strings.HasPrefix(filepath.Base(build), "go-build") || !strings.HasPrefix(filepath.Base(own), "b") {
		return grant.Grant{}
	}
	// A path that is too long for a spec is left to be denied.
	g, _ := grant.Parse(policy.ReadAccess.Spec(build), policy.WriteAccess.Spec(own))
	return g
}
