package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A command that outlasts its timeout counts as hung. Both are generous enough for an emulated processor.
const (
	UsualTimeout = time.Minute
	longTimeout  = 20 * time.Minute
)

// ExecFull, RO and RW are the flags for the facets that tests use most.
const ExecFull = "--grant=exec:full"

func RO(path string) string { return "--grant=fs:ro:" + path }
func RW(path string) string { return "--grant=fs:rw:" + path }

// A Runner says how to run commands. It is a value: its methods return changed copies.
type Runner struct {
	F         *Fixture
	contained bool
	audited   bool
	needsView bool
	Flags     []string
	timeout   time.Duration
	adjust    []func(*exec.Cmd)
}

// Contain runs commands with the project granted rw, these flags and an audit log.
func (f *Fixture) Contain(flags ...string) Runner {
	return f.ContainOnly(append([]string{RW(f.Project)}, flags...)...)
}

// ContainOnly is Contain without the grant for the project.
func (f *Fixture) ContainOnly(flags ...string) Runner {
	return Runner{F: f, contained: true, audited: true, Flags: flags, timeout: UsualTimeout}
}

// Outside runs commands with no sandbox, in the same directory and environment.
func (f *Fixture) Outside() Runner { return Runner{F: f, timeout: UsualTimeout} }

// Unaudited leaves out the audit log, so the result has no records.
func (r Runner) Unaudited() Runner { r.audited = false; return r }

// Slow allows the command longTimeout before it counts as hung.
func (r Runner) Slow() Runner { r.timeout = longTimeout; return r }

// With changes the process before it starts: its streams, descriptors, directory or attributes.
func (r Runner) With(adjust func(*exec.Cmd)) Runner {
	r.adjust = append(slices.Clone(r.adjust), adjust)
	return r
}

// Env adds NAME=VALUE to the environment that contain itself gets.
func (r Runner) Env(variables ...string) Runner {
	return r.With(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, variables...) })
}

// Probe runs testdata/probe. Its arguments are printed with fmt.Sprint.
func (r Runner) Probe(args ...any) Result {
	r.F.T.Helper()
	argv := []string{ProbePath}
	for _, arg := range args {
		argv = append(argv, fmt.Sprint(arg))
	}
	return r.Run(argv...)
}

// Sh runs a script with args as $1 and so on.
func (r Runner) Sh(script string, args ...string) Result {
	r.F.T.Helper()
	return r.Run(append([]string{"/bin/sh", "-c", script, "sh"}, args...)...)
}

func (r Runner) Run(argv ...string) Result {
	r.F.T.Helper()
	return r.Start(argv...).Wait()
}

// A Process is a command that is still running. The test's end kills it.
type Process struct {
	F              *Fixture
	Cmd            *exec.Cmd
	Stdin          io.WriteCloser // nil if the runner supplied the input
	Stdout, Stderr Output
	Log            string
	needsView      bool
	Deadline       context.Context
	Exited         chan struct{}
	waitErr        error
}

func (r Runner) Start(argv ...string) *Process {
	t := r.F.T
	t.Helper()
	p := &Process{F: r.F, needsView: r.needsView, Exited: make(chan struct{})}
	if r.contained {
		prefix := []string{ContainPath}
		if r.audited {
			dir, err := os.MkdirTemp(r.F.Root+"/logs", "")
			require.NoError(t, err)
			p.Log = dir + "/audit.jsonl"
			prefix = append(prefix, "--audit", p.Log)
		}
		if isAllInView && !slices.Contains(r.Flags, KernelOnly) {
			prefix = append(prefix, Fast)
		}
		argv = slices.Concat(prefix, r.Flags, []string{"--"}, argv)
	}

	ctx, cancel := context.WithTimeout(t.Context(), r.timeout)
	t.Cleanup(cancel)
	p.Deadline = ctx
	p.Cmd = exec.CommandContext(ctx, argv[0], argv[1:]...)
	p.Cmd.Dir = r.F.Project
	p.Cmd.Env = []string{
		"PATH=" + SystemPath, "HOME=" + r.F.Home, "TMPDIR=" + r.F.Root + "/tmp", "LANG=C", "CONTAIN_TRACEBACK=1",
	}
	p.Cmd.Stdout, p.Cmd.Stderr = &p.Stdout, &p.Stderr
	// In a session of its own, nothing under test can reach the terminal or the process group of the tests.
	p.Cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.Cmd.Cancel = func() error {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Logf("%q hangs:\n%s", p.Cmd.Args, examineHang(p.PID()))
		}
		return syscall.Kill(-p.PID(), syscall.SIGKILL)
	}
	p.Cmd.WaitDelay = 10 * time.Second
	for _, adjust := range r.adjust {
		adjust(p.Cmd)
	}
	if p.Cmd.Stdin == nil {
		var err error
		p.Stdin, err = p.Cmd.StdinPipe()
		require.NoError(t, err)
	}
	require.NoError(t, p.Cmd.Start())
	go func() {
		p.waitErr = p.Cmd.Wait()
		close(p.Exited)
	}()
	t.Cleanup(func() { <-p.Exited })
	return p
}

func (p *Process) PID() int { return p.Cmd.Process.Pid }

// Await returns once the command has printed text.
func (p *Process) Await(text string) *Process {
	p.F.T.Helper()
	for !strings.Contains(p.Stdout.String(), text) {
		select {
		case <-p.Exited:
			require.Contains(p.F.T, p.Stdout.String(), text, "%q has ended: %s", p.Cmd.Args, &p.Stderr)
		case <-time.After(2 * time.Millisecond):
		}
	}
	return p
}

// Wait closes the command's input and waits for its end.
func (p *Process) Wait() Result {
	t := p.F.T
	t.Helper()
	if p.Stdin != nil {
		p.Stdin.Close()
	}
	<-p.Exited
	r := Result{
		T: t, argv: p.Cmd.Args, Status: p.Cmd.ProcessState.ExitCode(), Stdout: p.Stdout.String(),
		Stderr: p.Stderr.String(),
	}
	if status := p.Cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		r.Signal = status.Signal()
	}
	require.NoError(t, p.Deadline.Err(), "hung: %v", r)
	require.NotErrorIs(t, p.waitErr, exec.ErrWaitDelay, "a descendant still holds the output: %v", r)
	if p.Log != "" {
		r.Records = ReadRecords(t, p.Log)
		require.True(t, !p.needsView || strings.Contains(p.F.Read(p.Log), `"kind":"view"`), "there was no view: %v", r)
	}
	return r
}

// Output collects a stream that the test may read meanwhile.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A Result is what a finished command left. It prints as a failure message.
type Result struct {
	T              *testing.T
	argv           []string
	Status         int // -1 if a signal killed the process that the test started
	Signal         syscall.Signal
	Stdout, Stderr string
	Records        []Record
}

func (r Result) String() string {
	return fmt.Sprintf("%q\nstatus: %d\nstdout: %s\nstderr: %s", r.argv, r.Status, r.Stdout, r.Stderr)
}

// Answer is the last line of output: for the probe, "ok", "ok VALUE" or the name of an errno.
func (r Result) Answer() string {
	text := strings.TrimSuffix(r.Stdout, "\n")
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// Answers checks the last line of output.
func (r Result) Answers(want string) Result {
	r.T.Helper()
	assert.Equal(r.T, want, r.Answer(), "%v", r)
	return r
}

// Prints checks the whole output.
func (r Result) Prints(want string) Result {
	r.T.Helper()
	assert.Equal(r.T, want, r.Stdout, "%v", r)
	return r
}

func (r Result) Exits(want int) Result {
	r.T.Helper()
	assert.Equal(r.T, want, r.Status, "%v", r)
	return r
}

// DiesOf checks that contain ended as a shell expects when a signal has killed the command.
func (r Result) DiesOf(sig syscall.Signal) Result {
	r.T.Helper()
	if sig != syscall.SIGINT {
		return r.Exits(128 + int(sig))
	}
	assert.Equal(r.T, sig, r.Signal, "%v", r)
	return r
}

// Succeeds stops the test unless the status is 0.
func (r Result) Succeeds() Result {
	r.T.Helper()
	require.Zero(r.T, r.Status, "%v", r)
	return r
}

// Value is what the probe printed after its last "ok".
func (r Result) Value() string {
	r.T.Helper()
	return strings.TrimPrefix(r.Succeeds().Answer(), "ok ")
}

// Inheriting gives contain these files as descriptors 3 and up.
func (r Runner) Inheriting(files ...*os.File) Runner {
	return r.With(func(cmd *exec.Cmd) { cmd.ExtraFiles = files })
}

// Subcommand runs a subcommand of contain in the project, outside any session.
func (f *Fixture) Subcommand(args ...string) Result {
	f.T.Helper()
	return f.Outside().Run(append([]string{ContainPath}, args...)...)
}

func (r Runner) In(dir string) Runner { return r.With(func(cmd *exec.Cmd) { cmd.Dir = r.F.Path(dir) }) }
