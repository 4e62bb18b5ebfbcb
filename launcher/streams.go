package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/lib/openpty"
)

func closeAll(ends []io.Closer) {
	for _, end := range ends {
		_ = end.Close()
	}
}

func (c *Cmd) checkStream(name string, isSet bool) error {
	if isSet {
		return fmt.Errorf("launcher: %s is already set", name)
	} else if c.started {
		return errStarted
	}
	return nil
}

// StdinPipe returns a pipe to the command's input. Wait closes it, once the command has ended.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if err := c.checkStream("Stdin", c.Stdin != nil); err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c.Stdin = theirs
	c.childEnds, c.parentEnds = append(c.childEnds, theirs), append(c.parentEnds, ours)
	return ours, nil
}

// StdoutPipe returns a pipe from the command's output. Wait closes it, so read it to its end first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.pipeFrom("Stdout", &c.Stdout) }

// StderrPipe is like StdoutPipe.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.pipeFrom("Stderr", &c.Stderr) }

func (c *Cmd) pipeFrom(name string, stream *io.Writer) (io.ReadCloser, error) {
	if err := c.checkStream(name, *stream != nil); err != nil {
		return nil, err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	*stream = theirs
	c.childEnds, c.parentEnds = append(c.childEnds, theirs), append(c.parentEnds, ours)
	return ours, nil
}

// Terminal grants pty:on, and puts all three streams on a new terminal of 80 by 24. It returns that terminal's
// other side, which the caller must keep reading, and close. Once the command has ended, a read may fail with EIO.
func (c *Cmd) Terminal() (*os.File, error) {
	if err := c.checkStream("a stream", c.Stdin != nil || c.Stdout != nil || c.Stderr != nil); err != nil {
		return nil, err
	}
	master, slave, err := openpty.New()
	if err != nil {
		return nil, err
	}
	_ = unix.IoctlSetWinsize(int(slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80})
	c.Stdin, c.Stdout, c.Stderr, c.childEnds = slave, slave, slave, append(c.childEnds, slave)
	c.Grant = c.Grant.Union(grant.MustParse("pty:on"))
	return master, nil
}

// feed copies a Stdin that is not a file, and returns where the outcome will be. It begins only once
// the command has started, so a Start that fails takes none of the input.
func feed(to io.WriteCloser, from io.Reader) <-chan error {
	fed := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, from)
		failure, ok := errors.AsType[*fs.PathError](err)
		if ok && failure.Op == "write" && (errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed)) {
			err = nil // The command need not read all its input.
		}
		_ = to.Close()
		fed <- err
	}()
	return fed
}

// Output is Run, and returns what the command wrote to its standard output.
// If Stderr is nil, an *ExitError has the command's standard error.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("launcher: Stdout is already set")
	}
	var out bytes.Buffer
	var complaints excerpt
	c.Stdout = &out
	if c.Stderr == nil {
		c.Stderr = &complaints
	}
	err := c.Run()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = complaints.bytes()
	}
	return out.Bytes(), err
}

// CombinedOutput is Run, and returns what the command wrote to either stream.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("launcher: Stdout or Stderr is already set")
	}
	var out bytes.Buffer
	c.Stdout, c.Stderr = &out, &out
	err := c.Run()
	return out.Bytes(), err
}

// excerpt keeps the start and the end of what is written to it.
type excerpt struct {
	start, end []byte
	omitted    int
}

func (e *excerpt) Write(data []byte) (int, error) {
	const kept = 32 << 10
	n := min(len(data), kept-len(e.start))
	e.start, e.end = append(e.start, data[:n]...), append(e.end, data[n:]...)
	if excess := len(e.end) - kept; excess > 0 {
		e.end, e.omitted = e.end[excess:], e.omitted+excess
	}
	return len(data), nil
}

func (e *excerpt) bytes() []byte {
	if e.omitted > 0 {
		e.start = fmt.Appendf(e.start, "\n... omitting %d bytes ...\n", e.omitted)
	}
	return append(e.start, e.end...)
}
