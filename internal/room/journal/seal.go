package journal

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/core/resolve"
)

// Seal notes what each path now holds, and closes the journal. It shows each to visit, if that is not nil.
func (r *Recorder) Seal(isLate bool, visit func(e *Entry, now *State, hasSameContents bool)) error {
	defer r.log.Close()
	r.Limit = 0
	if err := r.noteAliases(); err != nil {
		return err
	}
	summary := Summary{Ended: time.Now().UTC(), Paths: len(r.paths), Bytes: r.bytes, IsLate: isLate, ProjectMade: madeAt(string(r.Project))}
	r.paths, r.files = nil, nil
	if summary.Paths > 0 {
		if err := r.writeWhole(endFile, func(out *json.Encoder) error { return r.writeEnds(out, visit) }); err != nil {
			return err
		}
	}
	return r.writeWhole(summaryFile, func(out *json.Encoder) error { return out.Encode(summary) })
}

// ending is an entry, and what became of its path.
type ending struct {
	*Entry
	now             State
	hasSameContents bool
}

// writeEnds looks at the paths in batches, on every processor, since the user is waiting.
func (j *Journal) writeEnds(out *json.Encoder, visit func(*Entry, *State, bool)) error {
	const batchSize = 512
	var batch []ending
	flush := func() (err error) {
		var lookers sync.WaitGroup
		for part := range slices.Chunk(batch, max(batchSize/runtime.GOMAXPROCS(0), 1)) {
			lookers.Go(func() {
				for i := range part {
					e := &part[i]
					e.now, _ = Look(string(e.Path)) // the state says that it is unknown
					e.hasSameContents = j.HasSameContents(e.Entry, &e.now)
				}
			})
		}
		lookers.Wait()
		for _, e := range batch {
			if visit != nil {
				visit(e.Entry, &e.now, e.hasSameContents)
			}
			isSame := e.hasSameContents && e.LooksLike(&e.now) && e.Modified == e.now.Modified && (!e.IsFile() || e.ID() == e.now.ID())
			err = cmp.Or(err, out.Encode(End{e.now, isSame}))
		}
		batch = batch[:0]
		return err
	}
	err := j.Each(func(e *Entry, _ *End) error {
		if e.Path != "" {
			batch = append(batch, ending{Entry: e})
		}
		if len(batch) < batchSize {
			return nil
		}
		return flush()
	})
	return cmp.Or(err, flush())
}

// HasSameContents reports whether an entry's path, which is now in some state, holds the same bytes as before. That is so for all but a regular file.
func (j *Journal) HasSameContents(e *Entry, now *State) bool {
	switch {
	case !e.IsFile():
		return true
	case !now.IsFile() || now.Size != e.Size:
		return false
	case j.HasContents(e.File):
		return haveSameContents(j.Contents(e.File), string(e.Path), e.Size)
	}
	return now.ID() == e.ID() // it was never opened for writing
}

func (j *Journal) writeWhole(name string, write func(*json.Encoder) error) error {
	file, err := os.OpenFile(filepath.Join(j.Dir, draftFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	if err := errors.Join(write(json.NewEncoder(out)), out.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(j.Dir, name))
}

// noteAliases records the other names of the files that were changed in place. Only that takes a search of the tree, and it is rare.
func (r *Recorder) noteAliases() (err error) {
	wanted := map[resolve.ID]uint64{}
	for id, f := range r.files {
		if g := f.group; g != nil && g.isAliased && g.names < g.first.Links {
			wanted[id] = g.first.Links - g.names
		}
	}
	r.FindNames(wanted, func(canonical string, _ resolve.ID) bool {
		isNew := !r.Has(canonical)
		err = errors.Join(err, r.Note(canonical))
		return isNew
	})
	return err
}

// FindNames searches the roots until found has taken as many names of each file as are wanted.
func (j *Journal) FindNames(wanted map[resolve.ID]uint64, found func(canonical string, id resolve.ID) bool) {
	for _, root := range slices.Compact(j.Roots) {
		if len(wanted) == 0 {
			return
		}
		_ = filepath.WalkDir(string(root), func(name string, entry fs.DirEntry, err error) error {
			if len(wanted) == 0 {
				return fs.SkipAll
			} else if err != nil || entry.IsDir() {
				return nil //nolint:nilerr // what cannot be read is passed over
			}
			if st, err := resolve.Lstat(name); err == nil && wanted[st.ID] > 0 && found(name, st.ID) {
				if wanted[st.ID]--; wanted[st.ID] == 0 {
					delete(wanted, st.ID)
				}
			}
			return nil
		})
	}
}
