package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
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
	s = stateOf(&st)
	s.Generation = generation(p.Dir, p.Name, &st)
	if s.Kind() == unix.S_IFLNK {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(p.Dir, p.Name, target)
		s.Target = Name(target[:max(n, 0)])
		return s, err
	}
	name := p.spelling()
	s.Attributes = attributes(
		func(into []byte) (int, error) { return unix.Llistxattr(name, into) },
		func(key string, into []byte) (int, error) { return unix.Lgetxattr(name, key, into) })
	return s, nil
}

// attributes returns the extended attributes that can be read, except SELinux's label, which SELinux sets itself.
func attributes(list func([]byte) (int, error), get func(string, []byte) (int, error)) (all map[Name][]byte) {
	for name := range strings.SplitSeq(string(sized(list)), "\x00") {
		if name == "" || name == "security.selinux" {
			continue
		}
		if all == nil {
			all = map[Name][]byte{}
		}
		all[Name(name)] = sized(func(into []byte) (int, error) { return get(name, into) })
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

// FindNames searches some trees for hard links to the wanted files. It stops once found has accepted a name of each.
func FindNames(roots []Name, wanted []ID, found func(canonical string, s *State) (isAccepted bool)) {
	byInode := map[uint64]ID{}
	for _, id := range wanted {
		byInode[id.Inode] = id
	}
	visit := func(name string, entry fs.DirEntry, err error) error {
		if len(byInode) == 0 {
			return fs.SkipAll
		} else if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // what cannot be read is passed over
		}
		st, _ := resolve.Lstat(name)
		if id, isWanted := byInode[st.ID.Ino]; isWanted {
			if s, _ := Look(name); s.ID == id && found(name, &s) {
				delete(byInode, id.Inode)
			}
		}
		return nil
	}
	for _, root := range roots {
		_ = filepath.WalkDir(string(root), visit)
	}
}
