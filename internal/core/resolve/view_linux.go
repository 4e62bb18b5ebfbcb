package resolve

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// SharedMemory is the directory that each session has to itself.
const SharedMemory = "/dev/shm"

// Surroundings are the parts of the filesystem that differ by session.
type Surroundings interface {
	// Sees reports whether a process or thread belongs to the session.
	Sees(pid int) bool
	// Locate returns where a lookup that has come to a directory looks for the next name, which is
	// elsewhere if the directory is mapped. With no next name, it returns where that path itself is.
	Locate(canonical, next string) string
	// Above returns where ".." leads from the top of a mapping, or else "".
	Above(canonical string) string
	// Overlay returns nil for a session that has no layer.
	Overlay() Layer
	// Mounts returns nil for a session that runs in the host's mount namespace.
	Mounts() Mounts
	// IsMounted reports whether the session's mounts lead the kernel to a directory that Locate or Above returned.
	IsMounted(canonical string) bool
}

// View is the filesystem as one thread of another process sees it.
type View struct {
	TID          int
	Surroundings Surroundings // nil: every process is seen, nothing is redirected
}

// Find looks a path up as this process sees it.
func Find(name string) (*Object, error) { return View{TID: ownPID()}.Find(name) }

var ownPID = sync.OnceValue(os.Getpid)

func (v View) Find(untrustedPath string) (*Object, error) {
	o := new(Object)
	return o, v.Lookup(o, unix.AT_FDCWD, untrustedPath, Enter)
}

// Lookup resolves a path against the viewer's descriptor dirfd into o. A file that is absent or unreachable is a
// result; an error means there is no telling what the path names.
func (v View) Lookup(o *Object, dirfd int, untrustedPath string, flags Flags) error {
	err := v.lookUp(o, dirfd, untrustedPath, flags)
	if m := v.mounts(); m != nil && err == nil {
		o.Strays = o.Strays || m.Misses(o)
	}
	if layer := v.layer(); layer != nil && err == nil && o.Exists() && (!o.ByDescriptor || o.Stored != "") {
		layer.Screen(o)
	}
	return err
}

func (v View) lookUp(o *Object, dirfd int, untrustedPath string, flags Flags) error {
	*o = Object{Requested: untrustedPath}
	switch {
	case untrustedPath == "":
		return unix.ENOENT
	case flags&(Exact|limiting) == 0 && v.direct(o, dirfd, flags):
		return nil
	}
	o.Symlinks, o.WantsDir = nil, false
	w := walk{View: v, o: o, flags: flags, root: -1}
	err := w.run(dirfd)
	if err != nil || !o.Exists() {
		o.Close()
		o.stat, o.statted, o.Stored = Stat{}, false, ""
	}
	o.parent = w.parent
	if err != nil {
		o.Close()
	}
	return err
}

func join(dir, name string) string {
	if dir == "/" {
		return "/" + name
	}
	return dir + "/" + name
}

// Descriptor resolves the viewer's open descriptor, or its working directory.
func (v View) Descriptor(o *Object, fd int) error {
	*o = Object{ByDescriptor: true, PID: v.TID, FD: fd}
	handle, err := procfs.OpenDescriptor(v.TID, fd)
	if err != nil {
		return err
	}
	if err := v.adopt(o, handle); err != nil {
		o.Close()
		return err
	}
	return nil
}

func (v View) markOwner(o *Object) {
	o.Owner = NoProcess
	rest, ok := strings.CutPrefix(o.Path, "/proc/")
	if !ok {
		return
	}
	number, _, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(number)
	if err != nil {
		return
	}
	o.Owner = ForeignProcess
	if v.Surroundings == nil || v.Surroundings.Sees(pid) {
		o.Owner = SessionProcess
	}
	if !o.ByDescriptor {
		o.PID = pid
	}
}

// Reopen opens the very file that was resolved.
func (o *Object) Reopen(flags int) (int, error) {
	return procfs.Reopen(o.Handle(), flags|unix.O_CLOEXEC|unix.O_NOCTTY)
}

// HandlePath names the handle, for calls that take a path and no O_PATH
// descriptor. Following it ends at the object, even if that is a symlink.
func (o *Object) HandlePath() string { return procfs.OwnDescriptor(o.Handle()) }

// Open opens the object for reading, without waiting on a FIFO.
func (o *Object) Open() (*os.File, error) {
	flags := unix.O_RDONLY
	if !o.Stat().Is(unix.S_IFREG) {
		flags |= unix.O_NONBLOCK // not for a regular file, which Go would then try to register with its poller
	}
	fd, err := o.Reopen(flags)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: o.Path, Err: err}
	}
	return os.NewFile(uintptr(fd), o.Path), nil
}

// IsTerminal reports whether a device node is a terminal, a console or a
// screen's contents, by the kernel's table of major numbers.
func (s *Stat) IsTerminal() bool {
	if !s.Is(unix.S_IFCHR) {
		return false
	}
	switch m := s.Major; {
	case m >= 2 && m <= 5, m == 7, m >= 128 && m <= 143:
		return true
	case m == 1, m == 10: // /dev/null and the other memory devices; miscellaneous devices
		return false
	}
	// Serial drivers have numbers all over the table, some of them dynamic.
	class, _ := os.Readlink(fmt.Sprintf("/sys/dev/char/%d:%d/subsystem", s.Major, s.Minor))
	return strings.HasSuffix(class, "/tty")
}

// LstatEntry describes the file at a canonical path, and its parent directory. It fails if a symlink has since replaced
// an ancestor directory.
func LstatEntry(canonical string) (file Stat, dir ID, err error) {
	parent, err := OpenCanonical(Dir(canonical), unix.O_PATH, 0)
	if err != nil {
		return Stat{}, ID{}, err
	}
	defer unix.Close(parent)
	var st unix.Stat_t
	parentSt, err := Fstat(parent)
	if err == nil {
		err = unix.Fstatat(parent, path.Base(canonical), &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	return StatOf(&st), parentSt.ID, err
}

// OpenRoot opens a directory by its canonical path, following no symlink.
func OpenRoot(canonical string) (*os.Root, error) {
	handle, err := OpenCanonical(canonical, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: canonical, Err: err}
	}
	defer unix.Close(handle)
	return os.OpenRoot(procfs.OwnDescriptor(handle))
}
