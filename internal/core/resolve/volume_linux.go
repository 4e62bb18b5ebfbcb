package resolve

import (
	"fmt"

	"golang.org/x/sys/unix"
)

type filesystem struct {
	name      string
	keepsCase bool // always tells "a" from "A"
	foldsCase bool // never does
}

func filesystemOf(magic int64) filesystem {
	switch magic {
	case unix.EXT4_SUPER_MAGIC:
		return filesystem{name: "ext4"}
	case unix.F2FS_SUPER_MAGIC:
		return filesystem{name: "f2fs"}
	case unix.TMPFS_MAGIC:
		return filesystem{name: "tmpfs"}
	case unix.XFS_SUPER_MAGIC:
		return filesystem{name: "xfs"}
	case unix.OVERLAYFS_SUPER_MAGIC:
		return filesystem{name: "overlay"}
	case unix.NFS_SUPER_MAGIC:
		return filesystem{name: "nfs"}
	case unix.FUSE_SUPER_MAGIC:
		return filesystem{name: "fuse"}
	case unix.BTRFS_SUPER_MAGIC:
		return filesystem{name: "btrfs", keepsCase: true}
	case unix.PROC_SUPER_MAGIC:
		return filesystem{name: "proc", keepsCase: true}
	case unix.SYSFS_MAGIC:
		return filesystem{name: "sysfs", keepsCase: true}
	case unix.RAMFS_MAGIC:
		return filesystem{name: "ramfs", keepsCase: true}
	case unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC:
		return filesystem{name: "fat", foldsCase: true}
	}
	return filesystem{name: fmt.Sprintf("%#x", magic)}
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
