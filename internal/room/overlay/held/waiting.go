package held

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/mask"
)

// This file has what the user's commands need of a store.

// Waiting is a version of a path that the user can accept or discard.
type Waiting struct {
	Path string
	Note
	// File is where the version lies. It is "" for a deletion.
	File string
	// IsSetAside says that sessions no longer see the version.
	IsSetAside bool
}

// Waiting lists the versions that differ from the real files, parents first. A displaced version comes after the later
// one of its path.
func (s *Store) Waiting() (all []Waiting) {
	isHeldDir := map[string]bool{}
	s.Walk("/", func(canonical string, n *Note) {
		add := func(n Note, file string, isInForce bool) {
			if st := Lstat(file); st.Mode != 0 {
				n.Kind = st.Kind()
				all = append(all, Waiting{canonical, n, file, !isInForce})
			}
		}
		switch parent := resolve.Dir(canonical); {
		case n == nil:
			add(guessedNote(canonical), s.File(canonical), false)
		case s.IsIdle(canonical, n):
		case n.Kind == 0:
			all = append(all, Waiting{Path: canonical, Note: *n, IsSetAside: !s.Stands(canonical, n)})
		default:
			isInForce := s.IsInForce(canonical, n) && (isHeldDir[parent] || isDir(parent))
			isHeldDir[canonical] = isInForce && n.Kind == unix.S_IFDIR
			add(*n, s.File(canonical), isInForce)
		}
		if aside := s.StateOf(s.Aside(canonical)); aside.Mode != 0 && aside != s.StateOf(canonical) {
			var old Note
			if text, _ := ReadText(s.asideNote(canonical)); json.Unmarshal([]byte(text), &old) != nil {
				old = guessedNote(canonical)
			}
			add(old, s.Aside(canonical), false)
		}
	})
	return all
}

// guessedNote stands for a note that is lost. It takes the real file for a masked one, so that no secret is shown.
func guessedNote(canonical string) Note { return Note{Mask: mask.FormatOf(canonical)} }

func (s *Store) asideNote(canonical string) string {
	return NodeOf(s.Dir, canonical) + "/" + asideNoteName
}

// Stamp differs once anything that the store has for a path has changed.
type Stamp [3]State

func (s *Store) StampOf(canonical string) Stamp {
	note := NodeOf(s.Dir, canonical) + "/" + noteName
	return Stamp{s.StateOf(note), s.StateOf(s.File(canonical)), s.StateOf(s.Aside(canonical))}
}

// Side is a real file or a held one, as it was read. Text is a file's contents or a symlink's target.
type Side struct {
	State
	Text string
	// Err says why a regular file has no Text.
	Err error
}

// Read takes a copy of a file that has at most limit bytes.
func (s *Store) Read(canonical string, limit int64) (side Side) {
	st := Lstat(canonical)
	switch {
	case st.Is(unix.S_IFLNK):
		side.Text, side.Err = os.Readlink(canonical)
	case !st.Is(unix.S_IFREG):
		return Side{State: s.StateOf(canonical)}
	case st.Size > limit:
		side.Err = unix.EFBIG
	default:
		side.Text, side.Err = ReadText(canonical)
	}
	if side.Err != nil {
		return Side{State: s.StateOf(canonical), Err: side.Err}
	}
	sum := sha256.Sum256([]byte(side.Text))
	side.State = State{st.Mode, hex.EncodeToString(sum[:])}
	return side
}

// ErrChanged refuses a copy of a file that no longer has the contents that were meant.
var ErrChanged = errors.New("it has been changed meanwhile")

// PutCopy is Put for a file that is too large to read at once. It fails unless the source has a certain state.
func (e Editor) PutCopy(canonical, source string, want State) error {
	from, err := OpenFile(source)
	if err != nil {
		return err
	}
	defer from.Close()
	return e.put(canonical, &resolve.Stat{Mode: want.Mode}, func(file *os.File) error {
		sum := sha256.New()
		if _, err := io.Copy(io.MultiWriter(file, sum), from); hex.EncodeToString(sum.Sum(nil)) != want.Sum {
			return cmp.Or(err, ErrChanged)
		} else if err != nil {
			return err
		}
		return nil
	})
}

// Forget is Drop, and also removes the version that has been set aside.
func (e Editor) Forget(canonical string) error {
	if err := errors.Join(e.Remove(e.Aside(canonical)), e.Remove(e.asideNote(canonical))); err != nil {
		return err
	}
	return e.Drop(canonical)
}

func (e Editor) setNoteAside(canonical string) error {
	note := NodeOf(e.Dir, canonical) + "/" + noteName
	if Lstat(note).Mode == 0 {
		return e.Remove(e.asideNote(canonical))
	}
	defer e.update(canonical)
	return e.Move(note, e.asideNote(canonical))
}

// Close is for a process that outlives its use of a store. The counter stays mapped.
func (s *Store) Close() { _ = s.lock.Close() }
