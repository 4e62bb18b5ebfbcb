package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// Recorder writes a journal. Each method returns only once a SIGKILL could no longer lose what it saved.
// If one fails, the change must not be made. It is not safe for concurrent use.
type Recorder struct {
	Journal
	// Limit bounds the bytes that are kept, if it is positive.
	Limit int64

	log     *os.File
	logSize int64
	bytes   int64
	paths   map[pathKey]struct{}
	files   map[resolve.ID]*file
	last    uint64 // the highest file number
}

type pathKey [16]byte

func keyOf(canonical string) pathKey {
	sum := sha256.Sum256([]byte(canonical))
	return pathKey(sum[:16])
}

// file is one that was there before, and whose contents may still have to be saved or whose other names may still come.
type file struct {
	number uint64
	saved  saving
	// group is set if it has several names.
	group *group
}

type saving uint8

const (
	unsaved saving = iota
	// linked is the file itself, under a name in the journal. It has no other.
	linked
	copied
)

type group struct {
	first     State
	names     uint64
	isAliased bool
}

// Create makes a journal, whose directory's parent must exist.
func Create(dir string, h Header) (*Recorder, error) {
	h.Version = FormatVersion
	// Under another name until it has its header and its lock, so that nobody takes it for damaged or for ended.
	draft := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(draft, logFile), os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(int(log.Fd()), unix.LOCK_EX) // some filesystems have no locks
	r := newRecorder(Journal{dir, h}, log)
	if err = r.append(h); err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		log.Close()
		return nil, errors.Join(err, os.RemoveAll(draft))
	}
	return r, nil
}

func newRecorder(j Journal, log *os.File) *Recorder {
	return &Recorder{Journal: j, log: log, paths: map[pathKey]struct{}{}, files: map[resolve.ID]*file{}}
}

// Resume takes up a journal whose writer was killed. The caller keeps other writers out.
func (j *Journal) Resume() (*Recorder, error) {
	log, err := os.OpenFile(filepath.Join(j.Dir, logFile), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	r := newRecorder(*j, log)
	data, err := io.ReadAll(log)
	if r.logSize = int64(bytes.LastIndexByte(data, '\n') + 1); err == nil {
		err = log.Truncate(r.logSize)
	}
	if err := errors.Join(err, os.RemoveAll(filepath.Join(j.Dir, endFile))); err != nil {
		log.Close()
		return nil, err
	}
	r.bytes = r.logSize
	byNumber := map[uint64]*file{}
	return r, j.Each(func(e *Entry, _ *End) error {
		if e.Path != "" {
			r.paths[keyOf(string(e.Path))] = struct{}{}
		}
		switch f := byNumber[e.File]; {
		case e.File == 0:
		case f == nil:
			byNumber[e.File], r.last = r.resumeFile(e), max(r.last, e.File)
		case f.group != nil && e.IsAliased:
			f.group.isAliased = true
		case f.group != nil:
			f.group.names++
		}
		return nil
	})
}

func (r *Recorder) resumeFile(e *Entry) *file {
	f := r.track(e)
	if kept, _ := Look(r.Contents(e.File)); kept.Exists() {
		f.saved, r.bytes = copied, r.bytes+kept.Size
		if kept.ID() == e.ID() {
			f.saved = linked
			r.unlinkIfAlive(f, e.ID())
		}
	}
	return f
}

// IsEmpty reports whether no path has been recorded.
func (r *Recorder) IsEmpty() bool { return len(r.paths) == 0 }

// Abandon closes a recorder, which may be nil, and leaves its journal unsealed.
func (r *Recorder) Abandon() {
	if r != nil {
		_ = r.log.Close()
	}
}

// Has reports whether a path has been recorded.
func (r *Recorder) Has(canonical string) bool {
	_, has := r.paths[keyOf(canonical)]
	return has
}

// ErrFull is a change that would take the journal past its limit.
var ErrFull = fmt.Errorf("the journal is at its limit: %w", unix.EDQUOT)

func (r *Recorder) reserve(bytes int64) error {
	if r.Limit > 0 && r.bytes+bytes > r.Limit {
		return ErrFull
	}
	r.bytes += bytes
	return nil
}

func (r *Recorder) append(value any) error {
	line, err := json.Marshal(value)
	if line = append(line, '\n'); err == nil {
		err = r.reserve(int64(len(line)))
	}
	if err != nil {
		return err
	}
	if _, err := r.log.Write(line); err != nil {
		_ = r.log.Truncate(r.logSize) // a later line must not join the part of this one
		return err
	}
	r.logSize += int64(len(line))
	return nil
}

// Note records a path that is about to be made or moved.
func (r *Recorder) Note(canonical string) error {
	if r.Has(canonical) {
		return nil
	}
	state, err := Look(canonical)
	if err != nil {
		return err
	}
	e := Entry{Path: Name(canonical), State: state}
	f := r.files[state.ID()]
	// Past its names, the number of the inode has been used again.
	isNumbered := state.IsFile() || state.isShared()
	isKnown := state.Exists() && f != nil && f.group != nil && f.group.first.Kind() == state.Kind() && f.group.names < f.group.first.Links
	if isKnown {
		e.State, e.File = f.group.first, f.number // it may have been changed through another name
	} else if isNumbered {
		e.File = r.last + 1
	}
	if err := r.append(e); err != nil {
		return err
	}
	r.paths[keyOf(canonical)] = struct{}{}
	if isKnown {
		f.group.names++
	} else if isNumbered {
		r.last++
		r.track(&e)
	}
	return nil
}

func (r *Recorder) track(e *Entry) *file {
	f := &file{number: e.File}
	if !e.IsFile() {
		f.saved = copied // its state is all that there is
	}
	if e.Links > 1 {
		f.group = &group{first: e.State, isAliased: e.IsAliased}
		if e.Path != "" {
			f.group.names = 1
		}
	}
	r.files[e.ID()] = f
	return f
}

// NoteAlias comes before a file is changed under a name that is not journalled. It may have others that are.
func (r *Recorder) NoteAlias(canonical string) error {
	state, err := Look(canonical)
	if err != nil || !state.isShared() || r.files[state.ID()] != nil {
		return err
	}
	e := Entry{State: state, File: r.last + 1, IsAliased: true}
	if err := r.append(e); err != nil {
		return err
	}
	r.last++
	r.track(&e)
	return nil
}

// NoteName is Note for a name that is about to be added or removed, which changes its directory too.
func (r *Recorder) NoteName(canonical string) error {
	if r.Has(canonical) && r.Has(path.Dir(canonical)) {
		return nil
	}
	if err := r.Note(path.Dir(canonical)); err != nil {
		return err
	}
	return r.Note(canonical)
}

// Touch comes before a change of a file's metadata, in place.
func (r *Recorder) Touch(id resolve.ID) error {
	f := r.files[id]
	if f == nil || f.group == nil || f.group.isAliased {
		return nil
	}
	err := r.append(Entry{File: f.number, IsAliased: true})
	f.group.isAliased = err == nil
	return err
}

// Keep comes before a file's contents can be changed. It copies them, if they are those from before.
func (r *Recorder) Keep(id resolve.ID, open func() (*os.File, error)) error {
	f := r.files[id]
	if f == nil || f.saved == copied {
		return nil
	}
	from, err := open()
	if err != nil {
		return err
	}
	defer from.Close()
	if err := r.SaveContents(f.number, from); err != nil {
		return err
	}
	if f.saved = copied; f.group == nil {
		delete(r.files, id)
	}
	return nil
}

// SaveContents copies a file under a number, all or not at all.
func (r *Recorder) SaveContents(number uint64, from *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &st); err != nil {
		return err
	}
	size := min(st.Size, st.Blocks*512)
	if err := r.reserve(size); err != nil {
		return err
	}
	err := r.Journal.SaveContents(number, from)
	if err != nil {
		r.bytes -= size
	}
	return err
}

// SaveContents copies a file under a number, all or not at all.
func (j *Journal) SaveContents(number uint64, from *os.File) error {
	draft := filepath.Join(j.Dir, draftFile)
	to, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(Copy(to, from), to.Close()); err == nil {
		err = j.withFilesDir(func() error { return os.Rename(draft, j.Contents(number)) })
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// withFilesDir spares a session that saves nothing the directory.
func (j *Journal) withFilesDir(put func() error) error {
	err := put()
	if errors.Is(err, unix.ENOENT) && os.Mkdir(filepath.Join(j.Dir, filesDir), 0o700) == nil {
		err = put()
	}
	return err
}

// Release comes before a name is removed or replaced. If done is not nil, it must follow the attempt.
func (r *Recorder) Release(canonical string) (done func(), err error) {
	if err := r.NoteName(canonical); err != nil {
		return nil, err
	}
	st, _ := resolve.Lstat(canonical)
	f := r.files[st.ID]
	if f == nil || f.saved != unsaved || !st.Is(unix.S_IFREG) {
		return nil, nil
	}
	p, err := At(canonical)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	link := func() error { return unix.Linkat(p.Dir, p.Name, unix.AT_FDCWD, r.Contents(f.number), 0) }
	// With another name left, a link would show, and could be written through.
	if canLink && st.Links == 1 && r.reserve(st.Size) == nil {
		if r.withFilesDir(link) == nil {
			f.saved = linked
			return func() { r.unlinkIfAlive(f, st.ID) }, nil
		}
		r.bytes -= st.Size
	}
	return nil, r.Keep(st.ID, p.Open)
}

// unlinkIfAlive takes a link back if the file has kept its own name.
func (r *Recorder) unlinkIfAlive(f *file, id resolve.ID) {
	if st, err := resolve.Lstat(r.Contents(f.number)); err == nil && st.ID == id && st.Links > 1 && os.Remove(r.Contents(f.number)) == nil {
		f.saved, r.bytes = unsaved, r.bytes-st.Size
	}
}

// Move comes before a path and all beneath it get another name. If the new place is out of the journal's sight, so that the
// contents could be changed there unseen, to is empty. If the old one is, isFromSeen is false.
func (r *Recorder) Move(from, to string, isFromSeen bool) error {
	state, err := Look(from)
	if err == nil && isFromSeen {
		err = r.NoteName(from)
	}
	if err == nil && to != "" {
		err = r.NoteName(to)
	}
	switch {
	case err != nil:
		return err
	case state.IsFile() && to == "":
		return errors.Join(r.Touch(state.ID()), r.Keep(state.ID(), func() (*os.File, error) { return OpenFile(from) }))
	case !state.IsDir():
		return nil
	}
	names, err := List(from)
	for i := 0; i < len(names) && err == nil; i++ {
		beneath := ""
		if to != "" {
			beneath = to + "/" + names[i]
		}
		err = r.Move(from+"/"+names[i], beneath, isFromSeen)
	}
	return err
}
