package seccomp

import (
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
)

// keepsReplies is the first Landlock version that only kernels from 6.17 have.
// Older ones drop a reply that crosses a signal, and restart the call.
const keepsReplies landlock.ABI = 8

// stillWaits reports whether the caller waits for an action that is about to be
// taken, and sees to it that it will not ask for the same one again.
func (c *call) stillWaits() bool {
	if c.repeatable || c.source.config.ABI >= keepsReplies {
		return c.source.listener.Waiting(c.ID)
	}
	return c.source.listener.Hold(c.ID)
}

// inMovedTree reports whether o is granted by the path of a directory that is no
// longer there. Landlock would refuse it, and so must whoever acts in the kernel's place.
func (c *call) inMovedTree(o *resolve.Object) bool {
	if o == nil || c.event.Held != policy.NoAccess || c.sandbox.session.Advisory {
		return false
	}
	for s := c.sandbox.session; s != nil; s = s.Parent {
		if root := s.Policy.Reach(o.Path).Root; root != nil && root.Anchor != nil && root.Anchor.IsDir() && root.Replaced() {
			return true
		}
	}
	return false
}
