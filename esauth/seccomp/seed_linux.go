package seccomp

import (
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/seed"
)

// seedOf returns the innermost seed of a path that the session may write, or nil.
func (c *call) seedOf(o *resolve.Object) (found *seed.Seed) {
	p := c.Session.Policy
	for _, s := range p.Seeds {
		if resolve.Within(o.Path, s.Dir) && (found == nil || len(s.Dir) > len(found.Dir)) && p.CanWrite(o.Path) {
			found = s
		}
	}
	return found
}

// fetchSeed reports whether a lookup must be made again.
func (c *call) fetchSeed(o *resolve.Object) bool {
	s := c.seedOf(o)
	return s != nil && s.Fetch(o.Path, c.Session.Policy.AllGuards.HidesFile)
}

// fillSeed comes before a directory is opened.
func (c *call) fillSeed(dir *resolve.Object) {
	if s := c.seedOf(dir); s != nil {
		s.Fill(dir.Path, c.Session.Policy.AllGuards.HidesFile)
	}
}

// claimSeed comes before a file is opened for writing.
func (c *call) claimSeed(file *resolve.Object) {
	if s := c.seedOf(file); s != nil && file.Exists() {
		s.Claim(file.Path)
	}
}
