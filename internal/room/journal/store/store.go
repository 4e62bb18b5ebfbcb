// Package store keeps the contents of files under their sums. The journals of one project share a store, so contents
// are kept once, however often they are saved.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
)

// The entries that a store has in the project's directory of journals.
const (
	objectsDir = "objects"
	// knownDir has a symlink for each large file that was read, whose target gives the file's version and sum.
	knownDir = "known"
	// usedFile has lines of numbers, whose total is at least the space that the store and the ended journals take.
	usedFile = "used"
	// draftPrefix starts the name of an object that is being written.
	draftPrefix = "draft-"
)

// Store is a project's directory of journals.
type Store string

// Path returns where the contents with a sum are, if they are kept.
func (s Store) Path(sum disk.Sum) string { return string(s) + "/" + objectsDir + "/" + string(sum) }

// Has reports whether the store has an object that seems whole. An object that has a second name could yet change.
func (s Store) Has(state *disk.State) bool {
	var st unix.Stat_t
	return state.Sum.IsValid() && unix.Lstat(s.Path(state.Sum), &st) == nil && st.Size == state.Size && st.Nlink == 1
}

// The reasons why contents cannot be restored.
var (
	ErrMissing = errors.New("its saved copy is missing")
	ErrDamaged = errors.New("its saved copy is damaged")
)

// Verify reads an object, and compares it with its sum.
func (s Store) Verify(sum disk.Sum) error {
	if !s.Holds(sum) {
		return ErrMissing
	} else if disk.SumOf(s.Path(sum)) != sum {
		// With a second name the object no longer passes Has, so the next save of these contents replaces it.
		_ = os.Link(s.Path(sum), s.Path(sum)+".damaged")
		return ErrDamaged
	}
	return nil
}

// makingDir tries put again once it has made a directory, so that a session that saves nothing makes none.
func (s Store) makingDir(name string, put func() error) error {
	err := put()
	if errors.Is(err, unix.ENOENT) {
		_ = os.Mkdir(filepath.Join(string(s), name), 0o700) // another session may have made it just now
		err = put()
	}
	return err
}

// Copy stores a file's contents, all or not at all, and returns their sum.
func (s Store) Copy(ctx context.Context, from disk.File, state *disk.State) (sum disk.Sum, isNew bool, err error) {
	draft, fd := s.Path(disk.Sum(draftPrefix+rand.Text())), -1
	err = s.makingDir(objectsDir, func() (err error) {
		fd, err = unix.Open(draft, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		return err
	})
	if err != nil {
		return "", false, err
	}
	defer disk.File(fd).Close()
	_ = unix.Flock(fd, unix.LOCK_EX) // Remove spares a draft that is locked
	sum, err = from.CopyTo(ctx, disk.File(fd), state)
	if isNew = err == nil && !s.Has(&disk.State{Sum: sum, Size: state.Size}); isNew {
		err = unix.Rename(draft, s.Path(sum))
	}
	if err != nil || !isNew {
		_ = unix.Unlink(draft)
	}
	return sum, isNew && err == nil, err
}

// Adopt gives the store the file itself, whose only name is about to be removed. If it is not removed after all,
// Disown must follow.
func (s Store) Adopt(canonical string, sum disk.Sum) error {
	return disk.At(canonical, func(p disk.Place) error {
		link := func() error { return unix.Linkat(p.Dir, p.Name, unix.AT_FDCWD, s.Path(sum), 0) }
		return s.makingDir(objectsDir, link)
	})
}

// isFile reports whether the object with a state's sum is that very file.
func (s Store) isFile(state *disk.State) bool {
	object, _ := disk.Look(s.Path(state.Sum))
	return state.Sum.IsValid() && object.ID == state.ID
}

// Disown takes back Adopt, if that was called for the file.
func (s Store) Disown(state *disk.State) {
	if s.isFile(state) {
		_ = os.Remove(s.Path(state.Sum))
	}
}

// Detach replaces an adopted file by a copy, since a process that still has the file open is about to change it.
// It reports whether the store had adopted the file.
func (s Store) Detach(f disk.File) (wasAdopted bool, err error) {
	state := f.State()
	if state.Sum, err = f.Sum(&state); err != nil || !s.isFile(&state) {
		return false, err
	}
	// With a second name the object does not pass Has, so Copy replaces it.
	second := s.Path(disk.Sum(draftPrefix + rand.Text()))
	if err := os.Link(s.Path(state.Sum), second); err != nil {
		return true, err
	}
	defer os.Remove(second)
	_, _, err = s.Copy(context.Background(), f, &state)
	return true, err
}

func (s Store) notePath(id disk.ID) string {
	return fmt.Sprintf("%s/%s/%d.%d", s, knownDir, id.Inode, id.Generation)
}

func noteOf(state *disk.State) string {
	return fmt.Sprintf("%d.%d.%d.", state.Size, state.Modified, state.Changed)
}

// ClockTick bounds the time for which a filesystem can give two changes of a file the same time.
const ClockTick = 20 * time.Millisecond

// Remember notes a file's sum, so that the next session need not read the file. The caller has seen that the file's
// time was at least ClockTick old before it was read, and that nobody had the file open for writing.
func (s Store) Remember(state *disk.State) {
	if name := s.notePath(state.ID); state.IsUnique() {
		_ = os.Remove(name)
		_ = s.makingDir(knownDir, func() error { return os.Symlink(noteOf(state)+string(state.Sum), name) })
	}
}

// Recall returns the sum that Remember noted for this version of a file, or "".
func (s Store) Recall(state *disk.State) disk.Sum {
	note, _ := os.Readlink(s.notePath(state.ID))
	if sum, isCurrent := strings.CutPrefix(note, noteOf(state)); isCurrent {
		return disk.Sum(sum)
	}
	return ""
}

// Lock is the store's lock. A writer shares it from finding an object until its log names the object.
// Whoever removes objects has it alone.
type Lock int

// OpenLock opens the lock, and does not take it.
func (s Store) OpenLock() (Lock, error) {
	fd, err := unix.Open(string(s), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: string(s), Err: err}
	}
	return Lock(fd), nil
}

// Some filesystems have no locks, so the errors of these methods are dropped.

func (l Lock) Share()   { _ = unix.Flock(int(l), unix.LOCK_SH) }
func (l Lock) Release() { _ = unix.Flock(int(l), unix.LOCK_UN) }
func (l Lock) Close()   { _ = unix.Close(int(l)) }
