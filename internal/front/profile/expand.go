package profile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

// Expand parses a spec as a person writes it: the path may start with ~, or be relative to dir.
func Expand(spec, dir string) ([]grant.Facet, error) {
	for _, prefix := range []string{"fs:ro:", "fs:rw:"} {
		if path, ok := strings.CutPrefix(spec, prefix); ok && path != "" {
			absolute, err := Absolute(path, dir)
			if err != nil {
				return nil, &grant.SpecError{Spec: spec, Reason: err.Error()}
			}
			return grant.ParseSpec(prefix + absolute)
		}
	}
	return grant.ParseSpec(spec)
}

// Absolute expands ~ and returns a clean absolute path that names the same file.
func Absolute(path, dir string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case first == "~":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = home + "/" + rest
	case strings.HasPrefix(first, "~"):
		return "", errors.New("~name is not expanded; write the full path, or ./~name for a file of that name")
	case first != "":
		path = dir + "/" + path
	}
	// After a symlink, ".." does not lead where the text suggests.
	if slices.Contains(strings.Split(path, "/"), "..") {
		if o := resolve.Describe(path); o != nil {
			return o.Path, nil
		}
	}
	return filepath.Clean(path), nil
}
