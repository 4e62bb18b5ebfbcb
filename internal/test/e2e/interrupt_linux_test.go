package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const loopScript = `for i in 1 2; do $C $1 -- $P $2; echo "next after $?"; done`

func TestCtrlCStopsAScriptAroundContain(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		s := f.userShell().types("sh -c '" + loopScript + "' sh " + flag + " wait; :\r").shows("ready").types(ctrlC).shows(shellPrompt)
		assert.NotContains(t, s.shown.String(), "next after 130")
		assert.Equal(t, 1, strings.Count(s.shown.String(), "ready"))
	})
}

// Unlike sh, bash looks at how the program ended.
func TestToolsCtrlCStopsBashsLoopOnlyIfItKills(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		f.needTools("bash")
		loop := func(step string) *screen {
			return f.outside().env("C="+containPath, "P="+probePath).onScreen("bash", "-c", loopScript, "bash", "-q "+flag, step)
		}
		r := loop("wait").shows("ready").types(ctrlC).ends()
		assert.Equal(t, unix.SIGINT, r.signal)
		assert.NotContains(t, r.stdout, "next after")

		s := loop("catch SIGINT 0s 130")
		s.shows("ready").types(ctrlC).shows("next after 130").shows("ready").types(ctrlC).shows("next after 130").ends().exits(0)
	})
}

func TestSIGINTThatTheCommandSendsItselfIsOnlyAStatus(t *testing.T) {
	withAndWithoutPTY(t, func(_ *testing.T, f *fixture, flag string) {
		f.contain(flag).onScreen("/bin/sh", "-c", "kill -INT $$").ends().exits(130)
	})
}

func TestOverlappingRunsLeaveTheTerminalAsItWas(t *testing.T) {
	for name, firstToEnd := range map[string]int{"in order": 0, "one within the other": 1} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			s := f.newScreen()
			before := s.modes()
			isRaw := func() bool { return s.modes().Lflag&unix.ICANON == 0 }
			var runs [2]*process
			for i, name := range []string{"first", "second"} {
				runs[i] = f.contain(ptyOn).with(func(cmd *exec.Cmd) { cmd.Stdin, cmd.Stdout, cmd.Stderr = s.slave, s.slave, s.slave }).
					start(probePath, "join", name, "then", "await", name)
				s.process = runs[i]
				s.shows("ok "+name+"\r\n").until("raw mode", isRaw) // the second has a terminal in the usual modes too
			}
			end := func(i int) {
				f.write([]string{"first", "second"}[i], "")
				runs[i].wait().exits(0)
			}
			end(firstToEnd)
			s.until("raw mode for the run that is left", isRaw)
			end(1 - firstToEnd)
			assert.Equal(t, before, s.modes())
		})
	}
}

func TestStalledTerminalDoesNotOutlastARequestToEnd(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		stalled := func(flags ...string) (*screen, runner) {
			s := f.newScreen()
			require.NoError(t, unix.IoctlSetInt(int(s.slave.Fd()), unix.TCXONC, unix.TCOOFF))
			return s, f.contain(append(flags, flag)...)
		}
		s, r := stalled("--timeout=300ms")
		before := s.modes()
		s.run(r, probePath, "tty-flood", "1000000").wait().exits(124)
		assert.Equal(t, before, s.modes())

		// The command has ended, and its output and the report are still to be written.
		s, r = stalled()
		s.run(r, probePath, "join", "text", "then", "read", f.secret)
		f.eventually("the end record", func() bool {
			log, _ := os.ReadFile(s.log)
			return strings.Contains(string(log), `"type":"end"`) || strings.Contains(string(log), `"blocked"`)
		})
		require.NoError(t, s.cmd.Process.Signal(unix.SIGTERM))
		assert.Contains(t, []int{1, 128 + int(unix.SIGTERM)}, s.wait().status)
	})
}

func TestStalledTerminalLosesNothingOtherwise(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *fixture, flag string) {
		s := f.newScreen()
		require.NoError(t, unix.IoctlSetInt(int(s.slave.Fd()), unix.TCXONC, unix.TCOOFF))
		s.run(f.contain(flag), probePath, "create", "started", "", "then", "join", "the last words")
		f.outside().probe("await", "started").succeeds()
		f.outside().sh("sleep 1.5")
		require.NoError(t, unix.IoctlSetInt(int(s.slave.Fd()), unix.TCXONC, unix.TCOON))
		s.ends().exits(0).answers("ok the last words")
	})
}
