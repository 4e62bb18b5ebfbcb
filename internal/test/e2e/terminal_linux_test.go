package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// withAndWithoutPTY runs a test for each way of relaying the terminal. The flag is harmless in the second.
func withAndWithoutPTY(t *testing.T, test func(t *testing.T, f *fixture, flag string)) {
	for name, flag := range map[string]string{"pty": ptyOn, "pipes": "--hardlinks=deny"} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t), flag) })
	}
}

func TestTerminalNeedsItsFacet(t *testing.T) {
	f := newFixture(t)
	f.contain(ptyOn).onScreen(probePath, "isatty").ends().prints("ok true true true\n")
	f.contain("-q").onScreen(probePath, "isatty").ends().prints("ok false false false\n")
	for _, attempt := range [][]string{{probePath, "tty-open", "/dev/tty"}, {probePath, "tty-pair"}} {
		r := f.contain(rw("/dev")).onScreen(attempt...).ends().exits(1)
		assert.Equal(t, "pty:on", r.blocked("pty", "").Policy.Suggestion)
		assert.Contains(t, r.stdout, "--grant pty:on")
		f.contain(ptyOn).onScreen(attempt...).ends().succeeds()
	}
	f.contain(ptyOn).probe("tty-pair").answers("ok hihi")
}

func TestTerminalIsSuggestedOnlyWhenItWasWanted(t *testing.T) {
	f := newFixture(t)
	assert.Contains(t, f.contain().onScreen(probePath, "tty-raw", "0").ends().exits(1).stdout, "--grant pty:on")
	f.contain().onScreen(probePath, "join", "plain").ends().prints("ok plain\n")
}

func TestTerminalIsControllingOnlyWithItsFacet(t *testing.T) {
	f := newFixture(t)
	argv := []string{"/bin/sh", "-c", `read a b c d e f terminal rest </proc/self/stat; echo $terminal`}
	f.contain().onScreen(argv...).ends().prints("0\n")
	assert.Regexp(t, `^[1-9]\d*\n$`, f.contain(ptyOn).onScreen(argv...).ends().stdout)
}

func TestTerminalCarriesInputAndInterrupt(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		f.contain(flag).onScreen(probePath, "tty-converse").shows("ready").
			types("one\r").shows("heard <one>").types(ctrlD).shows("ok finished").ends().succeeds()
		f.contain(flag).onScreen(probePath, "tty-converse").shows("ready").types(ctrlC).ends().diesOf(unix.SIGINT)
		f.contain(flag).onScreen(probePath, "catch", "SIGINT", "100ms", "3").shows("ready").types(ctrlC).shows("ok caught 1").ends().exits(3)
	})
}

func TestTerminalDeliversAllOutputBeforeExit(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		r := f.contain(flag).onScreen(probePath, "tty-flood", "50000").ends()
		assert.Equal(t, 50000, strings.Count(r.stdout, "a line of output\n"))
		assert.Equal(t, "ok", r.answer())
	})
}

func TestTerminalTakesALargePaste(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		const line = "a pasted line, with ünïcödé\n"
		f.contain(flag).patient().onScreen("/bin/sh", "-c", `echo ready; while read -r l; do echo "$l"; done >pasted`).shows("ready").
			types(strings.Repeat(line, 4000) + ctrlD).ends().succeeds()
		assert.True(t, strings.Repeat(line, 4000) == f.read("pasted"), "the paste has changed")
	})
}

func TestTerminalSuspendsAndResumesALoneProgram(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		s := f.userShell().types("$C " + flag + " -- $P tty-converse\r").shows("ready")
		for range 3 {
			s.types(ctrlZ).shows("Stopped").shows(shellPrompt).types("echo $((6*7))\r").shows("42\r\n").shows(shellPrompt)
			s.types("fg\r").shows("continued").types("again\r").shows("heard <again>")
		}
		s.types(ctrlC).shows(shellPrompt).types("echo status $?\r").shows("status 130")
	})
}

func TestTerminalGivesAShellJobControl(t *testing.T) {
	f := newFixture(t)
	s := f.contain(ptyOn, execFull, ro(binDir), "--env=PS1=inner> ").onScreen("/bin/sh", "-i").shows("inner> ")
	s.types(probePath + " tty-converse\r").shows("ready").types(ctrlZ).shows("Stopped").shows("inner> ")
	s.types("fg\r").shows("continued").resize(31, 97).shows("size 31x97").types("line\r").shows("heard <line>")
	s.types(ctrlC).shows("inner> ").types("exit\r").ends().exits(130)
}

func TestTerminalInTheBackgroundStealsNoInput(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		s := f.userShell().types("$C " + flag + " -- $P tty-converse &\r").shows("ready")
		for range 10 {
			s.types("echo $((6*7))\r").shows("42\r\n")
		}
		assert.NotContains(t, s.shown.String(), "heard")
		s.resize(33, 99).types("fg\r").shows("tty-converse")
		if flag == ptyOn {
			s.shows("size 33x99")
		}
		s.types("mine\r").shows("heard <mine>").types(ctrlC).shows(shellPrompt)
	})
}

func TestTerminalReplacesOnlyStreamsThatWereTerminals(t *testing.T) {
	f := newFixture(t)
	s := f.userShell()
	s.types("$C " + ptyOn + " -- $P isatty | cat\r").shows("ok true false true\r\n").shows(shellPrompt)
	s.types("echo | $C " + ptyOn + " -- $P isatty\r").shows("ok false true true").shows(shellPrompt)
	s.types("$C " + ptyOn + " -- sh -c 'echo $((6*7)); echo problem >&2' 2>errors\r").shows("42").shows(shellPrompt)
	assert.Equal(t, "problem\n", f.read("errors"))
}

func TestTerminalServesAPromptWhenNoStreamIsOne(t *testing.T) {
	f := newFixture(t)
	f.userShell().types("$C " + ptyOn + " -- $P tty-prompt </dev/null >answer 2>&1\r").shows("question? ").types("yes\r").shows(shellPrompt)
	assert.Equal(t, "ok yes\n", f.read("answer"))
}

func TestTerminalThatCannotBeReadIsNoHangup(t *testing.T) {
	f := newFixture(t)
	s := f.newScreen()
	writeOnly, err := os.OpenFile(s.slave.Name(), os.O_WRONLY|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer writeOnly.Close()
	s.process = f.contain(ptyOn).with(func(cmd *exec.Cmd) { cmd.Stdout = writeOnly }).start(probePath, "wait", "then", "tty-flood", "20000")
	s.shows("ready").types("x").ends().exits(0)
}

func TestTerminalModesAreRestored(t *testing.T) {
	f := newFixture(t)
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGSEGV, unix.SIGSYS} {
		s := f.newScreen()
		before := s.modes()
		// Not a shell, since some ignore SIGQUIT.
		s.run(f.contain(ptyOn), "cat").until("raw mode", func() bool { return !assert.ObjectsAreEqual(before, s.modes()) })
		require.NoError(t, s.cmd.Process.Signal(sig))
		s.ends().diesOf(sig)
		assert.Equal(t, before, s.modes(), "after %v", sig)
	}
	for status, argv := range map[int][]string{0: {probePath, "tty-raw", "0"}, 124: {probePath, "wait"}, 126: {f.write("text", "")}} {
		s, r := f.newScreen(), f.contain(ptyOn)
		if status == 124 {
			r = f.contain(ptyOn, "--timeout=100ms")
		}
		before := s.modes()
		s.run(r, argv...).ends().exits(status)
		assert.Equal(t, before, s.modes(), "after %q", argv)
	}
}

func TestTerminalsOutsideTheSessionAreOutOfReach(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		for _, mode := range []string{"--audit-all", "--fast"} {
			user, bystander := f.newScreen(), f.newScreen()
			before := bystander.modes()
			for _, victim := range []string{user.slave.Name(), bystander.slave.Name()} {
				f.outside().probe("tty-open", victim).succeeds()
				for _, route := range []string{victim, f.symlink(victim, "link"+mode+strings.ReplaceAll(victim, "/", "-"))} {
					user.run(f.contain(flag, mode, rw("/dev")), "/bin/sh", "-c", `(: <"$1") || (: >"$1") || exit 7`, "sh", route).wait().exits(7)
				}
			}
			assert.Equal(t, before, bystander.modes())
			assert.Empty(t, bystander.shown.String())
		}
		r := f.contain(flag, rw("/dev")).onScreen(probePath, "tty-type", "0").shows("EPERM").ends()
		r.blocked("unknown", "")
	})
}
