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
	maxSymlinks = 40  // the kernel's own bound
	maxLeft     = 256 // directories entered and left again, each of which is remembered
	pathOnly    = unix.O_PATH | unix.O_CLOEXEC
)

// ErrSecondProc is a link in a procfs that is not at /proc. The link would be resolved for this process,
// and not for the viewer.
var ErrSecondProc = fmt.Errorf("the path leads through a second mount of procfs: %w", unix.EACCES)

// walk resolves a path one component at a time. The kernel cannot do the lookup, since /proc/self would be this
// process, and not the viewer.
type walk struct {
	View
	o      *Object // where the walk stands
	flags  Flags
	rest   string // what is still to be looked up
	root   int    // under InRoot, the directory that "/" means
	top    string // its path, or under Beneath the directory that may not be left
	parent int    // plus one: a handle on the directory of the last name, if that IsDeep
	depth  int    // directories entered by name, since the last symlink, and not yet left
	// knowsRoot says that the kernel would have looked the root up by now. Until then the kernel counts a jump
	// to the root as crossing a mount point.
	knowsRoot bool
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
		w.rest = strings.TrimLeft(w.rest, "/")
		w.cross(o.Path)
		if w.rest == "" {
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
	w.knowsRoot = path.IsAbs(o.Requested) || w.flags&InRoot != 0
	if path.IsAbs(w.rest) && w.flags&Beneath != 0 {
		return unix.EXDEV
	} else if path.IsAbs(w.rest) && w.flags&InRoot == 0 {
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
	if w.flags&(InRoot|Beneath) != 0 {
		w.top = o.Path
	}
	if w.flags&InRoot != 0 {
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
	if err != nil {
		return err
	}
	if w.flags&Beneath != 0 || w.leavesMount(handle) || w.flags&OneMount != 0 && !w.knowsRoot {
		_ = unix.Close(handle)
		return w.bar(path.Base(w.o.Symlinks[len(w.o.Symlinks)-1]), unix.EXDEV)
	}
	w.o.moveTo(handle, w.top)
	w.o.Owner, w.depth = NoProcess, 0
	return nil
}

func (w *walk) step(name string) error {
	o := w.o
	isLast := strings.Trim(w.rest, "/") == ""
	keepLink := isLast && w.keepsFinalLink()
	w.knowsRoot = w.knowsRoot || name == ".."
	switch {
	case name == ".." && o.Path == w.top && w.flags&Beneath != 0:
		return w.barLeavingTop()
	case name == ".." && o.Path == w.top:
		name = "."
	case name == ".." && w.climbOut():
		return nil
	case o.Path == "/proc" && (name == "self" || name == "thread-self") && !keepLink:
		o.ByDescriptor = false
		if w.flags&NoSymlinks != 0 {
			o.Owner = SessionProcess
			return w.bar(name, unix.ELOOP)
		}
		return w.follow(name, -1)
	}
	if isLast {
		w.keepParent(name)
	}
	enters := !isLast || o.WantsDir && !keepLink || w.flags&Enter != 0
	handle, stored, isLayered, err := w.openInLayer(name)
	if !isLayered {
		handle, err = openEntering(enters, func(flags int) (int, error) {
			return unix.Openat(o.Handle(), name, pathOnly|unix.O_NOFOLLOW|flags, 0)
		})
	}
	if errors.Is(err, unix.ENOENT) && w.cross(join(o.Path, name)) {
		return nil // a mapped directory that the host lacks
	} else if err != nil {
		return w.stop(name, err)
	}
	if w.leavesMount(handle) {
		_ = unix.Close(handle)
		return w.bar(name, unix.EXDEV)
	}
	o.ByDescriptor = false
	switch name {
	case ".":
		wasUnlinked, wasStored := o.Unlinked, o.Stored
		o.moveTo(handle, o.Path)
		o.Unlinked, o.Stored = wasUnlinked, wasStored
		return nil
	case "..":
		if len(o.Left) == maxLeft {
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
	o.stat, o.statted, o.Stored = st, true, stored
	w.depth++
	if wasProc {
		w.markOwner(o)
	}
	return nil
}

// keepsFinalLink reports whether the lookup names a final symlink itself, and not the link's target.
func (w *walk) keepsFinalLink() bool {
	if w.o.WantsDir {
		return w.flags&(Entry|Creating) != 0
	}
	return w.flags&(Entry|NoFollow) != 0
}

// keepParent keeps a handle on a directory whose path is too long to open, so that the supervisor can change an entry.
func (w *walk) keepParent(name string) {
	if w.parent != 0 {
		_ = unix.Close(w.parent - 1)
		w.parent = 0
	}
	if len(w.o.Path) >= unix.PathMax-2*maxName && IsDeep(join(w.o.Path, name)) {
		handle, _ := procfs.Dup(w.o.Handle()) // -1 if it fails
		w.parent = handle + 1
	}
}

// openEntering has an automount point mounted, if the lookup enters it.
// O_PATH alone would open what lies beneath the mount.
func openEntering(enters bool, open func(flags int) (int, error)) (int, error) {
	if enters {
		if handle, err := open(unix.O_DIRECTORY); !errors.Is(err, unix.ENOTDIR) {
			return handle, err
		}
	}
	return open(0)
}

// bar ends the walk at a name that the kernel would not let it pass.
func (w *walk) bar(name string, errno unix.Errno) error {
	o := w.o
	o.Missing, w.rest = errno, name
	o.CutShort, o.Barred, o.ByDescriptor = true, true, false
	return nil
}

// barLeavingTop ends the walk at a ".." that would leave the top. The right to search is checked first.
func (w *walk) barLeavingTop() error {
	if err := unix.Fstatat(w.o.Handle(), ".", new(unix.Stat_t), 0); err != nil {
		return w.stop("..", err)
	}
	return w.bar("..", unix.EXDEV)
}

// stop ends the walk at a name that could not be opened.
func (w *walk) stop(name string, err error) error {
	var errno unix.Errno
	errors.As(err, &errno)
	switch errno {
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ENAMETOOLONG, unix.ESRCH:
		w.o.Missing, w.o.ByDescriptor = errno, false
		// Another directory may by now have the path of a deleted directory.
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

// leave moves to the parent, and asks the kernel for its path: the directory may have been moved since it was entered.
func (w *walk) leave(parent int) error {
	o := w.o
	if w.depth > 0 {
		w.depth--
		o.Left = append(o.Left, o.Path)
	}
	return w.adopt(o, parent)
}

// follow replaces the symlink called name, in the current directory, by its target.
func (w *walk) follow(name string, link int) error {
	o := w.o
	if len(o.Symlinks) == maxSymlinks {
		return w.bar(name, unix.ELOOP)
	}
	if errno := w.barsLink(link); errno != 0 {
		return w.bar(name, errno)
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

// followMagic crosses a link such as cwd or fd/3, which leads to an object and not to the text that it shows.
func (w *walk) followMagic(name string) error {
	o := w.o
	handle, err := unix.Openat(o.Handle(), name, pathOnly, 0)
	if err != nil {
		return w.stop(name, err)
	}
	if w.leavesMount(handle) {
		_ = unix.Close(handle)
		return w.bar(name, unix.EXDEV)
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
