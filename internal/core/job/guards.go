package job

import (
	"net"
	"slices"
	"strconv"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
)

// Guard is a rule as it crosses between processes.
type Guard struct {
	Kind            guard.Kind
	Pattern, Origin Text
	// IsReserved is for check, which judges an enclosing session's rules in its own process. No request carries it.
	IsReserved bool `json:"-"`
}

// RulesOf returns guards as the guard package has them. The guards of one origin form a list.
// Lists are numbered from 1, since the reserved rules are list 0.
func RulesOf(guards []Guard) (rules []guard.Rule) {
	lists := map[Text]int{}
	for _, g := range guards {
		if lists[g.Origin] == 0 {
			lists[g.Origin] = len(lists) + 1
		}
		r := guard.Rule{Kind: g.Kind, Pattern: string(g.Pattern), Origin: string(g.Origin)}
		r.List, r.IsReserved = lists[g.Origin], g.IsReserved
		rules = append(rules, r)
	}
	return rules
}

// addGuards gives the command's session its guards. Its programs have them as its descendants.
func (j *Job) addGuards() error {
	req, p := j.Request, j.Session.Policy
	rules, reserved := j.reserve()
	if rules = append(rules, RulesOf(req.Guards)...); len(rules) == 0 {
		return nil
	}
	place := guard.Place{
		Reserved: reserved,
		Dir:      j.canonical(string(req.Dir)), Home: j.canonical(string(req.Home)), Temp: j.stores(),
		Writable:  p.CanWrite,
		IsPrivate: func(canonical string) bool { return p.Locate(canonical, "") != canonical },
		Connects: func(host string, port uint16) bool {
			wanted, err := policy.ParseHost(net.JoinHostPort(host, strconv.Itoa(int(port))))
			if err != nil {
				return false
			}
			_, isAllowed := p.AllowsNet(grant.Connect, wanted.Endpoint())
			return isAllowed
		},
	}
	if j.TempDir != "" {
		place.Temp = append(place.Temp, j.TempDir)
	}
	if caches := j.canonical(string(req.Unguarded)); req.Unguarded != "" && !resolve.Within(place.Dir, caches) {
		place.Temp = append(place.Temp, caches)
	}
	for _, entry := range p.Entries {
		switch {
		case entry.Facet.Kind() != grant.FS || entry.Origin == policy.OriginSystem:
		case slices.Contains(req.ToolProfiles, entry.Origin):
			place.Tools = append(place.Tools, entry.Facet.Path())
		default:
			place.Granted = append(place.Granted, entry.Facet.Path())
		}
	}
	guards, err := guard.New(rules, place)
	if err == nil && guards == nil {
		j.warnf("--unguard has no effect: the session has no guard of its own, and cannot lift one of its parent's")
	}
	p.SetGuards(guards)
	return err
}

func (j *Job) canonical(name string) string {
	if o := j.setting.Find.Describe(name); o != nil {
		return o.Path
	}
	return name
}

// warnOfIdleReadOnly tells the user who expects an fs:ro to take a path out of an fs:rw.
func (j *Job) warnOfIdleReadOnly(s *policy.Policy) {
	for _, entry := range s.Entries {
		isTyped := entry.Origin == policy.OriginGrant || entry.Origin == policy.OriginChildren
		if !isTyped || entry.Facet.Mode() != grant.ReadOnly {
			continue
		}
		name := entry.Facet.Path()
		if root := s.Reach(name).Root; root != nil && root.Access == policy.WriteAccess && resolve.Within(resolve.Dir(name), root.Path) {
			j.warnf("%s has no effect inside %s, since facets only add; to keep it from being changed, use --protect %s", entry.Facet, root.Spec, guard.Escape(name))
		}
	}
}
