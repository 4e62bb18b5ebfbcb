package job

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// These bound one session's grant. Fewer net facets are allowed, since narrowing a grant can make a net facet for each
// pair of a parent's and a child's.
const (
	maxFacets    = 16384
	MaxNetFacets = 1024
)

// GrantPath is for a room's Open. It grants a path, if that exists, to the command and to its programs.
func (j *Job) GrantPath(access policy.Access, path string, role policy.Role, origin string) {
	j.extras = appendPath(j.extras, access, path, role, origin)
}

// PathsGrantedAs returns the paths that GrantPath was given with a role.
// A child session's policy has no root for a path that a wider facet covers.
func (j *Job) PathsGrantedAs(role policy.Role) (paths []string) {
	for _, wish := range j.extras {
		if wish.Role == role {
			paths = append(paths, wish.Facet.Path())
		}
	}
	return paths
}

// GrantToBoth is for a room's Open. It grants some facets to the command and to its programs.
func (j *Job) GrantToBoth(g grant.Grant, origin string) {
	j.extras = append(j.extras, policy.WishesFor(g.Facets(), policy.RoleUser, origin, false)...)
}

// GrantToCommand is for a room's Open. It grants some facets to the command alone.
func (j *Job) GrantToCommand(g grant.Grant, origin string) {
	j.own = append(j.own, FacetsOf(g, policy.RoleUser, origin, false))
}

func appendPath(all []policy.Wish, access policy.Access, path string, role policy.Role, origin string) []policy.Wish {
	facets, _ := grant.ParseSpec(access.Spec(path)) // too long a path is left to be denied
	return append(all, policy.WishesFor(facets, role, origin, true)...)
}

// appendProgram grants reading a program. The file must be executable, since ./run.sh could be a symlink to a key.
func (j *Job) appendProgram(wishes []policy.Wish, pin exec.Pin, origin string) []policy.Wish {
	if !j.Request.ReadPrograms || pin.File == "" {
		return wishes
	}
	st, err := resolve.Lstat(pin.File)
	if err != nil || !st.Is(unix.S_IFREG) || st.Mode&0o111 == 0 {
		return wishes
	}
	if filepath.Clean(pin.Found) == pin.Found && filepath.IsAbs(pin.Found) {
		return appendPath(wishes, policy.ReadAccess, pin.Found, policy.RoleProgram, origin)
	}
	return appendPath(wishes, policy.ReadAccess, pin.File, policy.RoleProgram, origin)
}

func parseWishes(groups []Facets) (wishes []policy.Wish, programs grant.Grant, err error) {
	var execFacets []grant.Facet
	netFacets := 0
	for _, group := range groups {
		g, err := group.grant()
		if err != nil {
			return nil, programs, err
		}
		facets := g.Facets()
		wishes = append(wishes, policy.WishesFor(facets, group.Role, string(group.Origin), group.Optional)...)
		for _, facet := range facets {
			if facet.Kind() == grant.Exec {
				execFacets = append(execFacets, facet)
			} else if facet.Kind() == grant.Net {
				netFacets++
			}
		}
		if len(wishes) > maxFacets || netFacets > MaxNetFacets {
			return nil, programs, fmt.Errorf("a grant may have %d facets, %d of them net", maxFacets, MaxNetFacets)
		}
	}
	return wishes, grant.New(execFacets...), nil
}

func (j *Job) newSession(id string, groups []Facets, parent *session.Session) (*session.Session, error) {
	wishes, programs, err := parseWishes(groups)
	if err != nil {
		return nil, err
	}
	for _, wish := range wishes {
		scheme := wish.Facet.Endpoint().Scheme
		if scheme != "" && policy.WithDefaultPort(wish.Facet).Endpoint().Port == 0 {
			j.Warnf("%s means every port, since %s has no default one; add :PORT to grant just one", wish.Facet, scheme)
		}
	}
	var outer *policy.Policy
	var outerPins *exec.Pins
	if parent != nil {
		outer, outerPins = parent.Policy, parent.Programs.Pins()
		programs = outer.Grant.Attenuate(programs)
	}
	pins, err := exec.PinEntries(programs, j.search, outerPins)
	if err != nil {
		return nil, err
	}
	wishes = append(wishes, j.extras...)
	names := slices.Sorted(maps.Keys(pins.All()))
	for _, name := range names {
		wishes = j.appendProgram(wishes, pins.All()[name], policy.OriginPin)
	}
	p, dropped, err := policy.Anchor(wishes, j.Request.Hardlinks, j.Find, outer)
	if err != nil {
		return nil, err
	}
	j.warnDropped(dropped, p, outer)
	for _, name := range names {
		if pins.All()[name].Replaceable(p) {
			j.Warnf("the allowed program %q lies where the command can overwrite it", name)
		}
	}
	rules := exec.NewRules(p, pins)
	return &session.Session{ID: id, Parent: parent, Policy: p, Programs: rules, Lacking: grantOf(dropped)}, nil
}

func grantOf(wishes []policy.Wish) grant.Grant {
	facets := make([]grant.Facet, len(wishes))
	for i, wish := range wishes {
		facets[i] = policy.WithDefaultPort(wish.Facet)
	}
	return grant.New(facets...)
}

func (j *Job) warnDropped(dropped []policy.Wish, p, outer *policy.Policy) {
	var specs []string
	for _, wish := range dropped {
		// Optional paths are many, and may not even exist.
		if !wish.Optional || wish.Facet.Kind() != grant.FS {
			specs = append(specs, wish.Facet.String())
		}
	}
	if len(specs) > 0 {
		j.Warnf("dropped or narrowed, as the parent session lacks it: %s", strings.Join(specs, ", "))
	}
	if outer != nil && policy.LinkedAccess(p.Hardlinks) > policy.LinkedAccess(outer.Hardlinks) {
		j.Warnf("the parent session's %s %s still applies", option.Hardlinks, outer.Hardlinks)
	}
}
