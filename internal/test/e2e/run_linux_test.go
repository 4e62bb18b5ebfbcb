package e2e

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

// Hang guards, generous enough for an emulated processor.
const (
	usualPatience = time.Minute
	longPatience  = 20 * time.Minute
)

// Flags for the facets that tests use most.
const execFull = "--grant=exec:full"

func ro(path string) string { return "--grant=fs:ro:" + path }
func rw(path string) string { return "--grant=fs:rw:" + path }

// A runner says how to run commands. It is a value: its methods return changed copies.
type runner struct {
	f         *fixture
	contained bool
	audited   bool
	needsView bool
	flags     []string
	patience  time.Duration
	adjust    []func(*exec.Cmd)
}

// contain runs commands with the project granted rw, these flags and an audit log.
func (f *fixture) contain(flags ...string) runner {
	return f.containOnly(append([]string{rw(f.project)}, flags...)...)
}

// containOnly is contain without the project.
func (f *fixture) containOnly(flags ...string) runner {
	return runner{f: f, contained: true, audited: true, flags: flags, patience: usualPatience}
}

// outside runs commands with no sandbox, in the same directory and environment.
func (f *fixture) outside() runner { return runner{f: f, patience: usualPatience} }

func (r runner) unaudited() runner { r.audited = false; return r }
func (r runner) patient() runner   { r.patience = longPatience; return r }

// with changes the process before it starts: its streams, descriptors, directory or attributes.
func (r runner) with(adjust func(*exec.Cmd)) runner {
	r.adjust = append(slices.Clone(r.adjust), adjust)
	return r
}

// env adds NAME=VALUE to the environment that contain itself gets.
func (r runner) env(variables ...string) runner {
	return r.with(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, variables...) })
}

// probe runs testdata/probe. Its arguments are printed with fmt.Sprint.
func (r runner) probe(args ...any) result {
	r.f.t.Helper()
	argv := []string{probePath}
	for _, arg := range args {
		argv = append(argv, fmt.Sprint(arg))
	}
	return r.run(argv...)
}

// sh runs a script with args as $1 and so on.
func (r runner) sh(script string, args ...string) result {
	r.f.t.Helper()
	return r.run(append([]string{"/bin/sh", "-c", script, "sh"}, args...)...)
}

func (r runner) run(argv ...string) result {
	r.f.t.Helper()
	return r.start(argv...).wait()
}

// A process is a command that is still running. The test's end kills it.
type process struct {
	f              *fixture
	cmd            *exec.Cmd
	stdin          io.WriteCloser // nil if the runner supplied the input
	stdout, stderr output
	log            string
	needsView      bool
	hangGuard      context.Context
	exited         chan struct{}
	waitErr        error
}

func (r runner) start(argv ...string) *process {
	t := r.f.t
	t.Helper()
	p := &process{f: r.f, needsView: r.needsView, exited: make(chan struct{})}
	if r.contained {
		prefix := []string{containPath}
		if r.audited {
			dir, err := os.MkdirTemp(r.f.root+"/logs", "")
			require.NoError(t, err)
			p.log = dir + "/audit.jsonl"
			prefix = append(prefix, "--audit", p.log)
		}
		if isAllInView && !slices.Contains(r.flags, kernelOnly) {
			prefix = append(prefix, fast)
		}
		argv = slices.Concat(prefix, r.flags, []string{"--"}, argv)
	}

	ctx, cancel := context.WithTimeout(t.Context(), r.patience)
	t.Cleanup(cancel)
	p.hangGuard = ctx
	p.cmd = exec.CommandContext(ctx, argv[0], argv[1:]...)
	p.cmd.Dir = r.f.project
	p.cmd.Env = []string{"PATH=" + systemPath, "HOME=" + r.f.home, "TMPDIR=" + r.f.root + "/tmp", "LANG=C", "CONTAIN_TRACEBACK=1"}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	// In a session of its own, nothing under test can reach the terminal or the process group of the tests.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.cmd.Cancel = func() error {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Logf("%q hangs:\n%s", p.cmd.Args, examineHang(p.pid()))
		}
		return syscall.Kill(-p.pid(), syscall.SIGKILL)
	}
	p.cmd.WaitDelay = 10 * time.Second
	for _, adjust := range r.adjust {
		adjust(p.cmd)
	}
	if p.cmd.Stdin == nil {
		var err error
		p.stdin, err = p.cmd.StdinPipe()
		require.NoError(t, err)
	}
	require.NoError(t, p.cmd.Start())
	go func() {
		p.waitErr = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// await returns once the command has printed text.
func (p *process) await(text string) *process {
	p.f.t.Helper()
	for !strings.Contains(p.stdout.String(), text) {
		select {
		case <-p.exited:
			require.Contains(p.f.t, p.stdout.String(), text, "%q has ended: %s", p.cmd.Args, &p.stderr)
		case <-time.After(2 * time.Millisecond):
		}
	}
	return p
}

// wait closes the command's input and waits for its end.
func (p *process) wait() result {
	t := p.f.t
	t.Helper()
	if p.stdin != nil {
		p.stdin.Close()
	}
	<-p.exited
	r := result{t: t, argv: p.cmd.Args, status: p.cmd.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String()}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		r.signal = status.Signal()
	}
	require.NoError(t, p.hangGuard.Err(), "hung: %v", r)
	require.NotErrorIs(t, p.waitErr, exec.ErrWaitDelay, "a descendant still holds the output: %v", r)
	if p.log != "" {
		r.records = readRecords(t, p.log)
		require.True(t, !p.needsView || strings.Contains(p.f.read(p.log), `"kind":"view"`), "there was no view: %v", r)
	}
	return r
}

// output collects a stream that the test may read meanwhile.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A result is what a finished command left. It prints as a failure message.
type result struct {
	t              *testing.T
	argv           []string
	status         int // -1 if a signal killed the process that the test started
	signal         syscall.Signal
	stdout, stderr string
	records        []record
}

func (r result) String() string {
	return fmt.Sprintf("%q\nstatus: %d\nstdout: %s\nstderr: %s", r.argv, r.status, r.stdout, r.stderr)
}

// answer is the last line of output: for the probe, "ok", "ok VALUE" or the name of an errno.
func (r result) answer() string {
	text := strings.TrimSuffix(r.stdout, "\n")
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// answers checks the last line of output.
func (r result) answers(want string) result {
	r.t.Helper()
	assert.Equal(r.t, want, r.answer(), "%v", r)
	return r
}

// prints checks the whole output.
func (r result) prints(want string) result {
	r.t.Helper()
	assert.Equal(r.t, want, r.stdout, "%v", r)
	return r
}

func (r result) exits(want int) result {
	r.t.Helper()
	assert.Equal(r.t, want, r.status, "%v", r)
	return r
}

// diesOf checks that contain ended as a shell expects when a signal has killed the command.
func (r result) diesOf(sig syscall.Signal) result {
	r.t.Helper()
	if sig != syscall.SIGINT {
		return r.exits(128 + int(sig))
	}
	assert.Equal(r.t, sig, r.signal, "%v", r)
	return r
}

// succeeds stops the test unless the status is 0.
func (r result) succeeds() result {
	r.t.Helper()
	require.Zero(r.t, r.status, "%v", r)
	return r
}

// value is what the probe printed after its last "ok".
func (r result) value() string {
	r.t.Helper()
	return strings.TrimPrefix(r.succeeds().answer(), "ok ")
}
