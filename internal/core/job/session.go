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
	"github.com/contain/contain/session"
)

// These bound one session's grant. Net facets have a lower bound, because narrowing
// a grant can make one for each pair of the parent's and the child's.
const (
	maxFacets    = 16384
	maxNetFacets = 1024
)

func appendPath(wishes []policy.Wish, access policy.Access, path, origin string) []policy.Wish {
	facets, _ := grant.ParseSpec(access.Spec(path)) // too long a path is left to be denied
	return append(wishes, policy.WishesFor(facets, origin, true)...)
}

// appendProgram grants reading a program. It must look like one: a project can
// make its ./run.sh a symlink to a key.
func (j *Job) appendProgram(wishes []policy.Wish, pin exec.Pin, origin string) []policy.Wish {
	if !j.Request.ReadPrograms || pin.File == "" {
		return wishes
	}
	if st, err := resolve.Lstat(pin.File); err != nil || !st.Is(unix.S_IFREG) || st.Mode&0o111 == 0 {
		return wishes
	}
	if filepath.Clean(pin.Found) == pin.Found && filepath.IsAbs(pin.Found) {
		return appendPath(wishes, policy.ReadAccess, pin.Found, origin)
	}
	return appendPath(wishes, policy.ReadAccess, pin.File, origin)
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
		wishes = append(wishes, policy.WishesFor(facets, string(group.Origin), group.Optional)...)
		for _, facet := range facets {
			if facet.Kind() == grant.Exec {
				execFacets = append(execFacets, facet)
			} else if facet.Kind() == grant.Net {
				netFacets++
			}
		}
		if len(wishes) > maxFacets || netFacets > maxNetFacets {
			return nil, programs, fmt.Errorf("a grant may have %d facets, %d of them net", maxFacets, maxNetFacets)
		}
	}
	return wishes, grant.New(execFacets...), nil
}

func (j *Job) newSession(id string, groups []Facets, extras []policy.Wish, parent *session.Session) (*session.Session, error) {
	wishes, programs, err := parseWishes(groups)
	if err != nil {
		return nil, err
	}
	for _, wish := range wishes {
		if e := wish.Facet.Endpoint(); e.Scheme != "" && policy.WithDefaultPort(wish.Facet).Endpoint().Port == 0 {
			j.warnf("%s means every port, since %s has no default one; add :PORT to grant just one", wish.Facet, e.Scheme)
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
	wishes = append(wishes, extras...)
	names := slices.Sorted(maps.Keys(pins.All()))
	for _, name := range names {
		wishes = j.appendProgram(wishes, pins.All()[name], policy.OriginPin)
	}
	p, dropped, err := policy.Anchor(wishes, j.Request.Hardlinks, j.setting.Find, outer)
	if err != nil {
		return nil, err
	}
	p.MarkInstalled(j.Request.ToolProfiles)
	j.addLoopback(p, outer)
	if err := j.addNetwork(p, outer); err != nil {
		p.Release()
		return nil, err
	}
	j.warnDropped(dropped, p, outer)
	if j.Session == nil {
		j.Lacking = grantOf(dropped)
	} else {
		j.childrenLack = grantOf(dropped)
	}
	j.warnOfIdleReadOnly(p)
	for _, name := range names {
		if pin := pins.All()[name]; pin.Replaceable(p) {
			j.warnf("the allowed program %q lies where the command can overwrite it", name)
		}
	}
	return &session.Session{ID: id, Parent: parent, Policy: p, Programs: exec.NewRules(p, pins)}, nil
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
		j.warnf("dropped or narrowed, as the parent session lacks it: %s", strings.Join(specs, ", "))
	}
	if outer != nil && policy.LinkedAccess(p.Hardlinks) > policy.LinkedAccess(outer.Hardlinks) {
		j.warnf("the parent session's --hardlinks %s still applies", outer.Hardlinks)
	}
}
