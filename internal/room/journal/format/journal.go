package format

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/store"
)

// The files in a journal's directory.
const (
	logFile     = "log"
	summaryFile = "summary"
)

// Journal is a session's directory in its project's store.
type Journal struct {
	Dir string
	Header
}

func (j *Journal) Store() store.Store { return store.Store(filepath.Dir(j.Dir)) }
func (j *Journal) logPath() string    { return filepath.Join(j.Dir, logFile) }

func (j *Journal) damaged(cause error) error {
	return fmt.Errorf("the journal %s is damaged: %w", j.Dir, cause)
}

// Dirs returns the directories of a store's journals, the last to start first.
func Dirs(s store.Store) (dirs []string, err error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); entry.IsDir() && '0' <= name[0] && name[0] <= '9' {
			dirs = append(dirs, filepath.Join(string(s), name))
		}
	}
	return dirs, err
}

// startLayout is how a directory's name gives the session's start.
const startLayout = "20060102T150405.000000"

// DirName returns the name of a session's directory.
func DirName(h *Header) string { return h.Started.Format(startLayout) + "-" + h.Session }

// Named returns the start and the session that the name of a journal's directory gives.
func Named(dir string) (started time.Time, session string) {
	start, session, _ := strings.Cut(filepath.Base(dir), "-")
	started, _ = time.Parse(startLayout, start)
	return started, session
}

// Open reads a journal's header. Only the header and the summary of an earlier version can be read, until Migrate.
func Open(dir string) (*Journal, error) {
	j := &Journal{Dir: dir}
	file, err := os.Open(j.logPath())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&j.Header); err != nil {
		return nil, j.damaged(fmt.Errorf("its first line: %w", err))
	} else if j.Version < 1 || j.Version > Version {
		return nil, fmt.Errorf("the journal %s has format version %d; a newer contain is needed", dir, j.Version)
	}
	return j, nil
}

// Summary returns false if the journal has not been sealed.
func (j *Journal) Summary() (s Summary, isSealed bool) {
	data, err := os.ReadFile(filepath.Join(j.Dir, summaryFile))
	return s, err == nil && json.Unmarshal(data, &s) == nil
}

// IsSealed is quicker than Summary, since it does not read the summary.
func (j *Journal) IsSealed() bool {
	st, err := resolve.Lstat(filepath.Join(j.Dir, summaryFile))
	return err == nil && st.Size > 0
}

// WriteSummary adds the log's present length and checksum to a summary, and stores it. The caller has the turn.
func (j *Journal) WriteSummary(s Summary) (err error) {
	if s.LogSize, s.LogCRC, err = j.checksum(1 << 62); err != nil {
		return err
	}
	line, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return atomicfile.ReplacePath(filepath.Join(j.Dir, summaryFile), 0o600, atomicfile.Bytes(append(line, '\n')))
}

func (j *Journal) checksum(limit int64) (size int64, crc uint32, err error) {
	file, err := os.Open(j.logPath())
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err = io.Copy(hash, io.LimitReader(file, limit))
	return size, hash.Sum32(), err
}

// LastWritten returns when the log last grew, or when its writer last saw a write to an open file.
func (j *Journal) LastWritten() time.Time {
	info, err := os.Stat(j.logPath())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Ended returns when the session ended or, if the journal is not sealed, when the session last changed something.
func (j *Journal) Ended() time.Time {
	if summary, isSealed := j.Summary(); isSealed {
		return summary.Ended
	}
	return j.LastWritten()
}

// IsOfEarlierProject reports whether the directory that the session ran in has been replaced by another.
func (j *Journal) IsOfEarlierProject() bool {
	summary, _ := j.Summary()
	now := resolve.MadeAt(string(j.Project))
	return summary.ProjectMade != 0 && now != 0 && now != summary.ProjectMade
}

// IsRunning reports whether the session is still running. Its supervisor keeps the journal's directory locked.
func (j *Journal) IsRunning() bool {
	dir, err := os.Open(j.Dir)
	if err != nil {
		return false
	}
	defer dir.Close()
	return errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Remove deletes the journal, but not the contents that it has saved.
func (j *Journal) Remove() error {
	// The rename comes first, so that a half-removed directory is never taken for a journal.
	parent, name := filepath.Dir(j.Dir), ".removed-"+filepath.Base(j.Dir)
	if os.Rename(j.Dir, filepath.Join(parent, name)) != nil {
		name = filepath.Base(j.Dir) // on a full disk even a rename can fail
	}
	return scratch.RemoveTree(parent, name)
}

// maxLine bounds the steps of one change. A rename into a private directory has a step for each file that it moves.
const maxLine = 1 << 30

var errGap = errors.New("it has zeros in the middle")

// eachLine visits the lines of a file from an offset on. It leaves out a last line that is cut short, and the zeros
// that a power cut can leave at the end, since that change was never made.
func eachLine(name string, from int64, visit func(offset int64, line []byte) error) (end int64, err error) {
	file, err := os.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lines := bufio.NewScanner(io.NewSectionReader(file, from, 1<<62))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	hasZeros := false
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if line, _, isWhole := bytes.Cut(data, []byte("\n")); isWhole && hasZeros {
			return 0, nil, fmt.Errorf("%s is damaged: %w", name, errGap)
		} else if isWhole {
			return len(line) + 1, line, nil
		} else if bytes.IndexByte(data, 0) >= 0 {
			hasZeros = true
			return len(data), nil, nil
		}
		return 0, nil, nil
	})
	for end = from; lines.Scan(); end += int64(len(lines.Bytes())) + 1 {
		if err := visit(end, lines.Bytes()); err != nil {
			return end, err
		}
	}
	return end, lines.Err()
}

// EachSum visits every sum that the log names. It decodes nothing, so it also serves for a damaged log.
func (j *Journal) EachSum(visit func(disk.Sum)) error {
	_, err := eachLine(j.logPath(), 0, func(_ int64, line []byte) error {
		for {
			_, rest, found := bytes.Cut(line, []byte(`"sum":"`))
			if !found {
				return nil
			}
			sum, rest, _ := bytes.Cut(rest, []byte(`"`))
			visit(disk.Sum(sum))
			line = rest
		}
	})
	if errors.Is(err, errGap) {
		return nil // undo refuses such a journal, so it needs nothing more
	}
	return err
}

// EachLine visits the whole lines of a file.
func EachLine(name string, visit func(line []byte) error) error {
	_, err := eachLine(name, 0, func(_ int64, line []byte) error { return visit(line) })
	return err
}
