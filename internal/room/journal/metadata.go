package journal

import (
	"bytes"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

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
