package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/terminal"
)

const (
	ptyOn = "--grant=pty:on"

	ctrlC, ctrlD, ctrlZ = "\x03", "\x04", "\x1a"
	shellPrompt         = "outer> "
)

// A screen is a real pty, with the test in the user's chair.
type screen struct {
	*process
	f             *fixture
	master, slave *os.File
	shown         output
	seen          int // how much of shown has been matched
}

func (f *fixture) newScreen() *screen {
	f.t.Helper()
	master, slave, err := terminal.OpenPTY()
	require.NoError(f.t, err)
	s := &screen{f: f, master: master, slave: slave}
	s.resize(24, 200)
	go func() { _, _ = io.Copy(&s.shown, master) }() // ends when the slave is closed
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("a screen shows:\n%s", &s.shown)
		}
		slave.Close()
		master.Close()
	})
	return s
}

// onScreen starts a command with a new pty as its controlling terminal and its streams.
func (r runner) onScreen(argv ...string) *screen {
	r.f.t.Helper()
	return r.f.newScreen().run(r, argv...)
}

func (s *screen) run(r runner, argv ...string) *screen {
	s.f.t.Helper()
	s.process = r.env("TERM=xterm").with(func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = s.slave, s.slave, s.slave
		cmd.SysProcAttr.Setctty = true
	}).start(argv...)
	return s
}

// userShell starts a shell with job control, outside the sandbox. In it, $C is contain and $P the probe.
func (f *fixture) userShell() *screen {
	f.t.Helper()
	return f.outside().env("PS1="+shellPrompt, "C="+containPath+" "+rw(f.project), "P="+probePath).onScreen("/bin/sh", "-i").shows(shellPrompt)
}

func (s *screen) types(keys string) *screen {
	s.f.t.Helper()
	_, err := s.master.WriteString(keys)
	require.NoError(s.f.t, err)
	return s
}

// until waits for something that no output announces.
func (s *screen) until(what string, holds func() bool) *screen {
	s.f.t.Helper()
	for !holds() {
		select {
		case <-s.hangGuard.Done():
			require.FailNow(s.f.t, "gave up waiting for "+what, "the screen shows %q", s.shown.String())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return s
}

// shows waits for text to appear after all that has been matched so far.
func (s *screen) shows(text string) *screen {
	s.f.t.Helper()
	return s.until(text, func() bool {
		i := strings.Index(s.shown.String()[s.seen:], text)
		if i >= 0 {
			s.seen += i + len(text)
		}
		return i >= 0
	})
}

// ends waits for the command, and returns all that the screen showed as its output.
func (s *screen) ends() result {
	s.f.t.Helper()
	const mark = "<end of output>"
	r := s.wait()
	_, err := s.slave.WriteString(mark)
	require.NoError(s.f.t, err)
	r.stdout, _, _ = strings.Cut(strings.ReplaceAll(s.shows(mark).shown.String(), "\r", ""), mark)
	return r
}

func (s *screen) resize(rows, columns uint16) *screen {
	s.f.t.Helper()
	require.NoError(s.f.t, unix.IoctlSetWinsize(int(s.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
	return s
}

func (s *screen) modes() unix.Termios {
	s.f.t.Helper()
	modes, err := unix.IoctlGetTermios(int(s.slave.Fd()), unix.TCGETS)
	require.NoError(s.f.t, err)
	return *modes
}
