package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/overlay/seed"
	"github.com/contain/contain/session"
)

// Ready sets the hooks that only Linux has. The seeds of an outermost session serve all the sessions in it.
// A child session has no seeds of its own, since it could name any source.
func (r *room) Ready() error {
	for s := r.Session; s != nil; s = s.Children {
		if s.Policy.Mapper != nil || s.Policy.Layer != nil {
			keepNames(s)
		}
	}
	if hooks := seccomp.HooksOf(r.Session); !r.IsChild() {
		hooks.Calls, hooks.Openers = append(hooks.Calls, addListings), append(hooks.Openers, openMerged)
	}
	if r.IsChild() || !r.Plan.Traps.SeesFiles() {
		return nil
	}
	all := session.State[seeds](r.Session)
	for _, asked := range r.settings.Seeds {
		if placed := r.placeSeed(asked); placed != nil {
			*all = append(*all, placed)
		}
	}
	if *all != nil {
		hooks := seccomp.HooksOf(r.Session)
		hooks.Filler, hooks.Openers = *all, append(hooks.Openers, all.openCopy)
	}
	return nil
}

// placeSeed returns nil for a seed that the session cannot have.
func (r *room) placeSeed(asked Seed) *seed.Seed {
	p := r.Session.Policy
	cache, source := r.Find.Describe(string(asked.Dir)), r.Find.Describe(string(asked.From))
	// A source that has been deleted still counts, so that its copies go too.
	if cache == nil || source == nil || source.Exists() && !source.IsDir() {
		return nil
	}
	dir := p.Locate(cache.Path, "")
	mayBePlanted := slices.ContainsFunc(cache.Symlinks, p.CanWrite) // by an earlier run
	if mayBePlanted || dir == source.Path || !p.CanWrite(dir) {
		return nil
	}
	only, origin := seed.Names(asked.Only), string(asked.Origin)
	return &seed.Seed{Dir: dir, Source: source.Path, Lists: asked.Lists, Only: only, Origin: origin}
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
