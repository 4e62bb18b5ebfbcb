package terminal

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const loopScript = `for i in 1 2; do $C $1 -- $P $2; echo "next after $?"; done`

func TestCtrlCStopsAScriptAroundContain(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		s := f.UserShell().Types("sh -c '" + loopScript + "' sh " + flag + " wait; :\r").Shows("ready").
			Types(CtrlC).Shows(ShellPrompt)
		assert.NotContains(t, s.Shown.String(), "next after 130")
		assert.Equal(t, 1, strings.Count(s.Shown.String(), "ready"))
	})
}

func TestCtrlCStopsAScriptAroundNestedTerminals(t *testing.T) {
	f := NewFixture(t)
	flags := strings.Join([]string{PTYOn, ExecFull, RO(BinDir), "--", ContainPath, PTYOn}, " ")
	s := f.UserShell().Types("sh -c '" + loopScript + "' sh '" + flags + "' wait; :\r").Shows("ready").
		Types(CtrlC).Shows(ShellPrompt)
	assert.NotContains(t, s.Shown.String(), "next after 130")
	assert.Equal(t, 1, strings.Count(s.Shown.String(), "ready"))
}

// Unlike sh, bash looks at how the program ended.
func TestToolsCtrlCStopsBashsLoopOnlyIfItKills(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		f.NeedTools("bash")
		loop := func(step string) *Screen {
			return f.Outside().Env("C="+ContainPath, "P="+ProbePath).
				OnScreen("bash", "-c", loopScript, "bash", "-q "+flag, step)
		}
		r := loop("wait").Shows("ready").Types(CtrlC).Ends()
		assert.Equal(t, unix.SIGINT, r.Signal)
		assert.NotContains(t, r.Stdout, "next after")

		s := loop("catch SIGINT 0s 130")
		s.Shows("ready").Types(CtrlC).Shows("next after 130").Shows("ready").
			Types(CtrlC).Shows("next after 130").Ends().Exits(0)
	})
}

func TestSIGINTThatTheCommandSendsItselfIsOnlyAStatus(t *testing.T) {
	withAndWithoutPTY(t, func(_ *testing.T, f *Fixture, flag string) {
		f.Contain(flag).OnScreen("/bin/sh", "-c", "kill -INT $$").Ends().Exits(130)
	})
}

func TestOverlappingRunsLeaveTheTerminalAsItWas(t *testing.T) {
	for name, firstToEnd := range map[string]int{"in order": 0, "one within the other": 1} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			s := f.NewScreen()
			before := s.Modes()
			isRaw := func() bool { return s.Modes().Lflag&unix.ICANON == 0 }
			var runs [2]*Process
			for i, name := range []string{"first", "second"} {
				runs[i] = f.Contain(PTYOn).With(func(cmd *exec.Cmd) {
					cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Slave, s.Slave, s.Slave
				}).
					Start(ProbePath, "join", name, "then", "await", name)
				s.Process = runs[i]
				s.Shows("ok "+name+"\r\n").Until("raw mode", isRaw) // the second has a terminal in the usual modes too
			}
			end := func(i int) {
				f.Write([]string{"first", "second"}[i], "")
				runs[i].Wait().Exits(0)
			}
			end(firstToEnd)
			s.Until("raw mode for the run that is left", isRaw)
			end(1 - firstToEnd)
			assert.Equal(t, before, s.Modes())
		})
	}
}

func TestStalledTerminalDoesNotOutlastARequestToEnd(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		stalled := func(flags ...string) (*Screen, Runner) {
			s := f.NewScreen()
			require.NoError(t, unix.IoctlSetInt(int(s.Slave.Fd()), unix.TCXONC, unix.TCOOFF))
			return s, f.Contain(append(flags, flag)...)
		}
		s, r := stalled("--timeout=300ms")
		before := s.Modes()
		s.Run(r, ProbePath, "tty-flood", "1000000").Wait().Exits(124)
		assert.Equal(t, before, s.Modes())

		// The command has ended, and its output and the report are still to be written.
		s, r = stalled()
		s.Run(r, ProbePath, "join", "text", "then", "read", f.Secret)
		f.Eventually("the end record", func() bool {
			log, _ := os.ReadFile(s.Log)
			return strings.Contains(string(log), `"type":"end"`) || strings.Contains(string(log), `"blocked"`)
		})
		require.NoError(t, s.Cmd.Process.Signal(unix.SIGTERM))
		assert.Contains(t, []int{1, 128 + int(unix.SIGTERM)}, s.Wait().Status)
	})
}

func TestStalledTerminalLosesNothingOtherwise(t *testing.T) {
	withAndWithoutPTY(t, func(t *testing.T, f *Fixture, flag string) {
		s := f.NewScreen()
		require.NoError(t, unix.IoctlSetInt(int(s.Slave.Fd()), unix.TCXONC, unix.TCOOFF))
		s.Run(f.Contain(flag), ProbePath, "create", "started", "", "then", "join", "the last words")
		f.Outside().Probe("await", "started").Succeeds()
		f.Outside().Sh("sleep 1.5")
		require.NoError(t, unix.IoctlSetInt(int(s.Slave.Fd()), unix.TCXONC, unix.TCOON))
		s.Ends().Exits(0).Answers("ok the last words")
	})
}
