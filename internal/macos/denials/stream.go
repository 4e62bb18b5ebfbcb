package denials

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// startLimit bounds the wait for the stream to begin, and lag is how long a line may take to arrive.
	startLimit, lag = 2 * time.Second, 250 * time.Millisecond
	maxLine         = 1 << 20
)

// Stream is a running "log stream". Its methods accept a nil Stream.
type Stream struct {
	process *exec.Cmd
	ended   chan struct{}
}

// Follow calls each for the denials that have a tag, from now until Close.
func Follow(logProgram, tag string, each func(Denial)) (*Stream, error) {
	predicate := `processID == 0 AND eventMessage CONTAINS "` + tag + `"`
	process := exec.Command(logProgram, "stream", "--style", "ndjson", "--predicate", predicate)
	var complaint bytes.Buffer
	process.Dir, process.Env, process.Stderr = "/", []string{}, &complaint
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that the terminal's signals do not reach it
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, err
	}
	s, begun := &Stream{process, make(chan struct{})}, make(chan struct{})
	go s.read(output, tag, sync.OnceFunc(func() { close(begun) }), each)
	select {
	case <-s.ended:
		status := fmt.Sprint(process.Wait()) // the error may be nil
		return nil, fmt.Errorf("log stream ended (%s): %s", status, bytes.TrimSpace(complaint.Bytes()))
	case <-begun:
	case <-time.After(startLimit):
	}
	return s, nil
}

// read takes the first line, which repeats the predicate, for the sign that the stream has begun.
func (s *Stream) read(output io.Reader, tag string, begin func(), each func(Denial)) {
	defer close(s.ended)
	lines := bufio.NewScanner(output)
	for lines.Buffer(nil, maxLine); lines.Scan(); begin() {
		if d, ok := Parse(lines.Bytes(), tag); ok {
			each(d)
		}
	}
}

// Close waits a moment for the last lines.
func (s *Stream) Close() {
	if s == nil {
		return
	}
	time.Sleep(lag)
	_ = s.process.Process.Kill()
	<-s.ended
	_ = s.process.Wait()
}
