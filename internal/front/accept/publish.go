package accept

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/lease"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/overlay/held"
)

const ownersRights, setID = 0o700, unix.S_ISUID | unix.S_ISGID

var (
	errOutside  = errors.New("the real file has changed since it was shown")
	errNotEmpty = errors.New("the real directory has something that stays")
)

// publish takes each held version out of the store only once the real file has it, so a failure loses nothing.
func (p *Plan) publish(e held.Editor) (err error) {
	standing := p.standingDirs()
	backward := slices.Clone(p.Items)
	slices.Reverse(backward)
	each := func(items []*Item, step func(*Item, held.Editor) error) {
		for _, it := range items {
			if it.isDue() {
				it.Err = step(it, e)
			}
		}
	}
	each(p.Items, (*Item).unlock)
	each(backward, (*Item).delete)
	each(p.Items, (*Item).write)
	each(backward, (*Item).finish)
	for _, dir := range standing {
		if n := e.Note(dir); n != nil && !e.Stands(dir, n) {
			rebased := *n
			rebased.Base = e.StateOf(dir)
			err = errors.Join(err, e.Hold(dir, rebased))
		}
	}
	return err
}

// standingDirs returns the held paths above the items. Publishing a part of a deleted directory changes the real one,
// which must not pass for a change outside.
func (p *Plan) standingDirs() (dirs []string) {
	isSeen := map[string]bool{}
	for _, it := range p.Items {
		dir := resolve.Dir(it.Path)
		if n := p.store.Note(dir); !isSeen[dir] && n != nil && p.store.Stands(dir, n) {
			dirs = append(dirs, dir)
		}
		isSeen[dir] = true
	}
	return dirs
}

// check compares the real file with the plan's. A directory's entries are checked one by one.
func (it *Item) check(e held.Editor) error {
	now := e.StateOf(it.Path)
	if now != it.Real.State && (now.Kind() != unix.S_IFDIR || now.Mode != it.Real.Mode) {
		return errOutside
	}
	return nil
}

// unlock lets the entries of a real directory be changed, if its mode is to be set afterwards.
func (it *Item) unlock(e held.Editor) error {
	if it.Real.Kind() != unix.S_IFDIR || it.Own.Kind() != unix.S_IFDIR {
		return nil
	} else if err := it.check(e); err != nil || it.Real.Mode&ownersRights == ownersRights {
		return err
	}
	return e.Chmod(it.Path, it.Real.Mode|ownersRights)
}

func (it *Item) delete(e held.Editor) error {
	if it.Kind != 0 {
		return nil
	}
	return it.replace(e, func() error { return remove(e, it.Path) })
}

func remove(e held.Editor, canonical string) error {
	err := e.Remove(canonical)
	if errors.Is(err, unix.ENOTEMPTY) {
		return errNotEmpty
	}
	return err
}

func (it *Item) write(e held.Editor) error {
	kind, wasDir := it.Own.Kind(), it.Real.Kind() == unix.S_IFDIR
	if it.Kind == 0 || kind == unix.S_IFDIR && wasDir {
		return nil
	} else if err := makeParents(e, resolve.Dir(it.Path), it.IsSetAside); err != nil {
		return err
	}
	return it.replace(e, func() error {
		if wasDir || kind != unix.S_IFREG {
			if err := remove(e, it.Path); err != nil {
				return err
			}
		}
		switch {
		case kind == unix.S_IFDIR:
			return e.Mkdir(it.Path, it.Own.Mode&^setID|ownersRights)
		case kind == unix.S_IFLNK:
			return e.Symlink(it.Path, it.Text)
		case kind != unix.S_IFREG:
			return errRewritten
		case it.Own.Err != nil:
			return e.PutCopy(it.Path, it.File, it.Own.State)
		}
		return e.Put(it.Path, it.restored, &resolve.Stat{Mode: it.Own.Mode})
	})
}

// makeParents makes the directories that have been removed outside, if it may.
func makeParents(e held.Editor, dir string, mayMake bool) error {
	if st := held.Lstat(dir); st.Is(unix.S_IFDIR) || dir == "/" {
		return nil
	} else if st.Mode != 0 || !mayMake {
		return fmt.Errorf("%s is not a real directory", dir)
	} else if err := makeParents(e, resolve.Dir(dir), true); err != nil {
		return err
	}
	return e.Mkdir(dir, 0o777)
}

// replace changes the real file, unless someone else has. For git's settings it takes the lock that git takes.
func (it *Item) replace(e held.Editor, act func() error) error {
	if it.Mask == mask.GitConfig {
		lock := it.Path + ".lock"
		err := held.At(lock, func(dir int, name string) error {
			fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
			if err != nil {
				return err
			}
			return unix.Close(fd)
		})
		if errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("git has locked it; if no git is running, remove %s", lock)
		} else if err != nil {
			return err
		}
		unlink := func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) }
		defer held.At(lock, unlink) //nolint:errcheck // Git names a lock that is left behind.
	}
	if err := it.check(e); err != nil {
		return err
	}
	return act()
}

// finish gives a directory its mode, and takes the published version out of the store.
func (it *Item) finish(e held.Editor) error {
	if real := held.Lstat(it.Path); it.Own.Kind() == unix.S_IFDIR {
		if mode := it.Own.Mode&^setID | real.Mode&setID; mode != real.Mode {
			if err := e.Chmod(it.Path, mode); err != nil {
				return err
			}
		}
	}
	n := e.Note(it.Path)
	isSame := e.StampOf(it.Path) == it.stamp && (it.File == "" || e.StateOf(it.File) == it.Own.State)
	if isSame && !hasWriter(e.Store, e.File(it.Path)) {
		if it.File == e.Aside(it.Path) {
			return e.Forget(it.Path)
		}
		return e.Drop(it.Path) // an earlier version that was set aside has not been shown, and stays
	} else if n == nil {
		return nil
	}
	// What the session has done since is now a change of the published file.
	rebased := *n
	if it.IsStillHeld = true; it.IsMerged {
		rebased.Settings = []byte(it.Own.Text) // the held file still lacks the settings from outside
		return e.Hold(it.Path, rebased)
	}
	if rebased.Base, rebased.Settings = e.StateOf(it.Path), nil; n.Mask == mask.GitConfig {
		if shown, err := held.Shown(it.Path, n.Mask); err == nil {
			rebased.Settings = []byte(shown.Text)
		}
	}
	return e.Hold(it.Path, rebased)
}

// hasWriter takes any running session for a writer, if the filesystem cannot tell.
func hasWriter(s *held.Store, stored string) bool {
	file, err := held.OpenFile(stored)
	if err != nil {
		return false
	}
	defer file.Close()
	hasWriter, isKnown := lease.HasWriter(int(file.Fd()))
	return hasWriter || !isKnown && s.IsInUse()
}
