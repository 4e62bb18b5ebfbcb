package resolve

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// servedTypes are the filesystems that depend on a server or a daemon, which may never answer.
var servedTypes = []string{"fuse", "fuseblk", "autofs", "nfs", "nfs4", "cifs", "smb3", "9p", "ceph", "afs", "virtiofs"}

// ServedMounts returns where such filesystems are mounted, other than the one with
// this device number. It touches none of them.
func ServedMounts(except uint64) (points []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	device := fmt.Sprintf("%d:%d", unix.Major(except), unix.Minor(except))
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		mount, source, _ := strings.Cut(line, " - ")
		fields, kind := strings.Split(mount, " "), source[:max(0, strings.IndexAny(source, " ."))]
		if len(fields) > 4 && fields[2] != device && slices.Contains(servedTypes, kind) {
			points = append(points, unescape.Replace(fields[4]))
		}
	}
	return points
}
