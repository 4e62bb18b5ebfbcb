package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/esauth"
)

// Log appends records to a file.
type Log struct {
	*Queue
	file    *os.File
	line    bytes.Buffer
	failure atomic.Pointer[error]
}

// Open opens a log for appending, and creates it, private, if need be.
func Open(name string) (*Log, error) {
	// Without waiting: a FIFO that nobody reads is an error, not a hang.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write the audit log (give --audit a file that you can write): %w", err)
	}
	l := &Log{file: file}
	if endsMidLine(name) {
		l.line.WriteByte('\n')
	}
	l.Queue = NewQueue(l.write)
	return l, nil
}

// endsMidLine reports whether an earlier writer died in the middle of a record,
// which must not take the next one with it.
func endsMidLine(name string) bool {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

// write appends one record in one call, so that several writers can share a log.
func (l *Log) write(r esauth.Record) bool {
	defer l.line.Reset()
	err := json.NewEncoder(&l.line).Encode(r)
	if err == nil {
		var n int
		if n, err = l.file.Write(EscapeControls(l.line.Bytes())); err != nil && n > 0 {
			l.takeBack(n)
		}
	}
	if err != nil {
		l.failure.CompareAndSwap(nil, &err)
	}
	return err == nil
}

// EscapeControls escapes what JSON lets through and a terminal would act on: DEL
// and the C1 controls. They can only occur inside strings.
func EscapeControls(line []byte) []byte {
	isControl := func(r rune) bool { return r >= 0x7f && r <= 0x9f }
	if !bytes.ContainsFunc(line, isControl) {
		return line
	}
	var escaped []byte
	for _, r := range string(line) {
		if isControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}

// takeBack removes the part of a record that fitted on a full disk.
func (l *Log) takeBack(written int) {
	if end, err := l.file.Seek(0, io.SeekCurrent); err == nil {
		_ = l.file.Truncate(end - int64(written))
	}
}

// Close writes what is queued, and reports any loss.
func (l *Log) Close() error {
	lost := l.Queue.Close()
	err := l.file.Close()
	if lost == 0 {
		return err
	}
	cause := errors.New("it was not being read")
	if failure := l.failure.Load(); failure != nil {
		cause = *failure
	}
	return fmt.Errorf("%d records were lost from the audit log: %w", lost, cause)
}
