package resolve

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel refuses some steps of a lookup that file modes allow. A call that is
// performed on the walk's result never meets those checks, so the walk makes them.

// limiting are the flags that forbid a step.
const limiting = InRoot | Beneath | NoSymlinks | NoMagicLinks | OneMount

// FlagsOf converts the resolve flags of openat2.
func FlagsOf(how uint64) (flags Flags) {
	for bit, flag := range map[uint64]Flags{
		unix.RESOLVE_IN_ROOT: InRoot, unix.RESOLVE_BENEATH: Beneath, unix.RESOLVE_NO_XDEV: OneMount,
		unix.RESOLVE_NO_SYMLINKS: NoSymlinks, unix.RESOLVE_NO_MAGICLINKS: NoMagicLinks,
	} {
		if how&bit != 0 {
			flags |= flag
		}
	}
	return flags
}

// barsLink returns why a symlink in the current directory may not be followed, or zero.
func (w *walk) barsLink(link int) unix.Errno {
	var fs unix.Statfs_t
	isMagic := w.o.Owner == SessionProcess
	switch {
	case strings.Trim(w.rest, "/") == "" && isProtectedLink(w.o.Handle(), link):
		return unix.EACCES
	case w.flags&NoSymlinks != 0, isMagic && w.flags&NoMagicLinks != 0:
		return unix.ELOOP
	case unix.Fstatfs(link, &fs) == nil && fs.Flags&noSymFollow != 0:
		return unix.ELOOP
	case isMagic && w.flags&(InRoot|Beneath) != 0:
		return unix.EXDEV
	}
	return 0
}

// noSymFollow is ST_NOSYMFOLLOW, which statfs gives for a mount with that option.
const noSymFollow = 0x2000

// leavesMount reports whether a step to another handle would cross a mount point, where OneMount forbids that.
func (w *walk) leavesMount(to int) bool {
	return w.flags&OneMount != 0 && w.o.Handle() >= 0 && mountOf(to) != mountOf(w.o.Handle())
}

func mountOf(handle int) uint64 {
	var st unix.Statx_t
	_ = unix.Statx(handle, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &st) // it cannot fail on an open handle
	return st.Mnt_id
}

// belongsToStranger reports whether a file in a sticky directory belongs neither to this user nor to
// the directory's owner.
func belongsToStranger(file, dir *unix.Stat_t) bool {
	return dir.Mode&unix.S_ISVTX != 0 && file.Uid != dir.Uid && int(file.Uid) != unix.Geteuid()
}

func protection(setting string) int {
	text, err := os.ReadFile("/proc/sys/fs/protected_" + setting)
	if err != nil {
		return 1 // some kernels let only root read it, and every distribution turns it on
	}
	level, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return level
}

func isProtectedLink(dirHandle, link int) bool {
	var file, dir unix.Stat_t
	return unix.Fstat(dirHandle, &dir) == nil && dir.Mode&unix.S_IWOTH != 0 &&
		unix.Fstat(link, &file) == nil && belongsToStranger(&file, &dir) && protection("symlinks") > 0
}

// RefusesCreate reports whether the kernel would refuse O_CREAT on this existing
// file, because a stranger may have planted it.
func (o *Object) RefusesCreate() bool {
	var file, dir unix.Stat_t
	if o.ByDescriptor || unix.Lstat(Dir(o.Path), &dir) != nil {
		return false
	}
	if unix.Fstat(o.Handle(), &file) != nil || !belongsToStranger(&file, &dir) {
		return false
	}
	level := 1
	switch file.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		level = protection("regular")
	case unix.S_IFIFO:
		level = protection("fifos")
	}
	return level >= 1 && dir.Mode&unix.S_IWOTH != 0 || level >= 2 && dir.Mode&unix.S_IWGRP != 0
}

// InheritsMode reports whether a directory has a default ACL, which takes the place of the umask there.
func InheritsMode(dir string) bool {
	size, err := unix.Getxattr(dir, "system.posix_acl_default", nil)
	return err == nil && size > 0
}
