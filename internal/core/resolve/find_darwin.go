package resolve

import (
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

// Find looks a path up as this process sees it. The result is spelled as Seatbelt
// and Endpoint Security spell it: in the case and normalisation that are on disk,
// and on the near side of a firmlink.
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
	return findByName(name, base, followLast, spellOnDisk)
}

func spellOnDisk(name string, st *Stat) string {
	// Opening a device has effects, and F_GETPATH may give any name of a linked file.
	if st.Is(unix.S_IFDIR) || st.Is(unix.S_IFREG) && st.Links == 1 {
		if fd, err := unix.Open(name, unix.O_EVTONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			if spelled, err := PathOf(fd); err == nil {
				if found, err := Lstat(spelled); err == nil && found.ID == st.ID {
					return spelled
				}
			}
		}
	}
	return spellByListing(name, st)
}

// Open opens the object for reading, without waiting on a FIFO.
func (o *Object) Open() (*os.File, error) {
	return os.OpenFile(o.Path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
}

// LstatEntry describes the file at a canonical path, and the directory that holds it.
func LstatEntry(canonical string) (file Stat, dir ID, err error) {
	parent, err := Lstat(Dir(canonical))
	if err == nil {
		file, err = Lstat(canonical)
	}
	return file, parent.ID, err
}

// OpenRoot opens a directory by its canonical path.
func OpenRoot(canonical string) (*os.Root, error) { return os.OpenRoot(canonical) }

// Pin returns a handle that keeps the entry at a canonical path from being freed.
func Pin(canonical string) (int, error) {
	return unix.Open(canonical, unix.O_EVTONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}
