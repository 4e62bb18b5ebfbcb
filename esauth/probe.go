package esauth

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// probedTrees are what C libraries and language runtimes look at of their own
// accord, and do without.
var probedTrees = append([]string{
	"/run/systemd/resolve", "/var/lib/sss", "/run/dbus/system_bus_socket", // some name-service modules ask over that bus
	"/etc/ld.so.preload", "/etc/selinux", "/selinux", "/sys/fs/selinux", "/sys/fs/cgroup", "/sys/devices/system", "/sys/kernel/mm",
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
	// Shells look at the directory they start in, and the launcher has already
	// warned if that is not granted.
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

// isStepToNameService knows how systemd's modules reach their directories: by an O_PATH open of each name on the way, in turn.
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
