package live

import (
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// maxAdditions bounds the facets and exceptions of one session.
const maxAdditions = 1024

// apply makes all of a change, or none of it. Precondition: mu is held.
func (r *room) apply(c job.Change) (done esauth.Change, err error) {
	asked, err := grant.Parse(c.Specs...)
	if err != nil {
		return done, err
	}
	facets, lifted := slices.Clone(r.facets), slices.Clone(r.lifted)
	done = esauth.Change{Action: esauth.Added, Unguard: c.Lifted}
	if c.Revokes {
		done.Action = esauth.Revoked
		if facets, done.Specs, err = without(facets, asked); err == nil {
			lifted, err = withoutPatterns(lifted, c.Lifted)
		}
	} else {
		facets, done.Specs, err = r.with(facets, asked)
		lifted = slices.Compact(slices.Sorted(slices.Values(append(lifted, c.Lifted...))))
	}
	if err != nil {
		return done, err
	} else if len(facets)+len(lifted) > maxAdditions {
		return done, fmt.Errorf("a session may have %d additions", maxAdditions)
	}
	root := r.Session
	pins, err := exec.PinEntries(grantOf(facets), r.Request.Search(resolve.Find), root.Programs.Pins())
	if err != nil {
		return done, err
	}
	restrict, err := r.Hooks.Restrict(treesOf(facets), lifted, c.Rules)
	if err != nil {
		return done, err
	}
	// A tree must not be open for a moment without its guards.
	if !c.Revokes {
		restrict()
	}
	r.facets, r.lifted = facets, lifted
	r.spread(root, facets, pins, root.Family(), &done)
	if c.Revokes {
		restrict()
	}
	return done, nil
}

func grantOf(additions []policy.Addition) grant.Grant {
	facets := make([]grant.Facet, len(additions))
	for i, a := range additions {
		facets[i] = a.Facet
	}
	return grant.New(facets...)
}

func (r *room) with(all []policy.Addition, asked grant.Grant) (_ []policy.Addition, specs []string, err error) {
	for _, facet := range asked.Facets() {
		a, err := policy.AnchorAddition(facet)
		if err != nil {
			return nil, nil, err
		}
		if err := r.admit(a); err != nil {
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
			return nil, option.Errorf("%s %s is not among the exceptions that were added, which are %q",
				option.Unguard, pattern, all)
		}
	}
	return slices.DeleteFunc(all, func(pattern string) bool { return slices.Contains(patterns, pattern) }), nil
}

// spread gives a session its additions, and each of its children the part of them that it asked for.
func (r *room) spread(s *session.Session, facets []policy.Addition, pins *exec.Pins, family []*session.Session, done *esauth.Change) {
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
			r.spread(child, facets, pins, family, done)
		default:
			r.spread(child, narrowed(facets, child.Lacking), pins, family, done)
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

func treesOf(additions []policy.Addition) (trees []string) {
	for _, a := range additions {
		if a.Anchor != nil {
			trees = append(trees, a.Anchor.Path)
		}
	}
	return trees
}
