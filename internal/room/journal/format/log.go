package format

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/atomicfile"
)

// Log appends to a journal. The session's supervisor and undo write to the same log, each in its turn.
type Log struct {
	*Journal
	file *os.File
	// claim is the directory, which the session's supervisor keeps locked. It is nil for any other writer.
	claim *os.File
	// size is where the log ended when this writer last had the turn.
	size int64
}

// Create makes a journal in a new directory, for a session that is running.
func Create(dir string, h Header) (l *Log, err error) {
	h.Version = Version
	// Until the journal has its header and lock it has another name, or a reader would take it for damaged or ended.
	draft := filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir))
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return nil, err
	}
	l = &Log{Journal: &Journal{dir, h}}
	if l.claim, err = os.Open(draft); err == nil {
		_ = unix.Flock(int(l.claim.Fd()), unix.LOCK_EX) // some filesystems have no locks
		l.file, err = os.OpenFile(filepath.Join(draft, logFile), os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if err == nil {
		_, err = l.Append(h)
	}
	if err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		l.Close()
		return nil, errors.Join(err, os.RemoveAll(draft))
	}
	return l, nil
}

// Rewrite replaces a journal's log, all or not at all. The caller has the turn.
func (j *Journal) Rewrite(h Header, write func(*Log) error) error {
	h.Version = Version
	err := atomicfile.ReplacePath(j.logPath(), 0o600, func(file *os.File) error {
		l := &Log{Journal: j, file: file}
		if _, err := l.Append(h); err != nil {
			return err
		}
		return write(l)
	})
	if err == nil {
		j.Header = h
	}
	return err
}

// ErrInUse says that another writer has the turn.
var ErrInUse = errors.New("the journal is in use")

// OpenLog opens a journal for a writer other than its session, and waits some time for the turn.
func (j *Journal) OpenLog(patience time.Duration) (*Log, error) {
	file, err := os.OpenFile(j.logPath(), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	l := &Log{Journal: j, file: file}
	for deadline := time.Now().Add(patience); !l.lock(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			l.Close()
			return nil, ErrInUse
		}
	}
	return l, nil
}

func (l *Log) lock() bool {
	return !errors.Is(unix.Flock(int(l.file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// TakeTurn does not wait. It reports whether another writer has appended since this writer's last turn.
func (l *Log) TakeTurn() (hasGrown bool, err error) {
	if !l.lock() {
		return false, ErrInUse
	}
	end, err := l.file.Seek(0, io.SeekEnd)
	return end != l.size, err
}

func (l *Log) EndTurn() { _ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN) }

// CatchUp moves to the end of what others have appended, and drops a line that a killed writer left cut short.
// It returns the last line's steps, which that writer may not have carried out.
func (l *Log) CatchUp() (offset int64, steps []Step, err error) {
	var last []byte
	l.size, err = eachLine(l.logPath(), l.size, func(at int64, line []byte) error {
		offset, last = at, append(last[:0], line...)
		return nil
	})
	if err != nil {
		return 0, nil, err
	}
	if end, _ := l.file.Seek(0, io.SeekEnd); end != l.size {
		err = l.file.Truncate(l.size)
	}
	if err == nil && isSteps(last) {
		steps, err = l.decodeSteps(offset, last)
	}
	return offset, steps, err
}

// Size returns the length of the log.
func (l *Log) Size() int64 { return l.size }

// Append writes a header, a Mark or the steps of a change as one line, all or not at all. The caller has the turn.
func (l *Log) Append(value any) (offset int64, err error) {
	line, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	line = append(line, '\n')
	if _, err := l.file.Write(line); err != nil {
		_ = l.file.Truncate(l.size) // or the next line would join the partial line
		return 0, err
	}
	offset = l.size
	l.size += int64(len(line))
	return offset, nil
}

// Retract removes the last line, which starts at an offset and was appended in this turn.
func (l *Log) Retract(offset int64) error {
	err := l.file.Truncate(offset)
	if err == nil {
		l.size = offset
	}
	return err
}

// Touch moves LastWritten on.
func (l *Log) Touch() { _ = os.Chtimes(l.logPath(), time.Time{}, time.Now()) }

// Close also ends the turn.
func (l *Log) Close() {
	_ = l.file.Close() // closing a nil file does nothing
	_ = l.claim.Close()
}
