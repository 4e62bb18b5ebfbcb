package resolve

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func filesystemOf(magic int64) Volume {
	return cmp.Or(map[int64]Volume{
		unix.EXT4_SUPER_MAGIC:      {Type: "ext4"},
		unix.F2FS_SUPER_MAGIC:      {Type: "f2fs"},
		unix.TMPFS_MAGIC:           {Type: "tmpfs"},
		unix.XFS_SUPER_MAGIC:       {Type: "xfs"},
		unix.OVERLAYFS_SUPER_MAGIC: {Type: "overlay"},
		unix.NFS_SUPER_MAGIC:       {Type: "nfs"},
		unix.FUSE_SUPER_MAGIC:      {Type: "fuse"},
		unix.BTRFS_SUPER_MAGIC:     {Type: "btrfs", CaseSensitive: new(true)},
		unix.PROC_SUPER_MAGIC:      {Type: "proc", CaseSensitive: new(true)},
		unix.SYSFS_MAGIC:           {Type: "sysfs", CaseSensitive: new(true)},
		unix.RAMFS_MAGIC:           {Type: "ramfs", CaseSensitive: new(true)},
		unix.MSDOS_SUPER_MAGIC:     {Type: "fat", CaseSensitive: new(false)},
		unix.EXFAT_SUPER_MAGIC:     {Type: "fat", CaseSensitive: new(false)},
	}[magic], Volume{Type: fmt.Sprintf("%#x", magic)})
}

func VolumeOf(dir string) (Volume, bool) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return Volume{}, false
	}
	volume := filesystemOf(fs.Type)
	volume.ID = fmt.Sprintf("%08x%08x", uint32(fs.Fsid.Val[0]), uint32(fs.Fsid.Val[1]))
	volume.ReadOnly = fs.Flags&unix.ST_RDONLY != 0
	if volume.CaseSensitive != nil {
		return volume, true
	}
	if folds, known := foldsCase(dir); known {
		volume.CaseSensitive = new(!folds)
	}
	return volume, true
}

// foldsCase reads the flag by which ext4 and others fold case, one directory at a time.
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

// MadeAt returns when a file was made, or zero if that is not known.
func MadeAt(canonical string) int64 { return MadeAtIn(unix.AT_FDCWD, canonical) }

// MadeAtIn is MadeAt for a name in a directory. An empty name stands for dir itself.
func MadeAtIn(dir int, name string) int64 {
	var st unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st)
	if err != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}
