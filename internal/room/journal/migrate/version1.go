package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

type state struct {
	disk.State
	Device uint64 `json:"dev"`
}

type inode struct{ device, number uint64 }

func (s *state) inode() inode { return inode{s.Device, s.Inode} }

// entry is a line of the log after the header: a path as it was before its first change.
type entry struct {
	Path disk.Name `json:"path"`
	state
	// File numbers a regular file, and is shared by its hard links. Saved contents are in files/N.
	File uint64 `json:"file"`
	end  ending
}

// ending is the line of the end file that has the same position as a path has in the log.
type ending struct {
	state
	IsSame bool `json:"same"`
}

func (e *entry) keepsItsFile() bool {
	return e.IsFile() && e.end.IsFile() && e.inode() == e.end.inode()
}

// read returns the entries in the order of their paths. A path with no ending is taken to be as it is now.
func read(dir string) (entries []*entry, err error) {
	err = format.EachLine(filepath.Join(dir, "log"), func(line []byte) error {
		e := new(entry)
		if err := json.Unmarshal(line, e); err != nil || e.Path == "" {
			return err // the header has no path
		} else if name := string(e.Path); !path.IsAbs(name) || path.Clean(name) != name {
			return fmt.Errorf("%q is not a canonical path", name)
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	var ends []ending
	err = format.EachLine(filepath.Join(dir, "end"), func(line []byte) error {
		ends = append(ends, ending{})
		return json.Unmarshal(line, &ends[len(ends)-1])
	})
	hasEnds := !errors.Is(err, fs.ErrNotExist)
	if hasEnds && err != nil {
		return nil, err
	} else if hasEnds && len(ends) != len(entries) {
		return nil, errors.New("its log or its end is cut short")
	}
	for i, e := range entries {
		if hasEnds && !ends[i].IsUnknown {
			e.end = ends[i]
			continue
		}
		st, _ := resolve.Lstat(string(e.Path))
		e.end.State, _ = disk.Look(string(e.Path))
		if e.end.Device = st.ID.Dev; e.end.IsUnknown {
			e.end.state = e.state // nothing can be seen of it, so it is at least not removed
			e.end.Modified++
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(string(a.Path), string(b.Path)) })
	return entries, nil
}
