// Package journal saves what a session is about to change, so that the change can be shown and undone.
// Nothing is scanned beforehand: a path is recorded when it is first touched. docs/journal.md has the format.
package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

const formatVersion = 1

// The files in a journal's directory.
const (
	logFile     = "log"
	endFile     = "end"
	summaryFile = "summary"
	filesDir    = "files"
	draftFile   = "draft" // the file that is being written, until it is renamed
)

// Name is text that need not be UTF-8. It is stored with Go's escapes.
type Name string

func (n Name) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *Name) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = Name(plain)
	return err
}

// Header is the first line of the log.
type Header struct {
	Version int       `json:"v"`
	Session string    `json:"session"`
	Project Name      `json:"project"`
	Command []Name    `json:"command,omitempty"`
	Started time.Time `json:"started"`
	// Roots are the writable trees, in which a file's other names are looked for.
	Roots []Name `json:"roots,omitempty"`
}

// State is what is at a path, apart from a file's contents. The zero value means that the path does not exist.
type State struct {
	Mode       uint32          `json:"mode,omitempty"`
	UID        uint32          `json:"uid,omitempty"`
	GID        uint32          `json:"gid,omitempty"`
	Size       int64           `json:"size,omitempty"`
	Accessed   int64           `json:"atime,omitempty"`
	Modified   int64           `json:"mtime,omitempty"`
	Changed    int64           `json:"ctime,omitempty"`
	Device     uint64          `json:"dev,omitempty"`
	Inode      uint64          `json:"ino,omitempty"`
	Links      uint64          `json:"links,omitempty"`
	Target     Name            `json:"target,omitempty"`
	Attributes map[Name][]byte `json:"xattrs,omitempty"`
	// IsUnknown says that an ancestor directory could not be searched.
	IsUnknown bool `json:"unknown,omitempty"`
}

func (s *State) Exists() bool   { return s.Mode != 0 }
func (s *State) Kind() uint32   { return s.Mode & unix.S_IFMT }
func (s *State) IsDir() bool    { return s.Kind() == unix.S_IFDIR }
func (s *State) IsFile() bool   { return s.Kind() == unix.S_IFREG }
func (s *State) ID() resolve.ID { return resolve.ID{Dev: s.Device, Ino: s.Inode} }

// isShared reports whether the file has other hard links.
func (s *State) isShared() bool { return !s.IsDir() && s.Links > 1 }

// Original is a line of the log after the header. It records a path as it was before its first change.
type Original struct {
	Path Name `json:"path,omitempty"`
	State
	// File numbers a regular file, and is shared by its hard links. The contents are saved under this number before
	// they can be changed or lost.
	File uint64 `json:"file,omitempty"`
	// IsAliased marks a line with no path. It says that the file was changed in place, and so under all its names.
	IsAliased bool `json:"aliased,omitempty"`
}

// End is a line of the end file: the state, when the session was over, of the log's path at the same position.
type End struct {
	State
	// IsSame says that the path was in every way as before the session.
	IsSame bool `json:"same,omitempty"`
}

// Summary is written last, and is all that a listing reads beside the header.
type Summary struct {
	Ended time.Time `json:"ended"`
	Paths int       `json:"paths"`
	Bytes int64     `json:"bytes"`
	// IsLate says that the supervisor was killed, and that the end was noted afterwards.
	IsLate bool `json:"late,omitempty"`
	// ProjectMade is the birth time of the project's directory in nanoseconds, or zero if the filesystem has none.
	ProjectMade int64 `json:"project_made,omitempty"`
}

// IsOfEarlierProject reports whether the directory that the session ran in has been replaced by another.
func (j *Journal) IsOfEarlierProject() bool {
	summary, _ := j.Summary()
	now := madeAt(string(j.Project))
	return summary.ProjectMade != 0 && now != 0 && now != summary.ProjectMade
}

// Journal is a session's directory of saved changes.
type Journal struct {
	Dir string
	Header
}

// Open reads a journal's header.
func Open(dir string) (*Journal, error) {
	j := &Journal{Dir: dir}
	file, err := os.Open(filepath.Join(dir, logFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&j.Header); err != nil {
		return nil, fmt.Errorf("the journal %s is damaged: %w", dir, err)
	} else if j.Version != formatVersion {
		return nil, fmt.Errorf("the journal %s has format version %d; a newer contain is needed", dir, j.Version)
	}
	return j, nil
}

// Summary returns false if the journal has not been sealed.
func (j *Journal) Summary() (s Summary, isSealed bool) {
	data, err := os.ReadFile(filepath.Join(j.Dir, summaryFile))
	return s, err == nil && json.Unmarshal(data, &s) == nil
}

// Contents returns where a file's contents are saved, if they are.
func (j *Journal) Contents(file uint64) string {
	return filepath.Join(j.Dir, filesDir, strconv.FormatUint(file, 10))
}

func (j *Journal) HasContents(file uint64) bool {
	_, err := os.Lstat(j.Contents(file))
	return err == nil
}

// ErrInUse says that the session, or another undo, is still running.
var ErrInUse = errors.New("the journal is in use")

// Lock keeps every other writer out until the file is closed.
func (j *Journal) Lock() (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(j.Dir, logFile), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		file.Close()
		return nil, ErrInUse
	}
	return file, nil
}

// lines reads JSON values. A last line that is cut short is skipped, since the change that it records was never made.
type lines struct {
	file   *os.File
	reader *bufio.Reader
}

func openLines(name string) (*lines, error) {
	file, err := os.Open(name)
	return &lines{file, bufio.NewReaderSize(file, 64<<10)}, err
}

func (l *lines) next(value any) (bool, error) {
	line, err := l.reader.ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		return false, nil
	} else if err == nil {
		err = json.Unmarshal(line, value)
	}
	if err != nil {
		return false, fmt.Errorf("%s is damaged: %w", l.file.Name(), err)
	}
	return true, nil
}

// Each visits the lines of the log in order. End is nil for a line with no path, and if the journal is not sealed.
func (j *Journal) Each(visit func(e *Original, end *End) error) error {
	log, err := openLines(filepath.Join(j.Dir, logFile))
	if err != nil {
		return err
	}
	defer log.file.Close()
	ends, err := openLines(filepath.Join(j.Dir, endFile))
	hasEnds := err == nil
	if !hasEnds && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer ends.file.Close() // closing a nil file does nothing
	if more, err := log.next(new(Header)); !more {
		return err
	}
	for {
		var e Original
		if more, err := log.next(&e); !more {
			return err
		}
		var end *End
		if hasEnds && e.Path != "" {
			end = new(End)
			if found, err := ends.next(end); !found {
				return errors.Join(fmt.Errorf("%s is cut short", ends.file.Name()), err)
			}
		}
		if err := visit(&e, end); err != nil {
			return err
		}
	}
}
