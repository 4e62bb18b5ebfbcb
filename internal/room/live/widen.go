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

// additions are the facets that the user has added, and the patterns whose guards the user has lifted.
type additions struct {
	facets []policy.Addition
	lifted []string
}

// apply makes all of a change, or none of it. The caller holds r.mu.
func (r *room) apply(c job.Change) (done esauth.Change, err error) {
	asked, err := grant.Parse(c.Specs...)
	if err != nil {
		return done, err
	}
	next := additions{slices.Clone(r.facets), slices.Clone(r.lifted)}
	done = esauth.Change{Action: esauth.Added, Unguard: c.Lifted}
	edit := r.add
	if c.Revokes {
		done.Action, edit = esauth.Revoked, revoke
	}
	if done.Specs, err = edit(&next, asked, c.Lifted); err != nil {
		return done, err
	} else if len(next.facets)+len(next.lifted) > maxAdditions {
		return done, fmt.Errorf("a session may have %d additions", maxAdditions)
	}
	pins, err := exec.PinEntries(grantOf(next.facets), r.Request.Search(resolve.Find), r.Session.Programs.Pins())
	if err != nil {
		return done, err
	}
	restrict, err := r.Hooks.Restrict(treesOf(next.facets), next.lifted, c.Rules)
	if err != nil {
		return done, err
	}
	// A tree must not be open for a moment without its guards.
	if c.Revokes {
		defer restrict()
	} else {
		restrict()
	}
	r.additions = next
	done.Children = spread(r.Session.Family(), r.Session, next.facets, pins)
	return done, nil
}

func grantOf(additions []policy.Addition) grant.Grant {
	facets := make([]grant.Facet, len(additions))
	for i, a := range additions {
		facets[i] = a.Facet
	}
	return grant.New(facets...)
}

// add returns the specs of the facets as they are anchored.
func (r *room) add(all *additions, asked grant.Grant, lifted []string) (specs []string, err error) {
	for _, facet := range asked.Facets() {
		a, err := policy.AnchorAddition(facet)
		if err != nil {
			return nil, err
		}
		if err := r.admit(a); err != nil {
			return nil, fmt.Errorf("cannot add %s: %w", facet, err)
		}
		all.facets = slices.DeleteFunc(all.facets, func(old policy.Addition) bool { return old.Facet == a.Facet })
		all.facets, specs = append(all.facets, a), append(specs, a.Facet.String())
	}
	all.lifted = slices.Compact(slices.Sorted(slices.Values(append(all.lifted, lifted...))))
	return specs, nil
}

// revoke takes back each addition that a facet covers, and returns the specs of those additions.
func revoke(all *additions, asked grant.Grant, lifted []string) (specs []string, err error) {
	for _, facet := range asked.Facets() {
		resolved, _ := policy.AnchorAddition(facet) // the facet's path may have gone
		before := len(specs)
		all.facets = slices.DeleteFunc(all.facets, func(a policy.Addition) bool {
			isMeant := facet.Covers(a.Facet) || resolved.Facet == a.Facet
			if isMeant {
				specs = append(specs, a.Facet.String())
			}
			return isMeant
		})
		if len(specs) == before {
			return nil, fmt.Errorf("%s is not among the additions, which are %q; "+
				"what was granted at the start cannot be taken back", facet, grantOf(all.facets).Specs())
		}
	}
	for _, pattern := range lifted {
		if !slices.Contains(all.lifted, pattern) {
			const format = "%s %s is not among the exceptions that were added, which are %q"
			return specs, option.Errorf(format, option.Unguard, pattern, all.lifted)
		}
	}
	all.lifted = slices.DeleteFunc(all.lifted, func(pattern string) bool { return slices.Contains(lifted, pattern) })
	return specs, nil
}

// spread gives a session its additions, and each of its children the part of them that the child asked for.
// It returns what has become of each child session.
func spread(
	family []*session.Session, s *session.Session, facets []policy.Addition, pins *exec.Pins,
) (all []esauth.ChildChange) {
	before := s.Policy.Now().Grant
	s.Policy.SetAdditions(facets)
	s.Programs.Repin(s.Policy, s.Programs.Pins().With(pins))
	if s.Parent != nil {
		hasChanged := s.Follows || !before.Equal(s.Policy.Now().Grant)
		all = []esauth.ChildChange{{Session: s.ID, IsPrograms: s.IsChildren(), HasChanged: hasChanged}}
	}
	for _, child := range family {
		if child.Parent == s {
			all = append(all, spread(family, child, shareOf(child, facets), pins)...)
		}
	}
	return all
}

func shareOf(child *session.Session, facets []policy.Addition) (part []policy.Addition) {
	if child.Follows {
		return facets
	}
	for _, facet := range grantOf(facets).Attenuate(child.Lacking).Facets() {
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
