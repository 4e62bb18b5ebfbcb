package overlay

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/overlay/seed"
	"github.com/contain/contain/session"
)

// fill has the seeds serve an outermost session, and all the sessions in it.
func (all seeds) fill(s *session.Session) {
	hooks := seccomp.HooksOf(s)
	hooks.Filler, hooks.Openers = all, append(hooks.Openers, all.openCopy)
}

// of returns the innermost seed of a path that the session may write, or nil.
func (all seeds) of(s *session.Session, o *resolve.Object) (found *seed.Seed) {
	for _, each := range all {
		isInner := found == nil || len(each.Dir) > len(found.Dir)
		if isInner && resolve.Within(o.Path, each.Dir) && s.Policy.CanWrite(o.Path) {
			found = each
		}
	}
	return found
}

// Fetch implements seccomp.Filler.
func (all seeds) Fetch(s *session.Session, o *resolve.Object) bool {
	found := all.of(s, o)
	return found != nil && found.Fetch(o.Path, s.Policy.HidesContents)
}

// Fill implements seccomp.Filler.
func (all seeds) Fill(s *session.Session, dir *resolve.Object) {
	if found := all.of(s, dir); found != nil {
		found.Fill(dir.Path, s.Policy.HidesContents)
	}
}

// openCopy has the supervisor open a seed's copy for writing, since only an open that succeeds claims the copy.
func (all seeds) openCopy(c seccomp.Opening) func() trap.Reply {
	o := &c.Object
	found := all.of(c.Session, o)
	if found == nil || c.Kind != esauth.Write || !o.Stat().Is(unix.S_IFREG) || !found.IsCopy(o.Path) {
		return nil
	}
	return func() (reply trap.Reply) {
		found.Claim(o.Path, func() bool {
			reply = c.AsUsual()
			return reply.Errno == 0
		})
		return reply
	}
}
