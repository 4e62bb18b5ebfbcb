package changes

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Snapshot is both sides of a held change, as they were at one moment.
type Snapshot struct {
	held.Waiting
	Real, Own held.Side
	// Shown is the real file as sessions see it, and Text is the held version as they do.
	Shown mask.Shown
	Text  string
	// IsMerged says that Text has git's settings as they now are outside, with the held keys.
	IsMerged bool
}

// Snap reads the sides that have at most limit bytes.
func Snap(s *held.Store, w held.Waiting, limit int64) *Snapshot {
	c := &Snapshot{Waiting: w, Real: s.Read(w.Path, limit)}
	if w.File != "" {
		c.Own = s.Read(w.File, limit)
	}
	if c.Shown.Text, c.Text = c.Real.Text, c.Own.Text; w.Mask != "" && c.Real.Kind() == unix.S_IFREG {
		c.Shown = mask.Show(w.Path, w.Mask, c.Real.Text)
	}
	if w.File == s.File(w.Path) && c.Real.State != w.Base {
		if text, isMerged := s.Merged(w.Path, &w.Note); isMerged {
			c.Text, c.IsMerged = text, true
		}
	}
	return c
}

// EffectOf returns what accepting a version would do, and whether only directories are involved.
func EffectOf(w held.Waiting) (_ history.Effect, isDir bool) {
	switch real := held.Lstat(w.Path); {
	case w.Kind == 0:
		return history.Deleted, real.Is(unix.S_IFDIR)
	case real.Mode == 0:
		return history.Added, w.Kind == unix.S_IFDIR
	default:
		return history.Modified, w.Kind == unix.S_IFDIR && real.Is(unix.S_IFDIR)
	}
}

// Patch has no secret of the real file's. It also covers the paths that git apply would refuse, since those are the
// ones that the user most needs to see.
func (c *Snapshot) Patch(root string) (string, error) {
	if err := cmp.Or(c.Real.Err, c.Own.Err); err != nil {
		return "", fmt.Errorf("it cannot be shown: %w", err)
	}
	sideOf := func(s held.State, text string) side {
		switch s.Kind() {
		case unix.S_IFLNK:
			return side{"120000", []byte(text)}
		case unix.S_IFREG:
			return side{gitMode(s.Mode), []byte(text)}
		}
		return side{}
	}
	name := strings.TrimPrefix(c.Path, root+"/")
	before, after := sideOf(c.Real.State, c.Shown.Text), sideOf(c.Own.State, c.Text)
	if c.Real.Kind() != c.Own.Kind() {
		return filePatch(name, before, side{}) + filePatch(name, side{}, after), nil
	}
	return filePatch(name, before, after), nil
}

// Keys returns the git settings that differ, if the file has such.
func (c *Snapshot) Keys() []string {
	if c.Mask != mask.GitConfig {
		return nil
	}
	before, _ := gitdata.ParseConfig(c.Shown.Text) // the patch shows what cannot be parsed
	after, _ := gitdata.ParseConfig(c.Text)
	return gitdata.ChangedKeys(before, after)
}
