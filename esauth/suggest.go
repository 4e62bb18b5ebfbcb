package esauth

import (
	"cmp"
	"slices"
	"strings"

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

// needParent asks for the nearest directory that exists, since a missing path cannot be granted.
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

// suggest turns needs into flags. It offers nothing if a need is the home directory or an ancestor directory of it:
// half of the flags would not work, and all of them would end the protection.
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

// probedTrees are what C libraries and language runtimes look at of their own accord, and do without.
var probedTrees = append([]string{
	"/run/dbus/system_bus_socket", // some name-service modules ask over this bus
	"/run/systemd/resolve", "/var/lib/sss", "/etc/ld.so.preload", "/etc/selinux", "/selinux", "/sys/fs/selinux",
	"/sys/fs/cgroup", "/sys/devices/system", "/sys/kernel/mm",
}, policy.NameServiceTrees...)

// isProbe reports whether a denial is of something that the program did not ask for.
func isProbe(op Operation, o *resolve.Object) bool {
	// Python saves bytecode beside a package if it can.
	if o != nil && op == Create && strings.Contains(o.Path+"/", "/__pycache__/") {
		return true
	}
	if o == nil || !op.IsRead() && op != Connect {
		return false
	}
	// Shells look at the directory they start in, and the launcher has already warned if that directory is not granted.
	if op == MetadataRead && o.Requested == "." {
		return true
	}
	// A session is told of a hidden path as it spelled it, and many modules go through this symlink.
	path := o.Path
	if resolve.Within(path, "/var/run") {
		path = strings.TrimPrefix(path, "/var")
	}
	return strings.HasPrefix(path, "/proc/sys/") || isStepToNameService(op, path, o.Requested) ||
		slices.ContainsFunc(probedTrees, func(tree string) bool { return resolve.Within(path, tree) })
}

// isStepToNameService recognises how systemd's modules reach a directory: by an O_PATH open of each ancestor in turn.
func isStepToNameService(op Operation, path, requested string) bool {
	return op == Open && !strings.Contains(requested, "/") &&
		slices.ContainsFunc(policy.NameServiceTrees, func(tree string) bool { return resolve.Within(tree, path) })
}

// mayMatter reports whether the call would have had a useful answer outside.
func mayMatter(op Operation, e *event.Event) bool {
	if e.Object == nil {
		return op == Signal || e.Endpoint.Host != "" || op == Unknown && e.Target != ""
	}
	return e.Object.Exists() && (e.TestsWrite || op == Read || op == DirectoryEnumerate || op == Connect)
}
