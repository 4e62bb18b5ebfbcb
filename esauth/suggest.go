package esauth

import (
	"cmp"
	"slices"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// need is one thing that a denied operation lacks: a spec, or else some other flag.
type need struct {
	spec string
	path string // what an fs spec grants
	flag Flag
	// forChildren says that it is the programs of the command that lack the spec.
	forChildren bool
}

func needPath(access policy.Access, path string) need {
	return need{spec: access.Spec(path), path: path}
}

// needParent asks for the nearest directory that exists, since only those can be granted.
func needParent(o *resolve.Object) need {
	dir, _ := o.NearestDir()
	return needPath(policy.WriteAccess, dir)
}

// withWholeWorkTree never asks for a repository alone when a part of its work tree is granted.
// Git would take the other parts for deleted.
func withWholeWorkTree(p *policy.Policy, needs []need) (whole []need) {
	for _, n := range needs {
		top := p.PartWorkTree(n.path)
		if top != "" {
			whole = append(whole, needPath(policy.ReadAccess, top))
		}
		if top == "" || n != needPath(policy.ReadAccess, n.path) {
			whole = append(whole, n)
		}
	}
	return whole
}

// advised returns a denial's needs, or the better flag that the denying session's adviser knows.
func advised(r *ruling, e *event.Event) []need {
	advise := HooksOf(r.deniedBy).Advise
	if advise == nil || len(r.needs) != 1 || r.needs[0].spec != policy.WriteAccess.Spec(r.needs[0].path) {
		return r.needs
	}
	if flag := advise(r.op, e, r.needs[0].path); flag != (Flag{}) {
		return []need{{flag: flag}}
	}
	return r.needs
}

// suggest turns needs into flags. It offers nothing if that would take the home
// directory or one above it: half of the flags would not work, and all of them
// would end the protection.
func (a *Authorizer) suggest(needs []need) (spec string, flags []string) {
	var offered []need
	for _, n := range needs {
		if n.path == "/" || n.path != "" && resolve.Within(a.home(), n.path) {
			return "", nil
		}
		if slices.Contains(offered, n) {
			continue
		}
		offered = append(offered, n)
		switch {
		case n.flag != Flag{}:
			flags = append(flags, n.flag.Name, n.flag.Value)
		case n.forChildren:
			flags = append(flags, "--children", n.spec)
		default:
			flags = append(flags, "--grant", n.spec)
		}
		spec = cmp.Or(spec, n.spec)
	}
	return spec, flags
}
