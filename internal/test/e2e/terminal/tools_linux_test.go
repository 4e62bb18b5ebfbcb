package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestToolsBashOnATerminal(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("bash")
	s := f.Contain(PTYOn, ExecFull, RO(BinDir), "--env=PS1=inner> ").OnScreen("bash", "--norc").Shows("inner> ")
	s.Types(ProbePath + " tty-converse\r").Shows("ready").Types(CtrlZ).Shows("Stopped").Shows("inner> ")
	s.Types("fg\r").Shows("continued").Resize(31, 97).Shows("size 31x97").Types(CtrlC).Shows("inner> ")
	s.Types("tty\r").Shows("/dev/pts/").Shows("inner> ").Types("exit 5\r").Ends().Exits(5)
}

func TestToolsVimOnATerminal(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("vim")
	f.Write("notes", "first line\n")
	s := f.UserShell().Types("$C " + PTYOn + " -- vim -u NONE -i NONE notes\r").Shows("first line")
	s.Types(CtrlZ).Shows("Stopped").Shows(ShellPrompt).Types("fg\r").Shows("first line")
	s.Types("osecond line\x1b:wq\r").Shows(ShellPrompt)
	assert.Equal(t, "first line\nsecond line\n", f.Read("notes"))
}

func TestToolsLessOnATerminal(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("less")
	f.Write("long", "the top\n"+strings.Repeat("filler\n", 200)+"the bottom\n")
	s := f.UserShell().Types("cat long | $C " + PTYOn + " -- less\r").Shows("the top").
		Types("G").Shows("the bottom").Shows("(END)")
	// With or without a sandbox, less leaves a signal that comes just before its read until the next key.
	f.AwaitCall(f.ChildNamed(f.ChildNamed(f.ChildNamed(s.PID(), "contain"), "(leader)"), "less"), unix.SYS_READ)
	s.Types(CtrlZ).Shows("Stopped").Shows(ShellPrompt).Types("fg\r").Shows("the bottom").Types("q").Shows(ShellPrompt)
}

func TestToolsPythonPrompt(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("python3")
	s := f.Contain(PTYOn).OnScreen("python3", "-q").Shows(">>> ")
	s.Types("import os; print(os.ttyname(os.openpty()[1]))\r").Shows("/dev/pts/").Shows(">>> ")
	s.Types("while True: print(6*7)\r").Shows("... ").Types("\r").Shows("42").
		Types(CtrlC).Shows("KeyboardInterrupt").Shows(">>> ")
	s.Types("exit(4)\r").Ends().Exits(4)
}

func TestToolsScript(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("script")
	argv := []string{"script", "-qec", "tty", "transcript"}
	assert.NotZero(t, f.Contain(ExecFull).OnScreen(argv...).Ends().Status)
	f.Contain(PTYOn, ExecFull).OnScreen(argv...).Ends().Succeeds()
	assert.Contains(t, f.Read("transcript"), "/dev/pts/")
}

func TestToolsTmux(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("tmux")
	s := f.Contain(PTYOn, ExecFull, "--env=LANG=C.UTF-8", "--env=SHELL=/bin/sh").
		OnScreen("tmux", "-f", "/dev/null", "-L", "private", "new-session", "PS1=inner: sh -i")
	s.Shows("inner:").Types("echo answer$((6*7))\r").Shows("answer42").Types("exit\r").Ends().Succeeds()
}
