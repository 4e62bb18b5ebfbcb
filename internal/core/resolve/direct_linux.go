package resolve

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// direct serves the usual path in one call: if the kernel reaches it without following anything, the path is canonical.
// A plain symlink in the path is replaced by its text, and the call made again. All else is left to the walk.
func (v View) direct(o *Object, dirfd int, flags Flags) bool {
	name, known, openFlags := o.Requested, 0, unix.O_PATH
	if name[0] != '/' {
		base, err := procfs.DescriptorPath(v.TID, dirfd)
		if err != nil || base[0] != '/' || strings.HasSuffix(base, DeletedSuffix) {
			return false
		} else if m := v.mounts(); m != nil && !m.HasSamePath(v.TID, dirfd, base) {
			return false
		} else if layer := v.layer(); layer != nil && layer.NameOf(base) != "" {
			return false
		}
		o.Base, known = base, len(strings.TrimSuffix(base, "/"))
		name = strings.TrimPrefix(name, "./")
		if name == "." {
			name, openFlags = base, openFlags|unix.O_DIRECTORY
		} else {
			name = join(base, name)
		}
	}
	if flags&(NoFollow|Entry) != 0 {
		openFlags |= unix.O_NOFOLLOW
	} else if flags&Creating == 0 && strings.HasSuffix(o.Requested, "/") { // as git spells each directory
		name, openFlags, o.WantsDir = name[:len(name)-1], openFlags|unix.O_DIRECTORY, true
	}
	for isPlain(name) && !v.differsBySession(name) && len(o.Symlinks) < maxSymlinks {
		fd, err := openEntering(flags&Enter != 0, func(flags int) (int, error) {
			return OpenCanonical(name, openFlags|flags, 0)
		})
		switch err {
		case nil:
			o.Path, o.handle = name, fd+1
			return true
		case unix.ENOENT:
			if !o.WantsDir {
				o.Path, o.Missing = name, unix.ENOENT
			}
			return !o.WantsDir
		case unix.ELOOP:
			name, known = o.replaceSymlink(name, known)
		default:
			return false
		}
	}
	return false
}

// replaceSymlink returns the path with its first symlink spelled out, or "" if
// only the walk can follow the symlink. The first known bytes of each path contain no symlink.
func (o *Object) replaceSymlink(name string, known int) (replaced string, stillKnown int) {
	for end := known; end < len(name); {
		end += 1 + strings.IndexByte(name[end+1:]+"/", '/')
		link, dir := name[:end], Dir(name[:end])
		target, err := procfs.Readlink(unix.AT_FDCWD, link)
		if err == unix.EINVAL {
			continue // not a symlink
		}
		if err != nil || target == "" || dir != "/" && !hasPlainLinks(dir, end == len(name)) {
			break
		}
		o.Symlinks = append(o.Symlinks, link)
		if target[0] == '/' {
			return target + name[end:], 0
		}
		return join(dir, target) + name[end:], len(strings.TrimSuffix(dir, "/"))
	}
	return "", 0
}

// hasPlainLinks reports whether a directory's symlinks just stand for their text. In procfs
// that depends on who reads them, and elsewhere the kernel may refuse to follow them.
func hasPlainLinks(dir string, isLast bool) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC || fs.Flags&noSymFollow != 0 {
		return false
	}
	if !isLast {
		return true
	}
	st, err := Lstat(dir)
	return err == nil && st.Mode&unix.S_ISVTX == 0
}

// isPlain reports whether a path is absolute and has no empty, "." or ".." part.
func isPlain(name string) bool {
	if name == "" {
		return false
	}
	for part := range strings.SplitSeq(name[1:], "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
	}
	return true
}

// differsBySession reports whether a path is in a mapping, in a layer or in a process's part of /proc.
func (v View) differsBySession(name string) bool {
	if layer := v.layer(); layer != nil && layer.Crosses(name) {
		return true
	}
	rest, inProc := strings.CutPrefix(name, "/proc/")
	return inProc && rest[0] >= '0' && rest[0] <= '9' || Within(name, SharedMemory) ||
		v.Surroundings != nil && v.Surroundings.Locate(name, "") != name
}
