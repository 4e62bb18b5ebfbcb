package held

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/lib/mask"
)

// Donor returns the other masked file from which a held text seems to have been copied, or "". A placeholder tells
// nothing of its value, so two files may show the same one for different secrets. After cp .env.production .env, the
// real values of .env would then be the wrong ones to put back.
func (s *Store) Donor(canonical string, f mask.Format, text string) (donor string) {
	real, _ := ReadText(canonical)
	shown, _ := mask.Apply(f, real)
	own, _, _ := mask.Restore(f, real, text)
	if own == text {
		return ""
	}
	copies := s.Dir + copiesDir
	// A directory that cannot be read has no file that a session has seen.
	_ = filepath.WalkDir(copies, func(name string, entry fs.DirEntry, err error) error {
		other := strings.TrimPrefix(name, copies)
		if err != nil || !entry.IsDir() || other == canonical {
			return nil //nolint:nilerr // See above.
		}
		theirs, _ := ReadText(other)
		masked, _ := mask.Apply(f, theirs)
		if apart := distance(text, masked); masked == theirs || apart > 0 && apart >= distance(text, shown) {
			return nil
		} else if restored, _, _ := mask.Restore(f, theirs, text); restored != own && restored != text {
			donor = other
			return filepath.SkipAll
		}
		return nil
	})
	return donor
}

// distance counts the lines that one text has and the other lacks.
func distance(a, b string) (lines int) {
	surplus := map[string]int{}
	for line := range strings.Lines(a) {
		surplus[line]++
	}
	for line := range strings.Lines(b) {
		surplus[line]--
	}
	for _, n := range surplus {
		lines += max(n, -n)
	}
	return lines
}
