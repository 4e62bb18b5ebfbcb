package held

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/mask"
)

// maxStates bounds the states that are remembered. A state that is forgotten is worked out again.
const maxStates = 4096

// copiesDir has a directory for each file that a session has found masked.
const copiesDir = "/copies"

// MaxText bounds a file that is masked, merged or judged by its contents.
const MaxText = 64 << 20

// State tells what is at a path. It goes by contents, so a file that undo has brought back has the same state.
// The zero value is an absent file.
type State struct {
	Mode uint32 `json:"mode,omitempty"`
	// Sum covers a file's contents, a symlink's target or a directory's names.
	Sum string `json:"sum,omitempty"`
}

func (s State) Kind() uint32 { return s.Mode & unix.S_IFMT }

// Lstat describes the entry at a path. The result is zero if there is none, or if a symlink lies on the way.
func Lstat(canonical string) resolve.Stat {
	st, _, _ := resolve.LstatEntry(canonical)
	return st
}

// StateOf describes a real file, or one in the store.
func (s *Store) StateOf(canonical string) State {
	st := Lstat(canonical)
	state, isKnown := s.states.Get(st.Version())
	if isKnown || st.Mode == 0 {
		return state
	}
	sum := sha256.New()
	switch {
	case st.Is(unix.S_IFLNK):
		target, _ := os.Readlink(canonical)
		fmt.Fprint(sum, target)
	case st.Is(unix.S_IFDIR):
		names, _ := List(canonical)
		fmt.Fprintf(sum, "%q", names)
	case st.Is(unix.S_IFREG):
		if file, err := OpenFile(canonical); err == nil {
			_, _ = io.Copy(sum, file)
			_ = file.Close()
		} else {
			fmt.Fprint(sum, st.Version())
		}
	}
	state = State{st.Mode, hex.EncodeToString(sum.Sum(nil))}
	if st.IsSettled() {
		s.states.Add(st.Version(), state)
	}
	return state
}

// Place tells a real path from a later one that only looks the same, as after a fresh clone, or after git has changed a
// file and changed it back. A held version must not come into force again then.
type Place struct {
	// Modified is the time of the real file, unless that is a directory.
	Modified int64 `json:"modified,omitempty"`
	// Made is the birth time of the nearest real directory, which is Up names above the path. It is zero if unknown.
	Made int64 `json:"made,omitempty"`
	Up   int   `json:"up"`
}

func placeOf(canonical string) Place {
	p, dir := Place{Modified: modifiedAt(canonical), Up: 1}, resolve.Dir(canonical)
	for ; dir != "/" && !isDir(dir); dir = resolve.Dir(dir) {
		p.Up++
	}
	if volume, _ := resolve.VolumeOf(dir); volume.Type != "overlay" { // there a directory's first change makes it anew
		p.Made = resolve.MadeAt(dir)
	}
	return p
}

func modifiedAt(canonical string) int64 {
	if st := Lstat(canonical); !st.Is(unix.S_IFDIR) {
		return st.Modified
	}
	return 0
}

func (p Place) dirOf(canonical string) string {
	for range min(p.Up, len(canonical)) {
		canonical = resolve.Dir(canonical)
	}
	return canonical
}

// hasDir reports whether the directory in which a path was held is still there, or has been brought back by an undo.
func (s *Store) hasDir(canonical string, p Place) bool {
	if p.Made == 0 {
		return true
	}
	made := resolve.MadeAt(p.dirOf(canonical))
	return made == p.Made || s.isRemade(p.Made, made)
}

// Stands reports whether a held path is still in force. Once the real file has changed, the real file wins.
func (s *Store) Stands(canonical string, n *Note) bool {
	if n.Kind == unix.S_IFDIR && isDir(canonical) {
		return s.hasDir(canonical, n.Place) // the entries of the two directories are merged
	}
	isSame := s.StateOf(canonical) == n.Base && modifiedAt(canonical) == n.Place.Modified
	return isSame && s.hasDir(canonical, n.Place)
}

// IsInForce is Stands, or that the held file is merged with the changed real file.
func (s *Store) IsInForce(canonical string, n *Note) bool {
	if s.Stands(canonical, n) {
		return true
	}
	_, isMerged := s.Merged(canonical, n)
	return isMerged
}

func isDir(canonical string) bool {
	st := Lstat(canonical)
	return st.Is(unix.S_IFDIR)
}

// Shown returns a real file's text as sessions see it.
func Shown(canonical string, f mask.Format) (mask.Shown, error) {
	text, err := ReadText(canonical)
	if err != nil || f == "" {
		return mask.Shown{Text: text}, err
	}
	return mask.Show(canonical, f, text), nil
}

// Merged returns git's settings as the real file now has them, with the held keys that have not changed outside.
// It reports false if the path holds no such settings, or if they cannot be merged.
func (s *Store) Merged(canonical string, n *Note) (text string, isMerged bool) {
	if n.Settings == nil || n.Kind != unix.S_IFREG || !s.hasDir(canonical, n.Place) {
		return "", false
	}
	outside, outsideErr := Shown(canonical, n.Mask)
	inside, insideErr := ReadText(s.File(canonical))
	base, _ := gitdata.ParseConfig(string(n.Settings))
	theirs, theirsErr := gitdata.ParseConfig(outside.Text)
	ours, oursErr := gitdata.ParseConfig(inside)
	if errors.Join(outsideErr, insideErr, theirsErr, oursErr) != nil {
		return "", false
	}
	lost := gitdata.ChangedKeys(base, theirs)
	isLost := func(key string) bool { return slices.Contains(lost, key) }
	keys := slices.DeleteFunc(gitdata.ChangedKeys(base, ours), isLost)
	text, err := gitdata.CopyKeys(outside.Text, inside, keys)
	return text, err == nil
}

// Copy returns a file with a text that sessions get in place of a real file, whose mode and time it has.
// The same text and time give the same file. A copy is never changed, and has no secret.
func (s *Store) Copy(canonical, text string, like *resolve.Stat) (stored string, err error) {
	sum := sha256.Sum256(fmt.Append(nil, like.Mode, like.Modified, text))
	dir := s.Dir + copiesDir + canonical
	stored = dir + "/" + ownPrefix + hex.EncodeToString(sum[:12])
	if st, err := resolve.Lstat(stored); err == nil && st.Size == int64(len(text)) {
		return stored, nil
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	older, _ := List(dir)
	for _, name := range older {
		if st := Lstat(path.Join(dir, name)); st.Is(unix.S_IFREG) && time.Since(time.Unix(0, st.Changed)) > time.Hour {
			_ = os.Remove(path.Join(dir, name))
		}
	}
	return stored, put(stored, like, writerOf(text))
}

// OpenFile opens a regular file for reading, following no symlink.
func OpenFile(canonical string) (*os.File, error) { return open(canonical, unix.S_IFREG) }

func open(canonical string, kind uint32) (*os.File, error) {
	fd, err := resolve.OpenCanonical(canonical, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: canonical, Err: err}
	}
	if st, err := resolve.Fstat(fd); err != nil || !st.Is(kind) || unix.SetNonblock(fd, false) != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "open", Path: canonical, Err: unix.EINVAL}
	}
	return os.NewFile(uintptr(fd), canonical), nil
}

// ReadText reads a regular file of at most MaxText bytes, following no symlink.
func ReadText(canonical string) (string, error) {
	file, err := OpenFile(canonical)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxText+1))
	if len(text) > MaxText {
		return "", &os.PathError{Op: "read", Path: canonical, Err: unix.EFBIG}
	}
	return string(text), err
}

// List returns the names in a directory in order, following no symlink.
func List(canonical string) ([]string, error) {
	dir, err := open(canonical, unix.S_IFDIR)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// IsIdle reports whether a held file is the same as what sessions would see without it, or as what it was copied from.
func (s *Store) IsIdle(canonical string, n *Note) bool {
	real, own := s.StateOf(canonical), s.StateOf(s.File(canonical))
	switch {
	case n.Kind == unix.S_IFREG && own == n.Base:
		return true
	case real.Mode != own.Mode:
		return false
	case real == own || n.Kind == unix.S_IFDIR:
		return true
	case n.Mask == "":
		return false
	}
	shown, shownErr := Shown(canonical, n.Mask)
	text, err := ReadText(s.File(canonical))
	if merged, isMerged := s.Merged(canonical, n); isMerged && real != n.Base {
		text = merged
	}
	isRewritten := modifiedAt(s.File(canonical)) != n.Place.Modified
	return shownErr == nil && err == nil && text == shown.Text &&
		(!isRewritten || s.Donor(canonical, n.Mask, text) == "")
}
