package guard

import "github.com/contain/contain/internal/lib/pattern"

// later is what the user has changed since the session started.
type later struct {
	exceptions pattern.Index
	granted    []string
}

// prepareLater prepares a change of the session: the added trees, in which the guards that go by name are to apply too,
// and rules that lift, protect or hold. The function apply replaces the earlier trees and exceptions, and keeps the
// earlier rules that protect or hold.
func (s *Set) prepareLater(granted []string, rules []pattern.Rule) (apply func(), err error) {
	l := &later{granted: granted}
	var protecting, negated []pattern.Glob
	for _, r := range rules {
		if err := r.Check(); err != nil {
			return nil, err
		}
		g, err := pattern.Anchor(r, s.place.Dir, s.place.Home)
		switch {
		case err != nil:
			return nil, err
		case r.Kind == pattern.Unguard:
			l.exceptions.Add(g)
			s.followBase(g, &l.exceptions)
		case r.IsNegated():
			negated = append(negated, g)
		case r.Kind == pattern.Protect || r.Kind == pattern.Hold:
			protecting = append(protecting, g)
		}
	}
	return func() {
		for _, g := range negated {
			s.leaveOut(g)
		}
		for _, g := range protecting {
			s.addGuard(g)
		}
		s.later.Store(l)
	}, nil
}
