package resolve

import (
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/macos/byname"
)

// Find looks a path up as this process sees it. The result is spelled as Seatbelt and Endpoint Security spell it: in
// the case and normalisation that are on disk, and on the near side of a firmlink.
func Find(name string) (*Object, error) { return find(name, true) }

// FindEntry is Find, but does not follow a symlink at the end.
func FindEntry(name string) (*Object, error) { return find(name, false) }

func find(name string, followLast bool) (_ *Object, err error) {
	var base string
	if !path.IsAbs(name) {
		if base, err = os.Getwd(); err != nil {
			return nil, err
		}
	}
	found, err := byname.Find(name, base, followLast, spellOnDisk)
	if err != nil {
		return nil, err
	}
	o := Known(found.Path, StatOf(&found.Stat))
	o.Requested, o.Base, o.WantsDir = name, base, strings.HasSuffix(name, "/")
	o.Missing, o.CutShort, o.Symlinks, o.Left = found.Missing, found.CutShort, found.Symlinks, found.Left
	return o, nil
}

func spellOnDisk(name string, st *unix.Stat_t) string {
	// Opening a device has effects, and F_GETPATH may give any name of a linked file.
	if kind := st.Mode & unix.S_IFMT; kind == unix.S_IFDIR || kind == unix.S_IFREG && st.Nlink == 1 {
		if fd, err := unix.Open(name, unix.O_EVTONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			if spelled, err := PathOf(fd); err == nil && byname.Names(spelled, st) {
				return spelled
			}
		}
	}
	return byname.SpellByListing(name, st)
}

// Open opens the object for reading, without waiting on a FIFO.
func (o *Object) Open() (*os.File, error) {
	return os.OpenFile(o.Path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
}

// LstatEntry describes the file at a canonical path, and its parent directory.
func LstatEntry(canonical string) (file Stat, dir ID, err error) {
	parent, err := Lstat(Dir(canonical))
	if err == nil {
		file, err = Lstat(canonical)
	}
	return file, parent.ID, err
}

// OpenCanonical opens an absolute path, and fails with ELOOP if a symlink lies anywhere on it.
func OpenCanonical(canonical string, flags int, mode uint32) (int, error) {
	// macOS refuses the two flags together.
	return unix.Open(canonical, flags&^unix.O_NOFOLLOW|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, mode)
}

// OpenRoot opens a directory by its canonical path.
func OpenRoot(canonical string) (*os.Root, error) { return os.OpenRoot(canonical) }

// Pin returns a handle that keeps the entry at a canonical path from being freed.
func Pin(canonical string) (int, error) {
	return unix.Open(canonical, unix.O_EVTONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// OpenDir returns a handle on a directory, following no symlink.
func OpenDir(canonical string) (int, error) {
	return OpenCanonical(canonical, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}
