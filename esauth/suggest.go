package esauth

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/session"
)

// need is one thing that a denied operation lacks.
type need struct {
	spec      string
	path      string // what an fs spec grants
	hardlinks policy.Hardlinks
	unguard   string // a path
	private   string // a directory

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

// withPrivateState asks for a private directory in place of write access to one of the home's dot-directories, where tools keep their
// state. It does so if the session has private directories already, or if the directory is yet to be made, which no grant could allow.
func (a *Authorizer) withPrivateState(s *session.Session, op Operation, e *event.Event, needs []need) []need {
	o := e.Object
	if len(needs) != 1 || needs[0].spec != policy.WriteAccess.Spec(needs[0].path) || op == Connect || runtime.GOOS != "linux" || s.Learning {
		return needs
	}
	rest, isDotted := strings.CutPrefix(o.Path, a.home()+"/.")
	name, _, isBeneath := strings.Cut(rest, "/")
	dir := a.home() + "/." + name
	isDir := isBeneath || o.IsDir() || op == Create && e.Change.Kind == unix.S_IFDIR
	// What is granted shows through, and would still not be writable.
	isGranted := s.Policy.Reach(o.Path).Root != nil || s.Parent != nil && s.Parent.Policy.Reach(o.Path).Root != nil
	if !isDotted || !isDir || isGranted || !s.Policy.HasStandIns() && needs[0].path != a.home() {
		return needs
	}
	return []need{{private: dir}}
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
		case n.unguard != "":
			flags = append(flags, "--unguard", guard.Escape(n.unguard))
		case n.private != "":
			flags = append(flags, "--private", n.private)
		case n.hardlinks != "":
			flags = append(flags, "--hardlinks", string(n.hardlinks))
		case n.forChildren:
			flags = append(flags, "--children", n.spec)
		default:
			flags = append(flags, "--grant", n.spec)
		}
		spec = cmp.Or(spec, n.spec)
	}
	return spec, flags
}
