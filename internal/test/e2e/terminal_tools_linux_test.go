package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestToolsBashOnATerminal(t *testing.T) {
	f := newFixture(t)
	f.needTools("bash")
	s := f.contain(ptyOn, execFull, ro(binDir), "--env=PS1=inner> ").onScreen("bash", "--norc").shows("inner> ")
	s.types(probePath + " tty-converse\r").shows("ready").types(ctrlZ).shows("Stopped").shows("inner> ")
	s.types("fg\r").shows("continued").resize(31, 97).shows("size 31x97").types(ctrlC).shows("inner> ")
	s.types("tty\r").shows("/dev/pts/").shows("inner> ").types("exit 5\r").ends().exits(5)
}

func TestToolsVimOnATerminal(t *testing.T) {
	f := newFixture(t)
	f.needTools("vim")
	f.write("notes", "first line\n")
	s := f.userShell().types("$C " + ptyOn + " -- vim -u NONE -i NONE notes\r").shows("first line")
	s.types(ctrlZ).shows("Stopped").shows(shellPrompt).types("fg\r").shows("first line")
	s.types("osecond line\x1b:wq\r").shows(shellPrompt)
	assert.Equal(t, "first line\nsecond line\n", f.read("notes"))
}

func TestToolsLessOnATerminal(t *testing.T) {
	f := newFixture(t)
	f.needTools("less")
	f.write("long", "the top\n"+strings.Repeat("filler\n", 200)+"the bottom\n")
	s := f.userShell().types("cat long | $C " + ptyOn + " -- less\r").shows("the top").types("G").shows("the bottom").shows("(END)")
	// With or without a sandbox, less leaves a signal that comes just before its read until the next key.
	f.awaitCall(f.childNamed(f.childNamed(f.childNamed(s.pid(), "contain"), "(leader)"), "less"), unix.SYS_READ)
	s.types(ctrlZ).shows("Stopped").shows(shellPrompt).types("fg\r").shows("the bottom").types("q").shows(shellPrompt)
}

func TestToolsPythonPrompt(t *testing.T) {
	f := newFixture(t)
	f.needTools("python3")
	s := f.contain(ptyOn).onScreen("python3", "-q").shows(">>> ")
	s.types("import os; print(os.ttyname(os.openpty()[1]))\r").shows("/dev/pts/").shows(">>> ")
	s.types("while True: print(6*7)\r").shows("... ").types("\r").shows("42").types(ctrlC).shows("KeyboardInterrupt").shows(">>> ")
	s.types("exit(4)\r").ends().exits(4)
}

func TestToolsScript(t *testing.T) {
	f := newFixture(t)
	f.needTools("script")
	argv := []string{"script", "-qec", "tty", "transcript"}
	assert.NotZero(t, f.contain(execFull).onScreen(argv...).ends().status)
	f.contain(ptyOn, execFull).onScreen(argv...).ends().succeeds()
	assert.Contains(t, f.read("transcript"), "/dev/pts/")
}

func TestToolsTmux(t *testing.T) {
	f := newFixture(t)
	f.needTools("tmux")
	s := f.contain(ptyOn, execFull, "--env=LANG=C.UTF-8", "--env=SHELL=/bin/sh").onScreen("tmux", "-f", "/dev/null", "-L", "private", "new-session", "PS1=inner: sh -i")
	s.shows("inner:").types("echo answer$((6*7))\r").shows("answer42").types("exit\r").ends().succeeds()
}
