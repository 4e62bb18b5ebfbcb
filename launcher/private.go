package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
)

// placePrivate gives each private directory a place that lasts with the project, and says which the report looks at.
func (c converter) placePrivate() error {
	private := c.rooms.Overlay.Private
	if private == nil {
		return nil
	}
	root, isKept := project.Root(string(c.req.Dir)), false
	// A user may look for what a program has left in these. What it leaves in a cache or a state directory is its own.
	watched := []string{
		project.EnvDir("XDG_CONFIG_HOME", ".config"), project.EnvDir("XDG_DATA_HOME", ".local/share"),
	}
	for i := range private {
		p := &private[i]
		dir := filepath.Clean(string(p.Dir))
		if !filepath.IsAbs(dir) {
			continue
		} else if dir != "/tmp" && resolve.Canonical(dir) == resolve.Canonical("/tmp") {
			dir = "/tmp"
		}
		p.IsTemporary = dir == "/tmp" || dir == "/var/tmp"
		p.NamesNew = p.IsTemporary || slices.Contains(watched, dir)
		if dir == "/tmp" && c.inSession {
			continue // Nothing would ever remove the old files of a child session.
		}
		p.Store = job.Text(project.Store(root, dir))
		if p.Store == "" || c.isDry {
			continue
		}
		// Without a place the directory ends with the session. That will do for /tmp, a profile or a child session.
		switch err := project.MakeStore(root, dir); {
		case err == nil:
			isKept = true
		case p.IsTyped && !c.inSession && dir != "/tmp":
			return fmt.Errorf("cannot keep the private %s: %w", dir, err)
		default:
			p.Store = os.DevNull // The room finds that this is no directory, and warns.
		}
	}
	if isKept {
		_ = project.NoteUse(project.States(), root) // The note serves only contain cache.
	}
	return nil
}
