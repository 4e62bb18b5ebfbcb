// Package profile finds and loads named sets of facets.
package profile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
)

// System returns what ordinary programs need in order to start and run. A path that a host lacks is to be skipped.
func System() grant.Grant {
	var specs []string
	for _, paths := range [][]string{policy.ProgramTrees, systemFiles, ownLimits(), ownTerminal()} {
		for _, path := range paths {
			specs = append(specs, policy.ReadAccess.Spec(path))
		}
	}
	for _, path := range systemDevices {
		specs = append(specs, policy.WriteAccess.Spec(path))
	}
	return grant.MustParse(specs...)
}

// ownTerminal returns the description of the user's terminal, if that is not among the system's.
func ownTerminal() (files []string) {
	name := os.Getenv("TERM")
	if name == "" || strings.Contains(name, "/") {
		return nil
	}
	dirs := append(filepath.SplitList(os.Getenv("TERMINFO_DIRS")), os.Getenv("TERMINFO"), underHome(".terminfo"))
	for _, dir := range dirs {
		for _, group := range []string{name[:1], fmt.Sprintf("%02x", name[0])} {
			// The file's first bytes are checked, since a contained program could have left a symlink there.
			if file := filepath.Join(dir, group, name); filepath.IsAbs(dir) && isTerminfo(file) {
				files = append(files, file)
			}
		}
	}
	return files
}

func isTerminfo(file string) bool {
	data, _ := readSmall(file)
	return bytes.HasPrefix(data, []byte{0x1a, 0x01}) || bytes.HasPrefix(data, []byte{0x1e, 0x02})
}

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
