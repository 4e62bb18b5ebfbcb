package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Place is a name in a directory that was opened without following a symlink, since a session arranged the tree.
type Place struct {
	Dir  int
	Name string
	Path string
}

// At opens a canonical path's directory, and calls act while the directory is open.
func At(canonical string, act func(Place) error) error {
	dir, err := openDir(path.Dir(canonical))
	if err != nil {
		return &fs.PathError{Op: "open", Path: path.Dir(canonical), Err: err}
	}
	defer unix.Close(dir)
	return act(Place{dir, path.Base(canonical), canonical})
}

func isAbsence(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENAMETOOLONG)
}

// Look returns the state of a path. A path that leads through a symlink counts as absent.
func Look(canonical string) (s State, err error) {
	s.IsUnknown = true
	err = At(canonical, func(p Place) error { s, err = p.Look(); return err })
	if s.IsUnknown && isAbsence(err) {
		return State{}, nil
	}
	return s, err
}

func (p Place) Look() (s State, err error) {
	var st unix.Stat_t
	if err := unix.Fstatat(p.Dir, p.Name, &st, unix.AT_SYMLINK_NOFOLLOW); isAbsence(err) {
		return s, nil
	} else if err != nil {
		return State{IsUnknown: true}, &fs.PathError{Op: "lstat", Path: p.Path, Err: err}
	}
	//nolint:unconvert // the types differ between systems
	s = State{
		Mode: uint32(st.Mode), UID: st.Uid, GID: st.Gid, Device: uint64(st.Dev), Inode: st.Ino, Links: uint64(st.Nlink),
		Accessed: st.Atim.Nano(), Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
	}
	switch s.Kind() {
	case unix.S_IFREG:
		s.Size = st.Size
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(p.Dir, p.Name, target)
		s.Target = Name(target[:max(n, 0)])
		return s, err
	}
	s.Attributes = p.attributes()
	return s, nil
}

// attributes returns the extended attributes that can be read, except SELinux's label, which SELinux sets itself.
func (p Place) attributes() (all map[Name][]byte) {
	names := sized(func(into []byte) (int, error) { return unix.Llistxattr(p.spelling(), into) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name == "" || name == "security.selinux" {
			continue
		}
		if all == nil {
			all = map[Name][]byte{}
		}
		all[Name(name)] = sized(func(into []byte) (int, error) { return unix.Lgetxattr(p.spelling(), name, into) })
	}
	return all
}

func sized(get func(into []byte) (int, error)) []byte {
	size, err := get(nil)
	if err != nil || size == 0 {
		return []byte{}
	}
	value := make([]byte, size)
	size, _ = get(value)
	return value[:max(size, 0)]
}

// lending is held while a file has a temporary mode, so that Open under another of its hard links does not take that
// mode for the real one. It is the last lock in the order: no other is taken while it is held.
var lending sync.Mutex

// Open opens a regular file for reading. If the mode denies the owner that right, the mode is changed for the open.
func (p Place) Open() (*os.File, error) {
	open := func() (int, error) {
		return unix.Openat(p.Dir, p.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	}
	fd, err := open()
	if errors.Is(err, unix.EACCES) {
		lending.Lock()
		defer lending.Unlock()
		if s, _ := p.Look(); s.IsFile() && p.Chmod(s.Mode|0o400) == nil {
			fd, err = open()
			_ = p.Chmod(s.Mode)
		}
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: p.Path, Err: err}
	}
	_ = unix.SetNonblock(fd, false)
	file := os.NewFile(uintptr(fd), p.Path)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: p.Path, Err: unix.EINVAL}
	}
	return file, nil
}

// OpenFile is Open for a path.
func OpenFile(canonical string) (file *os.File, err error) {
	err = At(canonical, func(p Place) error { file, err = p.Open(); return err })
	return file, err
}

func List(canonical string) (names []string, err error) {
	err = At(canonical, func(p Place) error {
		fd, err := unix.Openat(p.Dir, p.Name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "list", Path: canonical, Err: err}
		}
		dir := os.NewFile(uintptr(fd), canonical)
		defer dir.Close()
		names, err = dir.Readdirnames(0)
		return err
	})
	return names, err
}

// Copy fills an empty file: by a reflink if it can, and otherwise with the holes left as holes.
func Copy(to, from *os.File) error {
	if clone(to, from) == nil {
		return nil
	}
	info, err := from.Stat()
	if err != nil {
		return err
	}
	for at := int64(0); at < info.Size(); {
		start, err := from.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if at, _ = from.Seek(start, unix.SEEK_HOLE); err != nil || at <= start {
			start, at = 0, info.Size() // this filesystem does not say
		}
		_, fromErr := from.Seek(start, io.SeekStart)
		_, toErr := to.Seek(start, io.SeekStart)
		if _, err := io.Copy(to, io.LimitReader(from, at-start)); err != nil || fromErr != nil || toErr != nil {
			return errors.Join(err, fromErr, toErr)
		}
	}
	return to.Truncate(info.Size())
}

// haveSameContents compares two regular files of the same size. A file that cannot be read counts as different.
func haveSameContents(a, b string, size int64) bool {
	first, err := OpenFile(a)
	if err != nil {
		return false
	}
	defer first.Close()
	second, err := OpenFile(b)
	if err != nil {
		return false
	}
	defer second.Close()
	chunk := min(size+1, 64<<10)
	x, y := make([]byte, chunk), make([]byte, chunk)
	for at := int64(0); ; at += chunk {
		n, xErr := first.ReadAt(x, at)
		m, yErr := second.ReadAt(y, at)
		if !bytes.Equal(x[:n], y[:m]) || xErr != nil || yErr != nil {
			return bytes.Equal(x[:n], y[:m]) && errors.Is(xErr, io.EOF) && errors.Is(yErr, io.EOF)
		}
	}
}

// LooksLike compares all that undo restores, except a file's contents and the times.
func (s *State) LooksLike(other *State) bool {
	return !s.IsUnknown && !other.IsUnknown && s.Mode == other.Mode && s.Size == other.Size &&
		s.Target == other.Target && s.UID == other.UID && s.GID == other.GID &&
		maps.EqualFunc(s.Attributes, other.Attributes, bytes.Equal)
}

// SetMetadata gives the file at the place the owner, attributes, mode and times of a state.
func (p Place) SetMetadata(s *State) error {
	now, err := p.Look()
	if err != nil {
		return err
	}
	if now.UID != s.UID || now.GID != s.GID {
		// Only root can give a file away. Anyone else gets the file back as their own.
		err := unix.Fchownat(p.Dir, p.Name, int(s.UID), int(s.GID), unix.AT_SYMLINK_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EPERM) {
			return &fs.PathError{Op: "chown", Path: p.Path, Err: err}
		}
	}
	if s.Kind() != unix.S_IFLNK {
		err = errors.Join(p.setAttributes(now, s.Attributes), p.Chmod(s.Mode))
	}
	return errors.Join(err, p.SetTimes(s))
}

// SetTimes gives the file at the place the access and modification times of a state.
func (p Place) SetTimes(s *State) error {
	times := []unix.Timespec{unix.NsecToTimespec(s.Accessed), unix.NsecToTimespec(s.Modified)}
	return unix.UtimesNanoAt(p.Dir, p.Name, times, unix.AT_SYMLINK_NOFOLLOW)
}

func (p Place) setAttributes(now State, wanted map[Name][]byte) (err error) {
	if len(now.Attributes)+len(wanted) == 0 {
		return nil
	}
	_ = p.Chmod(now.Mode | 0o600) // changing a user attribute needs write permission
	for name := range now.Attributes {
		if _, isWanted := wanted[name]; !isWanted {
			err = errors.Join(err, unix.Lremovexattr(p.spelling(), string(name)))
		}
	}
	for name, value := range wanted {
		if old, has := now.Attributes[name]; !has || !bytes.Equal(old, value) {
			err = errors.Join(err, unix.Lsetxattr(p.spelling(), string(name), value, 0))
		}
	}
	return err
}
