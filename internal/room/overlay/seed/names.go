package seed

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// OnlySeparator comes between a seed's source and its Names in a profile.
const OnlySeparator = " only: "

// Names says which paths beneath a source are handed over. It is patterns, separated by spaces. A path must match
// one of them, and none of those that start with "!". With no pattern to match, every path does.
type Names string

func (n Names) Check() error {
	for pattern := range strings.FieldsSeq(string(n)) {
		if !doublestar.ValidatePattern(strings.TrimPrefix(pattern, "!")) {
			return fmt.Errorf("%q is not a pattern", pattern)
		}
	}
	return nil
}

// Include reports whether a path, which starts from the source, is handed over.
func (n Names) Include(name string) bool {
	matchesOne, needsOne := false, false
	for pattern := range strings.FieldsSeq(string(n)) {
		if !strings.HasPrefix(pattern, "!") {
			matchesOne, needsOne = matchesOne || doublestar.MatchUnvalidated(pattern, name), true
		}
	}
	return (matchesOne || !needsOne) && !n.Exclude(name)
}

// Exclude reports whether a path matches a pattern that starts with "!".
func (n Names) Exclude(name string) bool {
	for pattern := range strings.FieldsSeq(string(n)) {
		if pattern[0] == '!' && doublestar.MatchUnvalidated(pattern[1:], name) {
			return true
		}
	}
	return false
}
