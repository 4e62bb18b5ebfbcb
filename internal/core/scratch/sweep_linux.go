package scratch

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// While a directory is in use, its maker holds a lock that the kernel drops at any death. The
// lock is on a byte of the parent, chosen by the name. So it can be taken before the directory
// exists, and does not get in the way of a command that locks its own directory.

func lockOn(name string, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: int64(checksum(name)), Len: 1}
}

// claim ignores a failure to lock. A sweep cannot test a lock on such a filesystem either, and so removes nothing.
func (d *Dir) claim() (err error) {
	if d.lock, err = d.parent.Open("."); err == nil {
		_ = unix.FcntlFlock(d.lock.Fd(), unix.F_OFD_SETLK, lockOn(filepath.Base(d.Path), unix.F_RDLCK))
	}
	return err
}

// sweepBatch is how many entries of a directory a run waits to have looked at.
const sweepBatch = 4096

// Sweep removes this user's directories whose sessions are dead, in the background. The function
// that it returns waits for that, except in a very large directory, where the sweep ends with the process.
func Sweep(parents ...string) (wait func()) {
	done := make(chan struct{})
	go func() {
		var unfinished []*os.File
		for _, parent := range parents {
			if dir, err := os.OpenFile(parent, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil && sweepSome(dir) {
				unfinished = append(unfinished, dir)
			}
		}
		close(done)
		for _, dir := range unfinished {
			for sweepSome(dir) {
			}
		}
	}()
	return func() { <-done }
}

// sweepSome reports whether there may be more to do, and otherwise closes the directory.
func sweepSome(dir *os.File) bool {
	names, _ := dir.Readdirnames(sweepBatch)
	for _, name := range names {
		if strings.HasPrefix(name, namePrefix) && strings.HasSuffix(name, machineSuffix()) && isAbandoned(dir, name) {
			RemoveAll([]string{filepath.Join(dir.Name(), name)})
		}
	}
	if len(names) < sweepBatch {
		_ = dir.Close()
	}
	return len(names) == sweepBatch
}

func isAbandoned(parent *os.File, name string) bool {
	var st unix.Stat_t
	lock := lockOn(name, unix.F_WRLCK)
	return unix.Fstatat(int(parent.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		st.Mode&unix.S_IFMT == unix.S_IFDIR && int(st.Uid) == syscall.Geteuid() &&
		unix.FcntlFlock(parent.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type == unix.F_UNLCK
}
