// Package widen adds to the grant of a running session, and takes additions back.
//
// The floor cannot be changed, so it goes on refusing what is added. The supervisor makes each such
// call itself, on the handle that it checked, and so a race can win nothing.
package widen

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/session"
)

// maxAdditions bounds the facets and exceptions of one session.
const maxAdditions = 1024

// Change is what the user asks for. It never comes from inside a session.
type Change struct {
	Revokes bool `json:",omitempty"`
	// Specs have absolute paths. Unguard has patterns, as at launch.
	Specs, Unguard job.Texts
	// Protect are the guards that the new trees would have had at launch.
	Protect []job.Guard `json:",omitempty"`
}

// Widener keeps the additions of an outermost session.
type Widener struct {
	Job *job.Job
	// Lacking returns what a child session asked for, and did not get.
	Lacking func(*session.Session) grant.Grant
	// CanRun reports whether the floor lets the session load a file.
	CanRun func(*resolve.Object) bool

	mu      sync.Mutex
	facets  []policy.Addition
	unguard []string
}

// Fixed is the error for a plan that cannot be widened.
func Fixed(p *plan.Plan) error {
	return fmt.Errorf("this session's grant cannot change: %s", p.WhyFixed())
}

// Apply makes all of a change, or none of it.
func (w *Widener) Apply(c Change) (done esauth.Change, err error) {
	if !w.Job.Plan.CanWiden {
		return done, Fixed(w.Job.Plan)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	asked, err := grant.Parse(c.Specs...)
	if err != nil {
		return done, err
	}
	facets, unguard := slices.Clone(w.facets), slices.Clone(w.unguard)
	done = esauth.Change{Action: esauth.Added, Unguard: c.Unguard}
	if c.Revokes {
		done.Action = esauth.Revoked
		if facets, done.Specs, err = without(facets, asked); err == nil {
			unguard, err = withoutPatterns(unguard, c.Unguard)
		}
	} else {
		facets, done.Specs, err = w.with(facets, asked)
		unguard = slices.Compact(slices.Sorted(slices.Values(append(unguard, c.Unguard...))))
	}
	if err != nil {
		return done, err
	} else if len(facets)+len(unguard) > maxAdditions {
		return done, fmt.Errorf("a session may have %d additions", maxAdditions)
	}
	root := w.Job.Session
	pins, err := exec.PinEntries(grantOf(facets), w.Job.Request.Search(resolve.Find), root.Programs.Pins())
	if err != nil {
		return done, err
	}
	applyGuards, err := w.prepareGuards(facets, unguard, c.Protect)
	if err != nil {
		return done, err
	}
	// A tree must not be open for a moment without its guards.
	if !c.Revokes {
		applyGuards()
	}
	w.facets, w.unguard = facets, unguard
	w.spread(root, facets, pins, root.Family(), &done)
	if c.Revokes {
		applyGuards()
	}
	w.Job.MakeWays()
	return done, nil
}

func grantOf(additions []policy.Addition) grant.Grant {
	facets := make([]grant.Facet, len(additions))
	for i, a := range additions {
		facets[i] = a.Facet
	}
	return grant.New(facets...)
}

func (w *Widener) with(all []policy.Addition, asked grant.Grant) (_ []policy.Addition, specs []string, err error) {
	for _, facet := range asked.Facets() {
		a, err := policy.AnchorAddition(facet)
		if err != nil {
			return nil, nil, err
		}
		if err := w.admit(a); err != nil {
			return nil, nil, fmt.Errorf("cannot add %s: %w", facet, err)
		}
		all = append(slices.DeleteFunc(all, func(old policy.Addition) bool { return old.Facet == a.Facet }), a)
		specs = append(specs, a.Facet.String())
	}
	return all, specs, nil
}

// without takes back each addition that a facet covers.
func without(all []policy.Addition, asked grant.Grant) (_ []policy.Addition, specs []string, err error) {
	for _, facet := range asked.Facets() {
		resolved, _ := policy.AnchorAddition(facet) // its path may have gone
		before := len(all)
		all = slices.DeleteFunc(all, func(a policy.Addition) bool {
			isMeant := facet.Covers(a.Facet) || resolved.Facet == a.Facet
			if isMeant {
				specs = append(specs, a.Facet.String())
			}
			return isMeant
		})
		if len(all) == before {
			return nil, nil, fmt.Errorf("%s is not among the additions, which are %q; what was granted at the start cannot be taken back", facet, grantOf(all).Specs())
		}
	}
	return all, specs, nil
}

func withoutPatterns(all, patterns []string) ([]string, error) {
	for _, pattern := range patterns {
		if !slices.Contains(all, pattern) {
			return nil, fmt.Errorf("--unguard %s is not among the exceptions that were added, which are %q", pattern, all)
		}
	}
	return slices.DeleteFunc(all, func(pattern string) bool { return slices.Contains(patterns, pattern) }), nil
}

func (w *Widener) prepareGuards(facets []policy.Addition, unguard []string, protect []job.Guard) (apply func(), err error) {
	guards := w.Job.Session.Policy.Guards
	if guards == nil && len(unguard) > 0 {
		return nil, errors.New("the session has no guard to lift")
	} else if guards == nil {
		return func() {}, nil
	}
	var trees []string
	for _, a := range facets {
		if a.Anchor != nil {
			trees = append(trees, a.Anchor.Path)
		}
	}
	// The new patterns join the lists that the session started with, so both are numbered together.
	atLaunch := w.Job.Request.Guards
	rules := job.RulesOf(slices.Concat(atLaunch, protect))[len(atLaunch):]
	rules = slices.DeleteFunc(rules, func(r guard.Rule) bool { return r.Kind != guard.Protect })
	for _, pattern := range unguard {
		rules = append(rules, guard.Rule{Kind: guard.Unguard, Pattern: pattern, Origin: policy.OriginAddition})
	}
	return guards.Later(trees, rules)
}

// spread gives a session its additions, and each of its children the part of them that it asked for.
func (w *Widener) spread(s *session.Session, facets []policy.Addition, pins *exec.Pins, family []*session.Session, done *esauth.Change) {
	before := s.Policy.Now().Grant
	s.Policy.SetAdditions(facets)
	s.Programs.Repin(s.Policy, s.Programs.Pins().With(pins))
	if s.Parent != nil {
		hasChanged := s.Follows || !before.Equal(s.Policy.Now().Grant)
		done.Children = append(done.Children, esauth.ChildChange{Session: s.ID, IsPrograms: s.IsChildren(), HasChanged: hasChanged})
	}
	for _, child := range family {
		switch {
		case child.Parent != s:
		case child.Follows:
			w.spread(child, facets, pins, family, done)
		default:
			w.spread(child, narrowed(facets, w.Lacking(child)), pins, family, done)
		}
	}
}

func narrowed(facets []policy.Addition, asked grant.Grant) (part []policy.Addition) {
	for _, facet := range grantOf(facets).Attenuate(asked).Facets() {
		// A child's path that is a symlink could lead anywhere.
		if a, err := policy.AnchorAddition(facet); err == nil && a.Facet == facet {
			part = append(part, a)
		}
	}
	return part
}
