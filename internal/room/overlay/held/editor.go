package held

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/atomicfile"
)

// Action is what a Step does.
type Action uint8

const (
	// Make gives a free name to a new file of some Kind.
	Make Action = iota
	// Put gives a name to a new regular file, in place of any file that is there.
	Put
	// Alter changes a file's mode.
	Alter
	Remove
	// Move gives the file at Path the name To.
	Move
)

// Step is one change of a real file, or of a file in the store.
type Step struct {
	Action   Action
	Path, To string
	// Kind is the S_IF* type of the file at Path.
	Kind uint32
}

// Editor changes the store and the real files, while no other process does so through an Editor. It follows no symlink.
type Editor struct {
	*Store
	// Record must take a step by calling act, or else fail. It lets the caller refuse the step, or save it for undo.
	Record func(step Step, act func() error) error
	// KeepsDirs has Drop leave the store's empty directories, which the next change is likely to need again.
	KeepsDirs bool
}

// Edit runs a function under the store's lock.
func (s *Store) Edit(record func(Step, func() error) error, change func(Editor) error) error {
	s.editing.Lock()
	defer s.editing.Unlock()
	if err := flock(s.lock, unix.LOCK_EX); err != nil {
		return err
	}
	defer flock(s.lock, unix.LOCK_UN) //nolint:errcheck // Unlocking an open file does not fail.
	return change(Editor{Store: s, Record: record})
}

// At calls a function with a handle on a path's parent directory.
func At(canonical string, act func(dir int, name string) error) error {
	dir, err := resolve.OpenDir(resolve.Dir(canonical))
	if err == nil {
		defer unix.Close(dir)
		err = act(dir, path.Base(canonical))
	}
	if err != nil {
		return &fs.PathError{Op: "change", Path: canonical, Err: err}
	}
	return nil
}

func (e Editor) at(step Step, act func(dir int, name string) error) error {
	return e.Record(step, func() error { return At(step.Path, act) })
}

func (e Editor) Mkdir(canonical string, mode uint32) error {
	return e.at(Step{Action: Make, Path: canonical, Kind: unix.S_IFDIR}, func(dir int, name string) error {
		return unix.Mkdirat(dir, name, mode&0o7777)
	})
}

func (e Editor) Symlink(canonical, target string) error {
	return e.at(Step{Action: Make, Path: canonical, Kind: unix.S_IFLNK}, func(dir int, name string) error {
		return unix.Symlinkat(target, dir, name)
	})
}

// Chmod is for a directory.
func (e Editor) Chmod(canonical string, mode uint32) error {
	return e.Record(Step{Action: Alter, Path: canonical, Kind: unix.S_IFDIR}, func() error {
		dir, err := open(canonical, unix.S_IFDIR)
		if err != nil {
			return err
		}
		defer dir.Close()
		return unix.Fchmod(int(dir.Fd()), mode&0o7777)
	})
}

// Remove removes a file or an empty directory, if there is one.
func (e Editor) Remove(canonical string) error {
	st, flags := Lstat(canonical), 0
	if st.Mode == 0 {
		return nil
	} else if st.Is(unix.S_IFDIR) {
		flags = unix.AT_REMOVEDIR
	}
	return e.at(Step{Action: Remove, Path: canonical, Kind: st.Kind()}, func(dir int, name string) error {
		return unix.Unlinkat(dir, name, flags)
	})
}

// Move renames a file, in place of any other.
func (e Editor) Move(from, to string) error {
	st := Lstat(from)
	return e.at(Step{Move, from, to, st.Kind()}, func(fromDir int, fromName string) error {
		return At(to, func(toDir int, toName string) error { return unix.Renameat(fromDir, fromName, toDir, toName) })
	})
}

// Put writes a regular file that no process has open. It has the mode of like, and its time unless that is zero.
func (e Editor) Put(canonical, text string, like *resolve.Stat) error {
	return e.put(canonical, like, writerOf(text))
}

func (e Editor) put(canonical string, like *resolve.Stat, fill atomicfile.Contents) error {
	step := Step{Action: Put, Path: canonical, Kind: unix.S_IFREG}
	return e.Record(step, func() error { return put(canonical, like, fill) })
}

func writerOf(text string) atomicfile.Contents { return atomicfile.Bytes([]byte(text)) }

func put(canonical string, like *resolve.Stat, fill atomicfile.Contents) error {
	dir, err := resolve.OpenRoot(resolve.Dir(canonical))
	if err != nil {
		return err
	}
	defer dir.Close()
	return atomicfile.Replace(dir, path.Base(canonical), 0o600, func(file *os.File) error {
		err := fill(file)
		_ = unix.Fchmod(int(file.Fd()), like.Mode&0o777) // some filesystems have no modes
		if like.Modified != 0 {
			_ = dir.Chtimes(path.Base(file.Name()), time.Time{}, time.Unix(0, like.Modified))
		}
		return err
	})
}

// Clone copies a file, a symlink or a directory without its entries, in place of any other file.
func (e Editor) Clone(from, to string) error {
	st, old := Lstat(from), Lstat(to)
	if !st.Is(unix.S_IFREG) || old.Is(unix.S_IFDIR) {
		if err := e.Remove(to); err != nil {
			return err
		}
	}
	switch st.Kind() {
	case unix.S_IFDIR:
		return e.Mkdir(to, st.Mode)
	case unix.S_IFLNK:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return e.Symlink(to, target)
	}
	source, err := OpenFile(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return e.put(to, &st, func(file *os.File) error {
		copyUserAttributes(int(source.Fd()), int(file.Fd()))
		_, err := io.Copy(file, source)
		return err
	})
}

// copyUserAttributes copies the extended attributes that give no rights, as far as the target's filesystem takes them.
func copyUserAttributes(source, target int) {
	const maxSize = 64 << 10 // the kernel's limit, for the list and for each value
	if size, _ := unix.Flistxattr(source, nil); size <= 0 {
		return
	}
	buffer := make([]byte, maxSize)
	size, _ := unix.Flistxattr(source, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if size, err := unix.Fgetxattr(source, name, buffer); err == nil && strings.HasPrefix(name, "user.") {
			_ = unix.Fsetxattr(target, name, buffer[:size], 0)
		}
	}
}

// Prepare makes the directory of a path's note and file.
func (e Editor) Prepare(canonical string) error {
	if strings.HasPrefix(path.Base(canonical), ownPrefix) {
		return unix.EINVAL
	} else if canonical == "/" {
		return os.MkdirAll(TreeOf(e.Dir), 0o700) // the user may have cleared the store
	} else if isDir(NodeOf(e.Dir, canonical)) {
		return nil
	} else if err := e.Prepare(resolve.Dir(canonical)); err != nil {
		return err
	}
	defer e.update(canonical)
	return e.Mkdir(NodeOf(e.Dir, canonical), 0o700)
}

// Hold writes a path's note. Prepare must precede it, and so must the file.
func (e Editor) Hold(canonical string, n Note) error {
	n.Version, n.Place = Version, placeOf(canonical)
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	defer e.update(canonical)
	return e.Put(NodeOf(e.Dir, canonical)+"/"+noteName, string(text), &resolve.Stat{Mode: 0o600})
}

// Drop removes a path's note and file, and not what is held beneath the path or has been set aside.
func (e Editor) Drop(canonical string) error {
	if err := e.unhold(canonical); err != nil {
		return err
	} else if err := e.Remove(e.File(canonical)); err != nil || e.KeepsDirs {
		return err
	}
	return e.Prune(canonical)
}

// Prune removes a path's directory in the store, and then each above it, for as long as they are empty.
func (e Editor) Prune(canonical string) error {
	for ; canonical != "/"; canonical = resolve.Dir(canonical) {
		dir := NodeOf(e.Dir, canonical)
		if names, _ := List(dir); len(names) > 0 {
			break
		}
		err := e.Remove(dir)
		if e.update(canonical); err != nil {
			return err
		}
	}
	return nil
}

// SetAside makes room at a path whose held version is not the one in force. A directory is not worth keeping,
// nor is a file that changes nothing.
func (e Editor) SetAside(canonical string) error {
	st, n := Lstat(e.File(canonical)), e.Note(canonical)
	if st.Mode != 0 && !st.Is(unix.S_IFDIR) && (n == nil || !e.IsIdle(canonical, n)) {
		err := errors.Join(e.setNoteAside(canonical), e.Move(e.File(canonical), e.Aside(canonical)))
		if err != nil {
			return err
		}
	}
	return e.Drop(canonical)
}

func (e Editor) unhold(canonical string) error {
	defer e.update(canonical)
	return e.Remove(NodeOf(e.Dir, canonical) + "/" + noteName)
}

// update follows a change of a path's directory in the store. It spares this process from reading the rest anew.
func (e Editor) update(canonical string) {
	exists := isDir(NodeOf(e.Dir, canonical))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.generation.Add(1) == e.seen+1 {
		e.seen++
	}
	delete(e.nodes, canonical)
	if parent := e.nodes[strings.TrimSuffix(resolve.Dir(canonical), "/")]; parent != nil && exists {
		parent.names[path.Base(canonical)] = true
	} else if parent != nil {
		delete(parent.names, path.Base(canonical))
	}
}
