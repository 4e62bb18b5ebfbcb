package esauth

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
)

// probedTrees are what C libraries and language runtimes look at of their own
// accord, and do without.
var probedTrees = []string{
	"/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve", "/run/avahi-daemon", "/var/lib/sss",
	"/etc/ld.so.preload", "/etc/selinux", "/sys/fs/selinux", "/sys/fs/cgroup", "/sys/devices/system", "/sys/kernel/mm",
}

// isProbe reports whether a denial is of something that the program did not ask for.
func isProbe(op Operation, o *resolve.Object) bool {
	// Python saves bytecode beside a package if it can.
	if o != nil && op == Create && strings.Contains(o.Path+"/", "/__pycache__/") {
		return true
	}
	if o == nil || !isRead(op) && op != Connect {
		return false
	}
	// Shells look at the directory they start in, and the launcher has already
	// warned if that is not granted.
	if op == MetadataRead && o.Requested == "." {
		return true
	}
	return strings.HasPrefix(o.Path, "/proc/sys/") ||
		slices.ContainsFunc(probedTrees, func(tree string) bool { return resolve.Within(o.Path, tree) })
}

// mayMatter reports whether the call would have had a useful answer outside.
func mayMatter(op Operation, e *event.Event) bool {
	if e.Object == nil {
		return op == Signal || e.Endpoint.Host != "" || op == Unknown && e.Target != ""
	}
	return e.Object.Exists() && (e.TestsWrite || op == Read || op == DirectoryEnumerate || op == Connect)
}
