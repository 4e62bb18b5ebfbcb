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

// Recorder writes a journal. Each method returns only once a SIGKILL could no longer lose what it saved. If a method
// fails, the change must not be made. A Recorder is not safe for concurrent use.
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

// file is a file from before the session, whose contents may still have to be saved, or other hard links recorded.
type file struct {
	number uint64
	saved  saving
	// group is set if the file has several hard links.
	group *group
}

type saving uint8

const (
	unsaved saving = iota
	linked         // the journal has the file itself, as its only remaining hard link
	copied
)

type group struct {
	first     State
	names     uint64
	isAliased bool
}

// expects reports whether a file with the group's inode number is one of the group's links. If all the links have been
// seen, or the type differs, the number has been reused for another file.
func (g *group) expects(s *State) bool {
	return g != nil && g.first.Kind() == s.Kind() && g.names < g.first.Links
}

// Create makes a journal in a new directory.
func Create(dir string, h Header) (*Recorder, error) {
	h.Version = formatVersion
	// Until the journal has its header and lock it has another name, or a reader would take it for damaged or ended.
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

// Resume reopens a journal whose writer was killed, and drops a last line that is cut short. The caller holds Lock.
func (j *Journal) Resume() (*Recorder, error) {
	log, err := os.OpenFile(filepath.Join(j.Dir, logFile), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	r := newRecorder(*j, log)
	data, err := io.ReadAll(log)
	r.logSize = int64(bytes.LastIndexByte(data, '\n') + 1)
	if err == nil {
		err = log.Truncate(r.logSize)
	}
	if err := errors.Join(err, os.RemoveAll(filepath.Join(j.Dir, endFile))); err != nil {
		log.Close()
		return nil, err
	}
	r.bytes = r.logSize
	byNumber := map[uint64]*file{}
	return r, j.Each(func(e *Original, _ *End) error {
		if e.Path != "" {
			r.paths[keyOf(string(e.Path))] = struct{}{}
		}
		switch f := byNumber[e.File]; {
		case e.File == 0:
		case f == nil:
			byNumber[e.File] = r.resumeFile(e)
		case f.group != nil && e.IsAliased:
			f.group.isAliased = true
		case f.group != nil:
			f.group.names++
		}
		return nil
	})
}

func (r *Recorder) resumeFile(e *Original) *file {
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

func (r *Recorder) IsEmpty() bool { return len(r.paths) == 0 }

// Abandon closes a recorder, which may be nil, and leaves its journal unsealed.
func (r *Recorder) Abandon() {
	if r != nil {
		_ = r.log.Close()
	}
}

func (r *Recorder) Has(canonical string) bool {
	_, has := r.paths[keyOf(canonical)]
	return has
}

// ErrFull refuses a change that would take the journal past its limit.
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
	if err != nil {
		return err
	}
	line = append(line, '\n')
	if err := r.reserve(int64(len(line))); err != nil {
		return err
	}
	if _, err := r.log.Write(line); err != nil {
		_ = r.log.Truncate(r.logSize) // or the next line would join the partial line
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
	e := Original{Path: Name(canonical), State: state}
	f := r.files[state.ID()]
	isNumbered := state.IsFile() || state.isShared()
	isKnown := state.Exists() && f != nil && f.group.expects(&state)
	if isKnown {
		e.State, e.File = f.group.first, f.number // the file may have been changed through another link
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
		r.track(&e)
	}
	return nil
}

func (r *Recorder) track(e *Original) *file {
	f := &file{number: e.File}
	r.last = max(r.last, e.File)
	if !e.IsFile() {
		f.saved = copied // only a regular file has contents to save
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

// noteAlias comes before a change under a name that is not journalled, since the file's other hard links may be.
func (r *Recorder) noteAlias(canonical string) error {
	state, err := Look(canonical)
	if err != nil || !state.isShared() || r.files[state.ID()] != nil {
		return err
	}
	e := Original{State: state, File: r.last + 1, IsAliased: true}
	if err := r.append(e); err != nil {
		return err
	}
	r.track(&e)
	return nil
}

// NoteName is Note for a name that is about to be added or removed, which changes its directory too.
func (r *Recorder) NoteName(canonical string) error {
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
	err := r.append(Original{File: f.number, IsAliased: true})
	f.group.isAliased = err == nil
	return err
}

// Keep comes before a file's contents can be changed. It copies the contents, if they are still the original ones.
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
	var st unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &st); err != nil {
		return err
	}
	size := min(st.Size, st.Blocks*512) // holes stay holes in the copy
	if err := r.reserve(size); err != nil {
		return err
	}
	if err := r.SaveContents(f.number, from); err != nil {
		r.bytes -= size
		return err
	}
	f.saved = copied
	if f.group == nil {
		delete(r.files, id)
	}
	return nil
}

// SaveContents copies a file under a number, all or not at all.
func (j *Journal) SaveContents(number uint64, from *os.File) error {
	return j.writeWhole(j.Contents(number), func(to *os.File) error { return Copy(to, from) })
}

// writeWhole fills the draft, and renames it to a path in the journal. The draft's name is fixed, unlike atomicfile's,
// so that the next write reclaims a large draft that a killed writer left.
func (j *Journal) writeWhole(name string, fill func(*os.File) error) error {
	draft := filepath.Join(j.Dir, draftFile)
	to, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(to), to.Close()); err == nil {
		err = j.withFilesDir(func() error { return os.Rename(draft, name) })
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// withFilesDir makes the files directory only when put needs it, so that a session that saves nothing has none.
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
	err = At(canonical, func(p Place) error {
		link := func() error { return unix.Linkat(p.Dir, p.Name, unix.AT_FDCWD, r.Contents(f.number), 0) }
		// If the file kept another name, the journal's link would show in its link count, and could be written through.
		if canLink && st.Links == 1 && r.reserve(st.Size) == nil {
			if r.withFilesDir(link) == nil {
				f.saved, done = linked, func() { r.unlinkIfAlive(f, st.ID) }
				return nil
			}
			r.bytes -= st.Size
		}
		return r.Keep(st.ID, p.Open)
	})
	return done, err
}

// unlinkIfAlive removes the journal's hard link to a file, if the file was not deleted after all.
func (r *Recorder) unlinkIfAlive(f *file, id resolve.ID) {
	st, err := resolve.Lstat(r.Contents(f.number))
	if err == nil && st.ID == id && st.Links > 1 && os.Remove(r.Contents(f.number)) == nil {
		f.saved, r.bytes = unsaved, r.bytes-st.Size
	}
}

// Move comes before a path and all beneath it are renamed. to is empty if the new path is not journalled, so that the
// contents could be changed there unrecorded. isFromSeen is false if the old path is not journalled.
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
