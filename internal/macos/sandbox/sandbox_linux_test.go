package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/lib/openpty"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/macos/macplan"
	"github.com/contain/contain/internal/room/pty"
	"github.com/contain/contain/session"
)

const patience = 30 * time.Second

// run is a session under the stand-in, with a pipe at each end.
type run struct {
	*Sandbox
	t        *testing.T
	command  *Process
	in       io.WriteCloser
	out      *bufio.Reader
	records  []esauth.Record
	warnings []string
}

func open(t *testing.T, system System, req *job.Request) (*run, error) {
	r := &run{t: t}
	var err error
	r.Sandbox, err = Open(system, req, func(record esauth.Record) { r.records = append(r.records, record) },
		func(warning option.Message) { r.warnings = append(r.warnings, warning.WithFlags) })
	return r, err
}

func start(t *testing.T, system System, req *job.Request) *run {
	r, err := open(t, system, req)
	require.NoError(t, err)
	input, in, err := os.Pipe()
	require.NoError(t, err)
	out, output, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	defer input.Close()
	defer output.Close()
	require.NoError(t, out.SetDeadline(time.Now().Add(patience)))
	r.in, r.out = in, bufio.NewReader(out)
	r.command, err = r.Start(&terminal.Relay{Streams: [3]int{int(input.Fd()), int(output.Fd()), 2}, Controlling: -1})
	require.NoError(t, err)
	return r
}

func (r *run) line() string {
	text, err := r.out.ReadString('\n')
	require.NoError(r.t, err)
	return strings.TrimSpace(text)
}

func (r *run) finish() job.Result {
	stopped, code, sig := r.command.Next()
	require.False(r.t, stopped)
	result := job.Result{Code: code, Signal: sig}
	r.Finish(&result)
	result.Usage = nil
	return result
}

func isAlive(pid string) bool {
	entries, _ := linuxProcesses()
	return slices.ContainsFunc(entries, func(e Entry) bool { return strconv.Itoa(e.PID) == pid })
}

func TestLaunch(t *testing.T) {
	leaked, err := syscall.Dup(2)
	require.NoError(t, err)
	defer syscall.Close(leaked)
	script := `echo "$1|$2|$PWD"; echo "$TMPDIR"; test -e /dev/fd/%d; echo $?; echo x > "$TMPDIR/file"; exit 65`
	req := shell(fmt.Sprintf(script, leaked))
	req.Argv = append(req.Argv, "sh", "-DP0=/", "--")
	r := start(t, standIn(), req)
	assert.Equal(t, "-DP0=/|--|/usr", r.line())
	temp := r.line()
	assert.Equal(t, "1", r.line(), "a descriptor was inherited")
	assert.DirExists(t, temp)

	assert.Equal(t, job.Result{Code: 65}, r.finish(), "the command's own 65")
	assert.NoDirExists(t, temp)
	require.Len(t, r.records, 2, "without a client there is no decision")
	assert.Equal(t, string(plan.KernelOnly), r.records[0].Mode)
	assert.Equal(t, esauth.Counts{}, *r.records[1].Counts)
	assert.Contains(t, r.warnings[0], "Seatbelt alone does not enforce")
}

func TestRejectedProfileIsAFailureOfContain(t *testing.T) {
	system := standIn()
	system.Launcher = t.TempDir() + "/sandbox-exec"
	require.NoError(t, os.WriteFile(system.Launcher, []byte("#!/bin/sh\nexit 65\n"), 0o755))
	r := start(t, system, shell("true"))
	assert.Equal(t, job.Result{Code: job.StatusFailure}, r.finish())
	assert.Contains(t, r.warnings[len(r.warnings)-1], "rejects the Seatbelt profile")
}

func TestCommandThatCannotStart(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/data", nil, 0o644))
	require.NoError(t, os.WriteFile(dir+"/orphan", []byte("#!/absent\n"), 0o755))
	require.NoError(t, os.WriteFile(dir+"/script", []byte("#!/bin/sh\nexit 3\n"), 0o755))
	request := func(name string, specs ...string) *job.Request {
		req := shell("", specs...)
		req.Argv = []string{dir + name}
		return req
	}
	for _, req := range []*job.Request{
		request("/data", "fs:ro:"+dir), request("/orphan", "fs:ro:"+dir), request("/script"),
	} {
		r, err := open(t, standIn(), req)
		require.NoError(t, err)
		_, err = r.Start(&terminal.Relay{Streams: [3]int{0, 1, 2}, Controlling: -1})
		require.Error(t, err, req.Argv)
		assert.Equal(t, job.StatusCannotRun, job.Fail(err).Status, req.Argv)
		r.Finish(&job.Result{})
	}
	assert.Equal(t, job.Result{Code: 3}, start(t, standIn(), request("/script", "fs:ro:"+dir)).finish())
}

func TestRefusalLeavesNothing(t *testing.T) {
	odd := t.TempDir() + "/line\nbreak"
	require.NoError(t, os.Mkdir(odd, 0o755))
	for spec, refusal := range map[string]string{
		"exec:argv-exact:sh -c x": "Endpoint Security", "fs:ro:" + odd: "control character",
	} {
		req := shell("true", spec)
		req.TempBase = job.Text(t.TempDir())
		_, err := open(t, standIn(), req)
		require.ErrorContains(t, err, refusal)
		assert.NoError(t, os.Remove(string(req.TempBase)), "it is empty")
	}
}

func TestNestingIsRefusedFirst(t *testing.T) {
	system := standIn()
	system.NoSeatbelt = "profiles do not nest"
	_, err := open(t, system, shell("true", "fs:ro:/absent"))
	assert.ErrorContains(t, err, system.NoSeatbelt)
}

func TestSignals(t *testing.T) {
	// The shell takes the signal in wait. If a signal arrives just before dash blocks in read, its trap is put off
	// until the read returns.
	r := start(t, standIn(), shell(`trap 'echo caught' USR1; sleep 600 & echo ready; wait; read x`))
	require.Equal(t, "ready", r.line())
	require.NoError(t, r.command.SignalGroup(syscall.SIGTSTP))
	stopped, _, sig := r.command.Next()
	require.True(t, stopped)
	assert.Equal(t, syscall.SIGSTOP, sig)
	require.NoError(t, r.command.SignalGroup(syscall.SIGCONT))
	require.NoError(t, r.command.Signal(syscall.SIGUSR1))
	assert.Equal(t, "caught", r.line())
	r.Terminate()
	assert.Equal(t, job.Result{Signal: syscall.SIGTERM}, r.finish())
	assert.ErrorIs(t, r.command.Signal(syscall.SIGTERM), os.ErrProcessDone)
}

func TestWhatIsLeftIsKilled(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("this host lacks setsid")
	}
	// An orphan in the command's terminal session, and its child in another.
	r := start(t, standIn(), shell(`(setsid sh -c 'echo $$; exec sleep 600' & wait) & echo $!; read x`))
	pids := []string{r.line(), r.line()}
	require.True(t, isAlive(pids[0]) && isAlive(pids[1]))
	require.NoError(t, r.in.Close())
	r.finish()
	assert.False(t, isAlive(pids[0]) || isAlive(pids[1]))
}

func TestGuardianCleansUpAfterAKilledSupervisor(t *testing.T) {
	supervisor := exec.Command(standIn().Launcher, `sleep 600 & echo $$ $! "$TMPDIR"; wait`)
	supervisor.Env = []string{roleVariable + "=supervisor"}
	out, err := supervisor.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, supervisor.Start())
	r := run{t: t, out: bufio.NewReader(out)}
	said := strings.Fields(strings.Replace(r.line()+" "+r.line(), "started", "", 1))
	require.Len(t, said, 3)
	require.True(t, isAlive(said[0]) && isAlive(said[1]))
	require.DirExists(t, said[2])

	require.NoError(t, supervisor.Process.Kill())
	require.Error(t, supervisor.Wait())
	assert.Eventually(t, func() bool {
		_, err := os.Stat(said[2])
		return err != nil && !isAlive(said[0]) && !isAlive(said[1])
	}, patience, 10*time.Millisecond)
}

func TestTerminal(t *testing.T) {
	const script = `test -t 0; echo "tty=$? ioctl=$STDIN_IOCTL"; (echo controlling > /dev/tty) 2>/dev/null; ` +
		`read x; echo "end:$x"`
	for spec, granted := range map[string]bool{"pty:on": true, "eval:on": false} {
		keyboard, user, err := openpty.New()
		require.NoError(t, err)
		defer keyboard.Close()
		client := &fakeClient{}
		r, err := open(t, client.system(), shell(script, spec))
		require.NoError(t, err)
		fd := int(user.Fd())
		var maker terminal.PTYMaker
		if r.Plan().Terminal {
			maker = new(pty.Settings)
		}
		relay, err := terminal.Attach([3]int{fd, fd, fd}, maker)
		require.NoError(t, err)
		relay.Begin(nil)
		r.command, err = r.Start(relay)
		require.NoError(t, err)
		relay.Started()
		_, err = keyboard.WriteString("typed\n")
		require.NoError(t, err)
		assert.Equal(t, job.Result{}, r.finish())
		relay.Close()
		require.NoError(t, user.Close())

		screen, _ := io.ReadAll(keyboard) // ends with EIO
		want := map[bool]string{true: "tty=0 ioctl=true", false: "tty=1 ioctl=false"}[granted]
		assert.Contains(t, string(screen), want)
		assert.Contains(t, string(screen), "end:typed")
		assert.Equal(t, granted, strings.Contains(string(screen), "controlling"))
		assert.Equal(t, granted, strings.HasPrefix(client.terminal, "/dev/pts/"))
		assert.NotEqual(t, user.Name(), client.terminal)
	}
}

// fakeClient notes what is asked of it.
type fakeClient struct {
	fatal    func(error)
	governed *session.Session
	terminal string
	children int // of this process, when Govern was called
	members  []int
	closed   bool
}

func (c *fakeClient) system() System {
	system := standIn()
	system.Connect = func(_ *esauth.Authorizer, fatal func(error)) (Client, error) {
		c.fatal = fatal
		return Client{Source: c, Descendants: true, FailClosed: true}, nil
	}
	return system
}

func (c *fakeClient) Govern(s *session.Session, terminal string) {
	entries, _ := linuxProcesses()
	c.governed, c.terminal = s, terminal
	c.children = len(slices.DeleteFunc(entries, func(e Entry) bool { return e.Parent != os.Getpid() }))
}

func (c *fakeClient) Members() []int { return slices.Clone(c.members) }

func (c *fakeClient) Close() error {
	c.closed = true
	return nil
}

func TestClientGovernsTheCommandAndFindsWhatDetached(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("this host lacks setsid")
	}
	client := &fakeClient{}
	req := shell(`(setsid sh -c 'echo $$; exec sleep 600' &); read x`, "exec:argv-exact:sh -c x")
	req.NarrowChildren = true
	r := start(t, client.system(), req)
	detached := r.line()
	pid, err := strconv.Atoi(detached)
	require.NoError(t, err)
	client.members = []int{pid}
	assert.Equal(t, r.records[0].Session, client.governed.ID)
	assert.Equal(t, 1, client.children, "the guardian comes before Govern, and the command after")
	require.NoError(t, r.command.SignalGroup(syscall.SIGTSTP), "and it must not stop")

	require.True(t, isAlive(detached))
	require.NoError(t, r.in.Close())
	r.finish()
	assert.False(t, isAlive(detached))
	assert.True(t, client.closed)
	assert.Equal(t, string(plan.Default), r.records[0].Mode)
	assert.Len(t, r.records, 4, "each session starts and ends")
}

func TestFailureOfTheClientEndsTheSession(t *testing.T) {
	client := &fakeClient{}
	r := start(t, client.system(), shell(`echo ready; read x`))
	require.Equal(t, "ready", r.line())
	client.fatal(errors.New("3 events were lost"))
	stopped, _, sig := r.command.Next()
	for stopped {
		stopped, _, sig = r.command.Next()
	}
	result := job.Result{Signal: sig}
	r.Finish(&result)
	assert.Equal(t, job.Result{Code: job.StatusFailure}, result)
	assert.Contains(t, r.warnings[len(r.warnings)-1], "3 events were lost")
}

func TestKernelOnlyMakesNoClientAndProbeKeepsNone(t *testing.T) {
	client, req := &fakeClient{}, shell("true")
	req.Mode = plan.KernelOnly
	start(t, client.system(), req).finish()
	assert.Nil(t, client.fatal)

	want := macplan.Mac{Descendants: true, FailClosed: true}.Host()
	assert.Equal(t, want, Probe(client.system()))
	assert.True(t, client.closed)
	assert.Equal(t, syscall.EPERM.Error(), Probe(standIn()).NoAuthorizer)
}

func TestLinuxBinaryLinksNoneOfThis(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../../cmd/contain").Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "internal/core/supervisor")
	assert.NotRegexp(t, "seatbelt|purego", string(out))
}
