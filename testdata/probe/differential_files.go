//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var attributeNames = []string{"user.a", "user.b"}

func (base sequence) runFiles(root, steps int) {
	s := &fileSequence{sequence: base}
	if err := unix.Fstat(root, &s.root); err != nil {
		fatal(err)
	}
	for i := range s.slots {
		s.slots[i] = closedDescriptor
	}
	calls := []func(){
		s.open, s.open, s.open, s.open, s.mkdir, s.mkdir, s.mknod, s.symlink, s.link, s.rename,
		s.rename, s.unlink, s.unlink,
		s.chdir, s.chmod, s.chown, s.setTimes, s.truncate, s.changeAttribute, s.readAttribute,
		s.stat, s.inspect, s.write,
		s.setDefaultACL, s.truncateUnderLimit,
	}
	for range steps {
		if s.oneIn(30) {
			s.note(unix.Fchdir(root), "ok", "back to the top, after umask",
				unix.Umask(pick(base, 0, 0o022, 0o077, 0o027, 0o222)))
		}
		pick(base, calls...)()
	}
	for _, fd := range s.slots {
		_ = unix.Close(fd)
	}
}

// keepsDirsListable is for a guarded session, which may not move a directory that cannot be listed.
var keepsDirsListable = os.Getenv("PROBE_LISTABLE") != ""

func (s *fileSequence) mode() uint32 {
	mode := pick[uint32](s.sequence, 0o777, 0o777, 0o755, 0o755, 0o700, 0o666, 0o500, 0o300, 0, 0o1777, 0o2755, 0o4755)
	if keepsDirsListable {
		mode |= unix.S_IRUSR | unix.S_IXUSR
	}
	return mode
}

// flags returns each of the given ones with a chance of one in n.
func (s *fileSequence) flags(n int, each ...int) (flags int) {
	for _, flag := range each {
		if s.oneIn(n) {
			flags |= flag
		}
	}
	return flags
}

// badFlag is usually zero, and otherwise a flag that no call knows.
func (s *fileSequence) badFlag() int {
	flag := s.flags(40, 1<<30)
	s.fault(flag != 0)
	return flag
}

func (s *fileSequence) atFlags() int {
	return s.flags(3, unix.AT_SYMLINK_NOFOLLOW, unix.AT_EMPTY_PATH) | s.badFlag()
}

func (s *fileSequence) attributeName() string {
	if s.oneIn(5) {
		s.fault(true)
		return pick(s.sequence, "unknown.a", "", "user."+strings.Repeat("n", 256))
	}
	return pick(s.sequence, attributeNames...)
}

func hex(flags int) string     { return fmt.Sprintf("%#x", flags) }
func octal(mode uint32) string { return fmt.Sprintf("%#o", mode) }

func (s *fileSequence) open() {
	l, mode := s.location(), s.mode()
	flags := pick(s.sequence, unix.O_RDONLY, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR)
	flags |= s.flags(2, unix.O_CREAT, unix.O_CLOEXEC)
	flags |= s.flags(6, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_NONBLOCK)
	flags |= s.flags(30, unix.O_TMPFILE, unix.O_ACCMODE)
	if flags&unix.O_CREAT == 0 { // kernels disagree about the two together
		flags |= s.flags(4, unix.O_DIRECTORY)
	}
	if !s.inSharedMemory() { // where it gives a readable descriptor
		flags |= s.flags(8, unix.O_PATH)
	}
	if s.oneIn(20) {
		l.path = fmt.Sprint(ownDescriptors, s.descriptor())
		flags &^= unix.O_EXCL | unix.O_NOFOLLOW // which would aim at /proc itself
		s.fault(l.lookUp() != nil)
	}
	s.fault(flags&unix.O_TMPFILE == unix.O_TMPFILE &&
		(flags&unix.O_CREAT != 0 || flags&unix.O_ACCMODE == unix.O_RDONLY))
	s.fault(flags&unix.O_CREAT != 0 && strings.HasSuffix(l.path, "/") && l.parentIsDeleted())
	var st unix.Stat_t
	if unix.Fstatat(l.dir, l.path, &st, 0) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO {
		flags |= unix.O_NONBLOCK
	}
	fd, call, err := s.openEitherWay(l, flags, mode)
	status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	closeOnExec, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	status &= unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK | unix.O_PATH
	_ = unix.Fstat(fd, &st)
	s.note(err, fmt.Sprint(hex(status), " ", closeOnExec, " ", describeStat(&st)), call, l, hex(flags), octal(mode))
	if err == nil {
		// Numbers of their own, since the runtime's descriptors may not be alike on both sides.
		slot := s.IntN(len(s.slots))
		s.slots[slot] = 100 + slot
		if err := unix.Dup3(fd, s.slots[slot], 0); err != nil {
			fatal(err)
		}
		_ = unix.Close(fd)
		s.note(nil, s.slots[slot], "dup")
	}
}

func (s *fileSequence) mkdir() {
	l, mode := s.location(), s.mode()
	s.note(unix.Mkdirat(l.dir, l.path, mode), "ok", "mkdir", l, octal(mode))
}

func (s *fileSequence) mknod() {
	l := s.location()
	mode := s.mode() | pick[uint32](s.sequence, 0, unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFDIR)
	s.fault(mode&unix.S_IFMT == unix.S_IFDIR)
	s.note(unix.Mknodat(l.dir, l.path, mode, 0), "ok", "mknod", l, octal(mode))
}

func (s *fileSequence) symlink() {
	target, l := s.spell(), s.location()
	if s.oneIn(30) {
		target = ""
		s.fault(true)
	}
	s.note(unix.Symlinkat(target, l.dir, l.path), "ok", "symlink", fmt.Sprintf("%q", target), l)
}

func (s *fileSequence) link() {
	from, to, flags := s.location(), s.destination(), s.flags(2, unix.AT_SYMLINK_FOLLOW)|s.badFlag()
	if s.oneIn(4) {
		from.path, flags = fmt.Sprint(ownDescriptors, s.descriptor()), unix.AT_SYMLINK_FOLLOW
		s.fault(from.lookUp() != nil)
	}
	s.note(unix.Linkat(from.dir, from.path, to.dir, to.path, flags), "ok", "link", from, to, hex(flags))
}

func (s *fileSequence) rename() {
	from, to, flags := s.location(), s.destination(), s.flags(5, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
	s.fault(flags == unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE)
	s.note(unix.Renameat2(from.dir, from.path, to.dir, to.path, uint(flags)), "ok", "rename", from, to, hex(flags))
}

func (s *fileSequence) unlink() {
	l, flags := s.location(), s.flags(2, unix.AT_REMOVEDIR)|s.badFlag()
	s.note(unix.Unlinkat(l.dir, l.path, flags), "ok", "unlink", l, hex(flags))
}

func (s *fileSequence) chdir() {
	if s.oneIn(2) || s.inSharedMemory() { // which cannot be entered by its absolute path
		fd := s.descriptor()
		s.note(unix.Fchdir(fd), "ok", "fchdir", fd)
		return
	}
	path := s.path()
	s.note(unix.Chdir(path), "ok", "chdir", location{unix.AT_FDCWD, path})
}

func (s *fileSequence) chmod() {
	l, fd, mode := s.location(), s.descriptor(), s.mode()
	if s.inSharedMemory() { // where a descriptor does not get past a closed directory above it
		mode |= unix.S_IXUSR
	}
	if s.oneIn(3) {
		s.note(unix.Fchmod(fd, mode), "ok", "fchmod", fd, octal(mode))
	} else {
		s.note(unix.Fchmodat(l.dir, l.path, mode, 0), "ok", "chmod", l, octal(mode))
	}
}

func (s *fileSequence) chown() {
	l, fd, flags := s.location(), s.descriptor(), s.atFlags()
	user, group := pick(s.sequence, -1, os.Getuid(), 4242), pick(s.sequence, -1, os.Getgid(), 4242)
	if s.oneIn(3) {
		s.note(unix.Fchown(fd, user, group), "ok", "fchown", fd, user, group)
	} else {
		s.note(unix.Fchownat(l.dir, l.path, user, group, flags), "ok", "chown", l, user, group, hex(flags))
	}
}

func (s *fileSequence) setTimes() {
	l, flags := s.location(), s.atFlags()
	var times []unix.Timespec
	if !s.oneIn(5) {
		for range 2 {
			fraction := pick[int64](s.sequence, setNanoseconds, setNanoseconds, setNanoseconds, unix.UTIME_NOW,
				unix.UTIME_OMIT, unix.UTIME_OMIT, -1)
			s.fault(fraction == -1)
			times = append(times, unix.Timespec{Sec: s.Int64N(latestSetTime), Nsec: fraction})
		}
	}
	s.note(unix.UtimesNanoAt(l.dir, l.path, times, flags), "ok", "utimens", l, times, hex(flags))
}

func (s *fileSequence) truncate() {
	path, fd, size := s.path(), s.descriptor(), s.Int64N(12)-1
	s.fault(size < 0)
	if s.oneIn(3) {
		s.note(unix.Ftruncate(fd, size), "ok", "ftruncate", fd, size)
	} else {
		s.note(unix.Truncate(path, size), "ok", "truncate", location{unix.AT_FDCWD, path}, size)
	}
}

func (s *fileSequence) changeAttribute() {
	l, fd, name := location{unix.AT_FDCWD, s.path()}, s.descriptor(), s.attributeName()
	status, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	s.fault((err != nil || status&unix.O_PATH != 0) && !slices.Contains(attributeNames, name))
	value, flags := []byte("value")[:s.IntN(6)], pick(s.sequence, 0, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	switch s.IntN(9) {
	case 0:
		s.note(unix.Removexattr(l.path, name), "ok", "removexattr", l, name)
	case 1:
		s.note(unix.Lremovexattr(l.path, name), "ok", "lremovexattr", l, name)
	case 2:
		s.note(unix.Fremovexattr(fd, name), "ok", "fremovexattr", fd, name)
	case 3, 4:
		s.note(unix.Lsetxattr(l.path, name, value, flags), "ok", "lsetxattr", l, name, value, flags)
	case 5, 6:
		s.note(unix.Fsetxattr(fd, name, value, flags), "ok", "fsetxattr", fd, name, value, flags)
	default:
		s.note(unix.Setxattr(l.path, name, value, flags), "ok", "setxattr", l, name, value, flags)
	}
}

func (s *fileSequence) readAttribute() {
	l := location{unix.AT_FDCWD, s.path()}
	name := s.attributeName()
	buffer := make([]byte, pick(s.sequence, 0, 2, 64, 64))
	var size int
	var err error
	call := pick(s.sequence, "getxattr", "lgetxattr", "listxattr", "llistxattr")
	switch call {
	case "getxattr":
		size, err = unix.Getxattr(l.path, name, buffer)
	case "lgetxattr":
		size, err = unix.Lgetxattr(l.path, name, buffer)
	case "listxattr":
		size, err = unix.Listxattr(l.path, buffer)
	default:
		size, err = unix.Llistxattr(l.path, buffer)
	}
	// The order of a list is the filesystem's to choose.
	texts := slices.Sorted(strings.SplitSeq(strings.TrimRight(string(buffer), "\x00"), "\x00"))
	s.note(err, fmt.Sprint(size, texts), call, l, name, len(buffer))
}

func (s *fileSequence) stat() {
	l, flags := s.location(), s.atFlags()
	if s.oneIn(2) {
		var st unix.Statx_t
		err := unix.Statx(l.dir, l.path, flags, unix.STATX_BASIC_STATS, &st)
		s.note(err, fmt.Sprintf("mode %o links %d", st.Mode, st.Nlink), "statx", l, hex(flags))
		return
	}
	var st unix.Stat_t
	err := unix.Fstatat(l.dir, l.path, &st, flags)
	s.note(err, describeStat(&st), "stat", l, hex(flags))
}

func (s *fileSequence) inspect() {
	switch l := s.location(); s.IntN(5) {
	case 0:
		var fs unix.Statfs_t
		*s.faults = 0
		l = location{unix.AT_FDCWD, s.path()}
		err := unix.Statfs(l.path, &fs)
		s.note(err, fs.Type, "statfs", l)
	case 1, 2:
		target := make([]byte, pick(s.sequence, 0, 2, 1024, 1024))
		s.fault(len(target) == 0)
		size, err := unix.Readlinkat(l.dir, l.path, target)
		s.note(err, fmt.Sprintf("%q", target[:max(size, 0)]), "readlink", l, len(target))
	default:
		mode, flags := s.Uint32N(9), s.atFlags()|s.flags(2, unix.AT_EACCESS)
		s.fault(mode > unix.R_OK|unix.W_OK|unix.X_OK)
		s.note(unix.Faccessat2(l.dir, l.path, mode, flags), "ok", "access", l, mode, hex(flags))
	}
}

func (s *fileSequence) write() {
	fd := s.descriptor()
	size, err := unix.Write(fd, fmt.Append(nil, s.IntN(1000)))
	s.note(err, size, "write", fd)
}
