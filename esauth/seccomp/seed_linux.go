package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/overlay/seed"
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

// seedOfCopy returns the seed whose copy is being opened for writing, or nil.
func (c *call) seedOfCopy(op esauth.Operation) *seed.Seed {
	if op != esauth.Write || !c.Object.Stat().Is(unix.S_IFREG) {
		return nil
	}
	if s := c.seedOf(&c.Object); s != nil && s.IsCopy(c.Object.Path) {
		return s
	}
	return nil
}

// openCopy opens a seed's copy for writing. The supervisor performs this, since only an open that succeeds claims the copy.
func (c *call) openCopy(s *seed.Seed) (reply trap.Reply) {
	s.Claim(c.Object.Path, func() bool {
		reply = c.openForCaller()
		return reply.Errno == 0
	})
	return reply
}
