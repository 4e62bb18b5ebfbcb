package terminal

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// withAndWithoutPTY runs a test for each way of relaying the terminal. The flag is harmless in the second.
func withAndWithoutPTY(t *testing.T, test func(t *testing.T, f *Fixture, flag string)) {
	for name, flag := range map[string]string{"pty": PTYOn, "pipes": "--hardlinks=deny"} {
		t.Run(name, func(t *testing.T) { test(t, NewFixture(t), flag) })
	}
}

func TestTerminalNeedsItsFacet(t *testing.T) {
	f := NewFixture(t)
	f.Contain(PTYOn).OnScreen(ProbePath, "isatty").Ends().Prints("ok true true true\n")
	f.Contain("-q").OnScreen(ProbePath, "isatty").Ends().Prints("ok false false false\n")
	for _, attempt := range [][]string{{ProbePath, "tty-open", "/dev/tty"}, {ProbePath, "tty-pair"}} {
		r := f.Contain(RW("/dev")).OnScreen(attempt...).Ends().Exits(1)
		assert.Equal(t, "pty:on", r.Blocked("pty", "").Policy.Suggestion)
		assert.Contains(t, r.Stdout, "--grant pty:on")
		f.Contain(PTYOn).OnScreen(attempt...).Ends().Succeeds()
	}
	f.Contain(PTYOn).Probe("tty-pair").Answers("ok hihi")
}

func TestTerminalIsSuggestedOnlyWhenItWasWanted(t *testing.T) {
	f := NewFixture(t)
	assert.Contains(t, f.Contain().OnScreen(ProbePath, "tty-raw", "0").Ends().Exits(1).Stdout, "--grant pty:on")
	f.Contain().OnScreen(ProbePath, "join", "plain").Ends().Prints("ok plain\n")
}

func TestTerminalIsControllingOnlyWithItsFacet(t *testing.T) {
	f := NewFixture(t)
	argv := []string{"/bin/sh", "-c", `read a b c d e f terminal rest </proc/self/stat; echo $terminal`}
	f.Contain().OnScreen(argv...).Ends().Prints("0\n")
	assert.Regexp(t, `^[1-9]\d*\n$`, f.Contain(PTYOn).OnScreen(argv...).Ends().Stdout)
}

func TestTerminalCarriesInputAndInterrupt(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		f.Contain(flag).OnScreen(ProbePath, "tty-converse").Shows("ready").
			Types("one\r").Shows("heard <one>").Types(CtrlD).Shows("ok finished").Ends().Succeeds()
		f.Contain(flag).OnScreen(ProbePath, "tty-converse").Shows("ready").Types(CtrlC).Ends().DiesOf(unix.SIGINT)
		f.Contain(flag).OnScreen(ProbePath, "catch", "SIGINT", "100ms", "3").Shows("ready").
			Types(CtrlC).Shows("ok caught 1").Ends().Exits(3)
	})
}

func TestTerminalDeliversAllOutputBeforeExit(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		r := f.Contain(flag).OnScreen(ProbePath, "tty-flood", "50000").Ends()
		assert.Equal(t, 50000, strings.Count(r.Stdout, "a line of output\n"))
		assert.Equal(t, "ok", r.Answer())
	})
}

func TestTerminalTakesALargePaste(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		const line = "a pasted line, with ünïcödé\n"
		f.Contain(flag).Slow().OnScreen("/bin/sh", "-c", `echo ready; while read -r l; do echo "$l"; done >pasted`).
			Shows("ready").
			Types(strings.Repeat(line, 4000) + CtrlD).Ends().Succeeds()
		assert.True(t, strings.Repeat(line, 4000) == f.Read("pasted"), "the paste has changed")
	})
}

func TestTerminalSuspendsAndResumesALoneProgram(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		s := f.UserShell().Types("$C " + flag + " -- $P tty-converse\r").Shows("ready")
		for range 3 {
			s.Types(CtrlZ).Shows("Stopped").Shows(ShellPrompt).
				Types("echo $((6*7))\r").Shows("42\r\n").Shows(ShellPrompt)
			s.Types("fg\r").Shows("continued").Types("again\r").Shows("heard <again>")
		}
		s.Types(CtrlC).Shows(ShellPrompt).Types("echo status $?\r").Shows("status 130")
	})
}

func TestTerminalGivesAShellJobControl(t *testing.T) {
	f := NewFixture(t)
	s := f.Contain(PTYOn, ExecFull, RO(BinDir), "--env=PS1=inner> ").OnScreen("/bin/sh", "-i").Shows("inner> ")
	s.Types(ProbePath + " tty-converse\r").Shows("ready").Types(CtrlZ).Shows("Stopped").Shows("inner> ")
	s.Types("fg\r").Shows("continued").Resize(31, 97).Shows("size 31x97").Types("line\r").Shows("heard <line>")
	s.Types(CtrlC).Shows("inner> ").Types("exit\r").Ends().Exits(130)
}

func TestTerminalInTheBackgroundStealsNoInput(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		s := f.UserShell().Types("$C " + flag + " -- $P tty-converse &\r").Shows("ready")
		for range 10 {
			s.Types("echo $((6*7))\r").Shows("42\r\n")
		}
		assert.NotContains(t, s.Shown.String(), "heard")
		s.Resize(33, 99).Types("fg\r").Shows("tty-converse")
		if flag == PTYOn {
			s.Shows("size 33x99")
		}
		s.Types("mine\r").Shows("heard <mine>").Types(CtrlC).Shows(ShellPrompt)
	})
}

func TestTerminalReplacesOnlyStreamsThatWereTerminals(t *testing.T) {
	f := NewFixture(t)
	s := f.UserShell()
	s.Types("$C " + PTYOn + " -- $P isatty | cat\r").Shows("ok true false true\r\n").Shows(ShellPrompt)
	s.Types("echo | $C " + PTYOn + " -- $P isatty\r").Shows("ok false true true").Shows(ShellPrompt)
	s.Types("$C " + PTYOn + " -- sh -c 'echo $((6*7)); echo problem >&2' 2>errors\r").Shows("42").Shows(ShellPrompt)
	assert.Equal(t, "problem\n", f.Read("errors"))
}

func TestTerminalServesAPromptWhenNoStreamIsOne(t *testing.T) {
	f := NewFixture(t)
	f.UserShell().Types("$C " + PTYOn + " -- $P tty-prompt </dev/null >answer 2>&1\r").Shows("question? ").
		Types("yes\r").Shows(ShellPrompt)
	assert.Equal(t, "ok yes\n", f.Read("answer"))
}

func TestTerminalThatCannotBeReadIsNoHangup(t *testing.T) {
	f := NewFixture(t)
	s := f.NewScreen()
	writeOnly, err := os.OpenFile(s.Slave.Name(), os.O_WRONLY|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer writeOnly.Close()
	s.Process = f.Contain(PTYOn).With(func(cmd *exec.Cmd) { cmd.Stdout = writeOnly }).
		Start(ProbePath, "wait", "then", "tty-flood", "20000")
	s.Shows("ready").Types("x").Ends().Exits(0)
}

func TestTerminalModesAreRestored(t *testing.T) {
	f := NewFixture(t)
	for _, sig := range []syscall.Signal{
		unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGSEGV, unix.SIGSYS,
	} {
		s := f.NewScreen()
		before := s.Modes()
		// Not a shell, since some ignore SIGQUIT.
		s.Run(f.Contain(PTYOn), "cat").Until("raw mode", func() bool {
			return !assert.ObjectsAreEqual(before, s.Modes())
		})
		require.NoError(t, s.Cmd.Process.Signal(sig))
		s.Ends().DiesOf(sig)
		assert.Equal(t, before, s.Modes(), "after %v", sig)
	}
	for status, argv := range map[int][]string{
		0: {ProbePath, "tty-raw", "0"}, 124: {ProbePath, "wait"}, 126: {f.Write("text", "")},
	} {
		s, r := f.NewScreen(), f.Contain(PTYOn)
		if status == 124 {
			r = f.Contain(PTYOn, "--timeout=100ms")
		}
		before := s.Modes()
		s.Run(r, argv...).Ends().Exits(status)
		assert.Equal(t, before, s.Modes(), "after %q", argv)
	}
}

func TestTerminalsOutsideTheSessionAreOutOfReach(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		for _, mode := range []string{"--audit-all", "--fast"} {
			user, bystander := f.NewScreen(), f.NewScreen()
			before := bystander.Modes()
			for _, victim := range []string{user.Slave.Name(), bystander.Slave.Name()} {
				f.Outside().Probe("tty-open", victim).Succeeds()
				for _, route := range []string{
					victim, f.Symlink(victim, "link"+mode+strings.ReplaceAll(victim, "/", "-")),
				} {
					user.Run(f.Contain(flag, mode, RW("/dev")), "/bin/sh", "-c", `(: <"$1") || (: >"$1") || exit 7`,
						"sh", route).Wait().Exits(7)
				}
			}
			assert.Equal(t, before, bystander.Modes())
			assert.Empty(t, bystander.Shown.String())
		}
		r := f.Contain(flag, RW("/dev")).OnScreen(ProbePath, "tty-type", "0").Shows("EPERM").Ends()
		r.Blocked("unknown", "")
	})
}
