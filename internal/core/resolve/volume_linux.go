package resolve

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

type filesystem struct {
	name      string
	keepsCase bool // always tells "a" from "A"
	foldsCase bool // never does
}

func filesystemOf(magic int64) filesystem {
	return cmp.Or(map[int64]filesystem{
		unix.EXT4_SUPER_MAGIC:      {name: "ext4"},
		unix.F2FS_SUPER_MAGIC:      {name: "f2fs"},
		unix.TMPFS_MAGIC:           {name: "tmpfs"},
		unix.XFS_SUPER_MAGIC:       {name: "xfs"},
		unix.OVERLAYFS_SUPER_MAGIC: {name: "overlay"},
		unix.NFS_SUPER_MAGIC:       {name: "nfs"},
		unix.FUSE_SUPER_MAGIC:      {name: "fuse"},
		unix.BTRFS_SUPER_MAGIC:     {name: "btrfs", keepsCase: true},
		unix.PROC_SUPER_MAGIC:      {name: "proc", keepsCase: true},
		unix.SYSFS_MAGIC:           {name: "sysfs", keepsCase: true},
		unix.RAMFS_MAGIC:           {name: "ramfs", keepsCase: true},
		unix.MSDOS_SUPER_MAGIC:     {name: "fat", foldsCase: true},
		unix.EXFAT_SUPER_MAGIC:     {name: "fat", foldsCase: true},
	}[magic], filesystem{name: fmt.Sprintf("%#x", magic)})
}

// VolumeOf describes the filesystem of an existing directory.
func VolumeOf(dir string) (Volume, bool) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return Volume{}, false
	}
	kind := filesystemOf(fs.Type)
	volume := Volume{
		ID:    fmt.Sprintf("%08x%08x", uint32(fs.Fsid.Val[0]), uint32(fs.Fsid.Val[1])),
		Mount: Mount{Type: kind.name, ReadOnly: fs.Flags&unix.ST_RDONLY != 0},
	}
	if kind.keepsCase || kind.foldsCase {
		volume.CaseSensitive = &kind.keepsCase
	} else if folds, known := foldsCase(dir); known {
		volume.CaseSensitive = new(!folds)
	}
	return volume, true
}

// foldsCase reads the flag by which ext4 and others fold case, one directory
// at a time.
func foldsCase(dir string) (folds, known bool) {
	const casefoldFlag = 0x40000000
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer unix.Close(fd)
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	return flags&casefoldFlag != 0, err == nil
}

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
