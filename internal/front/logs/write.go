package logs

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
	"github.com/contain/contain/internal/core/audit"
	"github.com/contain/contain/internal/lib/jsonline"
)

// Writer appends records to a log, one JSON object a line.
type Writer struct {
	*audit.Queue
	file    *os.File
	line    bytes.Buffer
	failure atomic.Pointer[error]
}

// NewWriter opens a log for appending. A log that it creates can be read only by the user.
func NewWriter(name string) (*Writer, error) {
	// O_NONBLOCK makes a FIFO that nobody reads an error, and not a hang.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write the audit log (give --audit a file that you can write): %w", err)
	}
	w := &Writer{file: file}
	if endsMidLine(name) {
		w.line.WriteByte('\n')
	}
	w.Queue = audit.NewQueue(w.write)
	return w, nil
}

// endsMidLine reports whether an earlier writer died in the middle of a record. The next record then needs a
// line of its own.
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
func (w *Writer) write(r esauth.Record) bool {
	defer w.line.Reset()
	err := json.NewEncoder(&w.line).Encode(r)
	if err == nil {
		var n int
		n, err = w.file.Write(jsonline.EscapeControls(w.line.Bytes()))
		if err != nil && n > 0 {
			w.takeBack(n)
		}
	}
	if err != nil {
		w.failure.CompareAndSwap(nil, &err)
	}
	return err == nil
}

// takeBack removes the part of a record that fitted on a full disk.
func (w *Writer) takeBack(written int) {
	if end, err := w.file.Seek(0, io.SeekCurrent); err == nil {
		_ = w.file.Truncate(end - int64(written))
	}
}

// Close writes what is queued, and reports any loss.
func (w *Writer) Close() error {
	lost := w.Queue.Close()
	err := w.file.Close()
	if lost == 0 {
		return err
	}
	cause := errors.New("it was not being read")
	if failure := w.failure.Load(); failure != nil {
		cause = *failure
	}
	return fmt.Errorf("%d records were lost from the audit log: %w", lost, cause)
}
