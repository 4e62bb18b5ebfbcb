package journal

import (
	"bufio"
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

// Seal records the state of each path, and closes the journal. It calls visit for each path, unless visit is nil.
func (r *Recorder) Seal(isLate bool, visit func(e *Original, now *State, hasSameContents bool)) error {
	defer r.log.Close()
	r.Limit = 0
	if err := r.noteAliases(); err != nil {
		return err
	}
	summary := Summary{Ended: time.Now().UTC(), Paths: len(r.paths), Bytes: r.bytes, IsLate: isLate}
	summary.ProjectMade = madeAt(string(r.Project))
	r.paths, r.files = nil, nil
	if summary.Paths > 0 {
		if err := r.writeJSON(endFile, func(out *json.Encoder) error { return r.writeEnds(out, visit) }); err != nil {
			return err
		}
	}
	return r.writeJSON(summaryFile, func(out *json.Encoder) error { return out.Encode(summary) })
}

// ending is a path's original state, and its state at the end.
type ending struct {
	*Original
	now             State
	hasSameContents bool
}

// writeEnds looks at the paths in batches, on every processor, since the user is waiting.
func (j *Journal) writeEnds(out *json.Encoder, visit func(*Original, *State, bool)) error {
	const batchSize = 512
	var batch []ending
	flush := func() error {
		var lookers sync.WaitGroup
		for part := range slices.Chunk(batch, max(batchSize/runtime.GOMAXPROCS(0), 1)) {
			lookers.Go(func() {
				for i := range part {
					e := &part[i]
					e.now, _ = Look(string(e.Path)) // the state says that it is unknown
					e.hasSameContents = j.HasSameContents(e.Original, &e.now)
				}
			})
		}
		lookers.Wait()
		for _, e := range batch {
			if visit != nil {
				visit(e.Original, &e.now, e.hasSameContents)
			}
			isSameFile := !e.IsFile() || e.ID() == e.now.ID()
			isSame := isSameFile && e.hasSameContents && e.LooksLike(&e.now) && e.Modified == e.now.Modified
			if err := out.Encode(End{e.now, isSame}); err != nil {
				return err
			}
		}
		batch = batch[:0]
		return nil
	}
	err := j.Each(func(e *Original, _ *End) error {
		if e.Path != "" {
			batch = append(batch, ending{Original: e})
		}
		if len(batch) < batchSize {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// HasSameContents reports whether a path, in its present state, has its original bytes. Only regular files differ.
func (j *Journal) HasSameContents(e *Original, now *State) bool {
	switch {
	case !e.IsFile():
		return true
	case !now.IsFile() || now.Size != e.Size:
		return false
	case j.HasContents(e.File):
		return haveSameContents(j.Contents(e.File), string(e.Path), e.Size)
	}
	return now.ID() == e.ID() // with nothing saved, the file was never opened for writing
}

func (j *Journal) writeJSON(name string, write func(*json.Encoder) error) error {
	return j.writeWhole(filepath.Join(j.Dir, name), func(file *os.File) error {
		out := bufio.NewWriter(file)
		return errors.Join(write(json.NewEncoder(out)), out.Flush())
	})
}

// noteAliases records the other hard links of the files that were changed in place. Only this rare case searches.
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

// FindNames searches the roots for hard links, until found has accepted as many names of each file as are wanted.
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
			st, err := resolve.Lstat(name)
			if err == nil && wanted[st.ID] > 0 && found(name, st.ID) {
				wanted[st.ID]--
				if wanted[st.ID] == 0 {
					delete(wanted, st.ID)
				}
			}
			return nil
		})
	}
}
