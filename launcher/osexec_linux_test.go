package launcher_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
)

// common is what exec.Cmd and launcher.Cmd have alike. Its fields point into either.
type common struct {
	methods
	stdin          *io.Reader
	stdout, stderr *io.Writer
	extra          *[]*os.File
	env            *[]string
	dir            *string
	cancel         *func() error
	waitDelay      *time.Duration
	signal         func(os.Signal) error
	state          func() state
}

type methods interface {
	fmt.Stringer
	Start() error
	Wait() error
	Run() error
	Output() ([]byte, error)
	Environ() []string
	StdinPipe() (io.WriteCloser, error)
	StdoutPipe() (io.ReadCloser, error)
	StderrPipe() (io.ReadCloser, error)
}

type state interface {
	ExitCode() int
	Success() bool
	Exited() bool
	UserTime() time.Duration
	SystemTime() time.Duration
	Sys() any
	SysUsage() any
}

type maker func(ctx context.Context, argv ...string) common

func (m maker) sh(ctx context.Context, script string) common { return m(ctx, "sh", "-c", script) }

var makers = map[string]maker{
	"exec": func(ctx context.Context, argv ...string) common {
		c := exec.CommandContext(ctx, argv[0], argv[1:]...)
		return common{
			c, &c.Stdin, &c.Stdout, &c.Stderr, &c.ExtraFiles, &c.Env, &c.Dir, &c.Cancel, &c.WaitDelay,
			func(s os.Signal) error { return c.Process.Signal(s) }, func() state { return c.ProcessState },
		}
	},
	"launcher": func(ctx context.Context, argv ...string) common {
		c := launcher.Command(ctx, grant.MustParse("exec:full"), argv[0], argv[1:]...)
		c.Profiles = []launcher.Profile{launcher.SystemProfile()}
		return common{
			c, &c.Stdin, &c.Stdout, &c.Stderr, &c.ExtraFiles, &c.Env, &c.Dir, &c.Cancel, &c.WaitDelay,
			func(s os.Signal) error { return c.Process.Signal(s) }, func() state { return c.ProcessState },
		}
	},
}

func stderrOf(err error) string {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(exit.Stderr)
	} else if exit, ok := errors.AsType[*launcher.ExitError](err); ok {
		return string(exit.Stderr)
	}
	return "no exit error"
}

// startReady returns once the script has printed a line. Its input stays open until the result is closed.
func startReady(t *testing.T, c common) io.Closer {
	in, inErr := c.StdinPipe()
	out, outErr := c.StdoutPipe()
	require.NoError(t, errors.Join(inErr, outErr, c.Start()))
	_, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return in
}

var habits = map[string]func(*testing.T, maker){
	"pipes": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), "cat; echo said >&2")
		in, inErr := c.StdinPipe()
		out, outErr := c.StdoutPipe()
		complaints, errErr := c.StderrPipe()
		require.NoError(t, errors.Join(inErr, outErr, errErr, c.Start()))
		fmt.Fprint(in, "text")
		require.NoError(t, in.Close())
		for pipe, want := range map[io.Reader]string{out: "text", complaints: "said\n"} {
			got, err := io.ReadAll(pipe)
			require.NoError(t, err)
			assert.Equal(t, want, string(got))
		}
		require.NoError(t, c.Wait())
		_, err := out.Read(make([]byte, 1))
		assert.ErrorIs(t, err, os.ErrClosed)
	},
	"a pipe cannot replace a stream, or come late": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), ":")
		*c.stdout = io.Discard
		_, err := c.StdoutPipe()
		require.ErrorContains(t, err, "already set")
		require.NoError(t, c.Run())
		_, err = c.StdinPipe()
		require.Error(t, err)
		assert.Error(t, c.Start())
	},
	"a missing command closes its pipes": func(t *testing.T, m maker) {
		c := m(t.Context(), "no-such-command", "arg")
		out, err := c.StdoutPipe()
		require.NoError(t, err)
		require.ErrorIs(t, c.Start(), exec.ErrNotFound)
		_, err = out.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrClosed)
		assert.Equal(t, "no-such-command arg", c.String())
		assert.Equal(t, -1, c.state().ExitCode())
	},
	"a failure has its code and its complaint": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), "echo out; echo why >&2; exit 3")
		out, err := c.Output()
		require.EqualError(t, err, "exit status 3")
		assert.Equal(t, []any{"out\n", "why\n", 3, false},
			[]any{string(out), stderrOf(err), c.state().ExitCode(), c.state().Success()})
		assert.Equal(t, 3, err.(interface{ ExitCode() int }).ExitCode())
		assert.Equal(t, 3, c.state().Sys().(syscall.WaitStatus).ExitStatus())
	},
	"a long complaint keeps both ends": func(t *testing.T, m maker) {
		_, err := m.sh(t.Context(), "(echo first; head -c 100000 /dev/zero; echo last) >&2; exit 1").Output()
		assert.Regexp(t, `(?s)^first\n.*\n\.\.\. omitting 34475 bytes \.\.\.\n.*last\n$`, stderrOf(err))
	},
	"a signal has no code": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), "echo; read line")
		startReady(t, c)
		require.NoError(t, c.signal(os.Kill))
		require.EqualError(t, c.Wait(), "signal: killed")
		assert.Equal(t, []any{-1, false, syscall.SIGKILL},
			[]any{c.state().ExitCode(), c.state().Exited(), c.state().Sys().(syscall.WaitStatus).Signal()})
		assert.ErrorIs(t, c.signal(os.Kill), os.ErrProcessDone)
	},
	"usage": func(t *testing.T, m maker) {
		c := m(t.Context(), "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
		require.NoError(t, c.Run())
		assert.Positive(t, c.state().UserTime()+c.state().SystemTime())
		assert.InDelta(t, 150<<10, c.state().SysUsage().(*syscall.Rusage).Maxrss, 50<<10)
	},
	"extra files": func(t *testing.T, m maker) {
		file, err := os.Open(decoy(t))
		require.NoError(t, err)
		defer file.Close()
		c := m.sh(t.Context(), "cat <&4")
		*c.extra = []*os.File{nil, file}
		out, err := c.Output()
		require.NoError(t, err)
		assert.Equal(t, "secret\n", string(out))
	},
	"Environ and String": func(t *testing.T, m maker) {
		c := m(t.Context(), "env", "-0")
		path, _ := exec.LookPath("env")
		assert.Equal(t, path+" -0", c.String())
		*c.dir = "/usr"
		*c.env = append(c.Environ(), "A=1", "A=2")
		assert.Subset(t, c.Environ(), []string{"PWD=/usr", "A=2"})
		assert.NotContains(t, c.Environ(), "A=1")
		out, err := c.Output()
		require.NoError(t, err)
		assert.Subset(t, strings.Split(string(out), "\x00"), c.Environ())
	},
	"input that is not all read, or that fails": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), ":")
		*c.stdin = bytes.NewReader(make([]byte, 1<<20))
		require.NoError(t, c.Run())
		c = m(t.Context(), "cat")
		*c.stdin = iotest.ErrReader(io.ErrNoProgress)
		assert.ErrorIs(t, c.Run(), io.ErrNoProgress)
	},
	"success after Cancel is the context's error": func(t *testing.T, m maker) {
		ctx, cancel := context.WithCancel(t.Context())
		c := m.sh(ctx, "trap 'exit 0' USR1; echo; while :; do sleep 0.01; done")
		*c.cancel = func() error { return c.signal(syscall.SIGUSR1) }
		startReady(t, c)
		cancel()
		require.Equal(t, context.Canceled, c.Wait())
		assert.True(t, c.state().Success())
	},
	"Cancel's own errors": func(t *testing.T, m maker) {
		for given, want := range map[error]error{os.ErrProcessDone: nil, io.ErrNoProgress: io.ErrNoProgress} {
			ctx, cancel := context.WithCancel(t.Context())
			c, inputs := m.sh(ctx, "echo; cat"), make(chan io.Closer, 1)
			*c.cancel = func() error { (<-inputs).Close(); return given }
			inputs <- startReady(t, c)
			cancel()
			assert.ErrorIs(t, c.Wait(), want)
		}
	},
	"WaitDelay kills what Cancel leaves": func(t *testing.T, m maker) {
		ctx, cancel := context.WithCancel(t.Context())
		c := m.sh(ctx, "echo; read line")
		*c.cancel, *c.waitDelay = nil, 10*time.Millisecond
		startReady(t, c)
		cancel()
		assert.EqualError(t, c.Wait(), "signal: killed")
	},
	"WaitDelay bounds the wait for output": func(t *testing.T, m maker) {
		c := m.sh(t.Context(), "echo text")
		*c.stdout, *c.waitDelay = slowWriter{}, time.Millisecond
		assert.ErrorIs(t, c.Run(), exec.ErrWaitDelay)
	},
}

type slowWriter struct{}

func (slowWriter) Write(data []byte) (int, error) {
	time.Sleep(2 * time.Second)
	return len(data), nil
}

func TestHabitsOfOSExec(t *testing.T) {
	for habit, check := range habits {
		for name, m := range makers {
			t.Run(habit+"/"+name, func(t *testing.T) {
				t.Parallel()
				check(t, m)
			})
		}
	}
}

func TestBlockedInputOutlastsNeitherTimeoutNorWaitDelay(t *testing.T) {
	blocked, writer := io.Pipe()
	defer writer.Close()
	cmd := shell(t.Context(), "read line")
	cmd.Stdin, cmd.Timeout = blocked, 50*time.Millisecond
	require.ErrorIs(t, cmd.Run(), launcher.ErrTimeout)
	cmd = shell(t.Context(), ":")
	cmd.Stdin, cmd.WaitDelay = blocked, 50*time.Millisecond
	assert.ErrorIs(t, cmd.Run(), exec.ErrWaitDelay)
}
