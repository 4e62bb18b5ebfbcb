package harness

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/openpty"
)

const (
	PTYOn = "--grant=pty:on"

	CtrlC, CtrlD, CtrlZ = "\x03", "\x04", "\x1a"
	ShellPrompt         = "outer> "
)

// A Screen is a real pty, on which the test types and reads as a user would.
type Screen struct {
	*Process
	f             *Fixture
	master, Slave *os.File
	Shown         Output
	seen          int // how much of shown has been matched
}

func (f *Fixture) NewScreen() *Screen {
	f.T.Helper()
	master, slave, err := openpty.New()
	require.NoError(f.T, err)
	s := &Screen{f: f, master: master, Slave: slave}
	s.Resize(24, 200)
	go func() { _, _ = io.Copy(&s.Shown, master) }() // ends when the slave is closed
	f.T.Cleanup(func() {
		if f.T.Failed() {
			f.T.Logf("a screen shows:\n%s", &s.Shown)
		}
		slave.Close()
		master.Close()
	})
	return s
}

// OnScreen starts a command with a new pty as its controlling terminal and its streams.
func (r Runner) OnScreen(argv ...string) *Screen {
	r.F.T.Helper()
	return r.F.NewScreen().Run(r, argv...)
}

func (s *Screen) Run(r Runner, argv ...string) *Screen {
	s.f.T.Helper()
	s.Process = r.Env("TERM=xterm").With(func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Slave, s.Slave, s.Slave
		cmd.SysProcAttr.Setctty = true
	}).Start(argv...)
	return s
}

// UserShell starts a shell with job control, outside the sandbox. In it, $C is contain and $P the probe.
func (f *Fixture) UserShell() *Screen {
	f.T.Helper()
	return f.Outside().Env("PS1="+ShellPrompt, "C="+ContainPath+" "+RW(f.Project), "P="+ProbePath).
		OnScreen("/bin/sh", "-i").Shows(ShellPrompt)
}

func (s *Screen) Types(keys string) *Screen {
	s.f.T.Helper()
	_, err := s.master.WriteString(keys)
	require.NoError(s.f.T, err)
	return s
}

// Until polls for a condition that no output announces.
func (s *Screen) Until(what string, holds func() bool) *Screen {
	s.f.T.Helper()
	for !holds() {
		select {
		case <-s.Deadline.Done():
			require.FailNow(s.f.T, "gave up waiting for "+what, "the screen shows %q", s.Shown.String())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return s
}

// Shows waits for text to appear after all that has been matched so far.
func (s *Screen) Shows(text string) *Screen {
	s.f.T.Helper()
	return s.Until(text, func() bool {
		i := strings.Index(s.Shown.String()[s.seen:], text)
		if i >= 0 {
			s.seen += i + len(text)
		}
		return i >= 0
	})
}

// Ends waits for the command, and returns all that the screen showed as its output.
func (s *Screen) Ends() Result {
	s.f.T.Helper()
	const mark = "<end of output>"
	r := s.Wait()
	_, err := s.Slave.WriteString(mark)
	require.NoError(s.f.T, err)
	r.Stdout, _, _ = strings.Cut(strings.ReplaceAll(s.Shows(mark).Shown.String(), "\r", ""), mark)
	return r
}

func (s *Screen) Resize(rows, columns uint16) *Screen {
	s.f.T.Helper()
	require.NoError(s.f.T,
		unix.IoctlSetWinsize(int(s.Slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	return s
}

func (s *Screen) Modes() unix.Termios {
	s.f.T.Helper()
	modes, err := unix.IoctlGetTermios(int(s.Slave.Fd()), unix.TCGETS)
	require.NoError(s.f.T, err)
	return *modes
}

// Pause waits for longer than a prompt needs to tell a single key from a paste.
func (s *Screen) Pause() *Screen {
	time.Sleep(300 * time.Millisecond)
	return s
}

// Presses repeats a key until the screen shows its effect. On a busy machine a key can reach the terminal relay in one
// read with earlier input, and is then not taken as a single key.
func (s *Screen) Presses(key, effect string) *Screen {
	return s.Until(effect, func() bool {
		return strings.Contains(s.Shown.String()[s.seen:], effect) ||
			strings.Contains(s.Types(key).Pause().Pause().Shown.String()[s.seen:], effect)
	}).Shows(effect)
}
