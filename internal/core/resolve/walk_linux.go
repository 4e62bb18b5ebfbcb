package resolve

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

const (
	maxSymlinks   = 40   // the kernel's own bound
	maxClimb      = 4096 // directories between a start and the nearest one that has a name
	maxDetours    = 256  // directories entered and left again, each of which is remembered
	deletedSuffix = " (deleted)"
	pathOnly      = unix.O_PATH | unix.O_CLOEXEC
)

// ErrSecondProc is a link in a procfs that is not at /proc. It would be resolved for this process, and not for the viewer.
var ErrSecondProc = fmt.Errorf("the path leads through a second mount of procfs: %w", unix.EACCES)

// walk resolves a path one component at a time. The kernel cannot do it for
// us: /proc/self would be this process, and not the viewer.
type walk struct {
	View
	o     *Object // where the walk stands
	flags Flags
	rest  string // what is still to be looked up
	root  int    // under InRoot, the directory that "/" means
	top   string // and its path
	depth int    // directories entered by name, since the last symlink, and not yet left
	shm   string // the private /dev/shm, once it has been entered
}

func (w *walk) run(dirfd int) error {
	if err := w.start(dirfd); err != nil {
		return err
	}
	if w.root >= 0 {
		defer unix.Close(w.root)
	}
	o := w.o
	for o.Exists() && o.Owner != ForeignProcess {
		if w.rest = strings.TrimLeft(w.rest, "/"); w.rest == "" {
			break
		}
		var name string
		name, w.rest, o.WantsDir = strings.Cut(w.rest, "/")
		if err := w.step(name); err != nil {
			return err
		}
	}
	switch {
	case !o.Exists() || o.Owner == ForeignProcess:
		w.appendUnreached()
	case o.WantsDir && w.flags&Entry == 0 && !o.IsDir():
		o.Missing = unix.ENOTDIR
	}
	return nil
}

func (w *walk) start(dirfd int) error {
	o := w.o
	w.rest, w.top = o.Requested, "/"
	if path.IsAbs(w.rest) && w.flags&InRoot == 0 {
		return w.jumpToRoot()
	}
	handle, err := procfs.OpenDescriptor(w.TID, dirfd)
	if err != nil {
		return err
	}
	if err := w.adopt(o, handle); err != nil {
		return err
	}
	if !o.IsDir() {
		return unix.ENOTDIR
	}
	o.Base = o.Path
	if w.flags&InRoot != 0 {
		w.top = o.Path
		w.root, err = unix.FcntlInt(uintptr(handle), unix.F_DUPFD_CLOEXEC, 0)
	}
	return err
}

func (w *walk) jumpToRoot() error {
	from, name := unix.AT_FDCWD, "/"
	if w.root >= 0 {
		from, name = w.root, "."
	}
	handle, err := unix.Openat(from, name, pathOnly, 0)
	if err == nil {
		w.o.moveTo(handle, w.top)
		w.o.Owner, w.depth = NoProcess, 0
	}
	return err
}

func (w *walk) step(name string) error {
	o := w.o
	isLast := strings.Trim(w.rest, "/") == ""
	keepLink := isLast && (w.flags&Entry != 0 || w.flags&NoFollow != 0 && !o.WantsDir || w.flags&Creating != 0 && o.WantsDir)
	opened := name
	switch {
	case name == ".." && o.Path == w.top:
		name, opened = ".", "."
	case name == ".." && o.Path == w.shm:
		opened = Dir(SharedMemory) // hide the real parent, which holds other sessions' directories
	case o.Path == "/proc" && (name == "self" || name == "thread-self") && !keepLink:
		o.ByDescriptor = false
		return w.follow(name, -1)
	}
	handle, err := unix.Openat(o.Handle(), opened, pathOnly|unix.O_NOFOLLOW, 0)
	if err != nil {
		return w.stop(name, err)
	}
	o.ByDescriptor = false
	switch name {
	case ".":
		wasUnlinked := o.Unlinked
		o.moveTo(handle, o.Path)
		o.Unlinked = wasUnlinked
		return nil
	case "..":
		if len(o.Left) == maxDetours {
			_ = unix.Close(handle)
			return unix.ENAMETOOLONG
		}
		return w.leave(handle)
	}
	st, err := Fstat(handle)
	if err != nil {
		_ = unix.Close(handle)
		return err
	}
	if st.Is(unix.S_IFLNK) && !keepLink {
		defer unix.Close(handle)
		return w.follow(name, handle)
	}
	wasProc := o.Path == "/proc"
	o.moveTo(handle, join(o.Path, name))
	o.stat, o.statted = st, true
	w.depth++
	switch {
	case wasProc:
		w.markOwner(o)
	case o.Path == SharedMemory:
		return w.redirect()
	}
	return nil
}

// stop ends the walk at a name that could not be opened.
func (w *walk) stop(name string, err error) error {
	var errno unix.Errno
	errors.As(err, &errno)
	switch errno {
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ENAMETOOLONG, unix.ESRCH:
		w.o.Missing, w.o.ByDescriptor = errno, false
		// Another directory may by now have the path of a deleted one.
		isSearchable := errno != unix.ENOTDIR && errno != unix.EACCES && !w.o.Unlinked
		w.o.CutShort = strings.Trim(w.rest, "/") != "" || !isSearchable
		w.rest = name + "/" + w.rest
		return nil
	}
	return err
}

// appendUnreached completes Path with the components that were not visited. It
// stops at "..", which as text could lead back into a grant.
func (w *walk) appendUnreached() {
	for name := range strings.SplitSeq(w.rest, "/") {
		if name == ".." {
			return
		}
		if name != "" && name != "." {
			w.o.Path = join(w.o.Path, name)
		}
	}
}

// leave moves to the parent, and asks the kernel for its path: the directory
// may have been moved since it was entered.
func (w *walk) leave(parent int) error {
	o := w.o
	if w.depth > 0 {
		w.depth--
		o.Left = append(o.Left, o.Path)
	}
	return w.adopt(o, parent)
}

func (w *walk) redirect() error {
	if w.Surroundings == nil {
		return nil
	}
	private := w.Surroundings.PrivateShm(w.rest)
	if private == "" {
		return nil
	}
	handle, err := OpenCanonical(private, unix.O_PATH, 0)
	if err == nil {
		w.o.moveTo(handle, private)
		w.o.Redirected, w.shm = true, private
	}
	return err
}

// follow replaces the symlink called name, in the current directory, by its
// target.
func (w *walk) follow(name string, link int) error {
	o := w.o
	if len(o.Symlinks) == maxSymlinks {
		o.Missing, o.CutShort, w.rest = unix.ELOOP, true, name
		return nil
	}
	o.Symlinks = append(o.Symlinks, join(o.Path, name))
	w.depth = 0 // a ".." out of the link's directory reveals nothing that following the link did not
	var target string
	switch {
	case o.Owner == SessionProcess:
		return w.followMagic(name)
	case o.Path == "/proc" && name == "self":
		// A thread can have a working directory and descriptors of its own.
		target = strconv.Itoa(procfs.Leader(w.TID))
	case o.Path == "/proc" && name == "thread-self":
		target = strconv.Itoa(procfs.Leader(w.TID)) + "/task/" + strconv.Itoa(w.TID)
	case !Within(o.Path, "/proc") && isProcfs(link):
		return ErrSecondProc
	default:
		var err error
		if target, err = procfs.Readlink(link, ""); err != nil {
			return w.stop(name, err)
		}
	}
	if o.WantsDir {
		target += "/" + w.rest
	}
	w.rest = target
	if path.IsAbs(target) {
		return w.jumpToRoot()
	}
	return nil
}

// followMagic crosses a link such as cwd or fd/3, which leads to an object and
// not to the text that it shows.
func (w *walk) followMagic(name string) error {
	o := w.o
	handle, err := unix.Openat(o.Handle(), name, pathOnly, 0)
	if err != nil {
		return w.stop(name, err)
	}
	if fd, err := strconv.Atoi(name); err == nil {
		o.ByDescriptor, o.FD = true, fd
	}
	return w.adopt(o, handle)
}

func isProcfs(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC
}

func (o *Object) moveTo(handle int, canonical string) {
	o.Close()
	o.handle, o.Path, o.statted = handle+1, canonical, false
	o.Anonymous, o.Unlinked = false, false
}

// adopt moves o to a handle that was not reached by name.
func (v View) adopt(o *Object, handle int) error {
	name, err := pathOf(handle)
	o.moveTo(handle, name)
	if err != nil {
		return err
	}
	if !path.IsAbs(name) {
		o.Anonymous = true
	} else if former, marked := strings.CutSuffix(name, deletedSuffix); marked {
		o.markUnlinked(former)
	}
	v.markOwner(o)
	return nil
}

func (o *Object) markUnlinked(former string) {
	// A file may really be called "x (deleted)".
	if st, err := Lstat(o.Path); err == nil && st.ID == o.Stat().ID {
		return
	}
	o.Unlinked = true
	if o.Stat().Links == 0 {
		o.Path = former
		o.Anonymous = strings.HasPrefix(former, "/memfd:")
	}
}

// pathOf asks the kernel where a handle lies. It will not say for a directory
// nested past PATH_MAX, which is then placed beneath the nearest ancestor that
// it does name. That is enough to decide on, since no grant is longer.
func pathOf(handle int) (string, error) {
	name, err := procfs.OwnDescriptorPath(handle)
	if !errors.Is(err, unix.ENAMETOOLONG) {
		return name, err
	}
	dir := handle
	for climbed := 1; climbed <= maxClimb; climbed++ {
		parent, err := unix.Openat(dir, "..", pathOnly, 0)
		if dir != handle {
			_ = unix.Close(dir)
		}
		if err != nil {
			return "", unix.ENAMETOOLONG
		}
		dir = parent
		if name, err := procfs.OwnDescriptorPath(dir); err == nil {
			_ = unix.Close(dir)
			return name + strings.Repeat("/…", climbed), nil
		}
	}
	_ = unix.Close(dir)
	return "", unix.ENAMETOOLONG
}
