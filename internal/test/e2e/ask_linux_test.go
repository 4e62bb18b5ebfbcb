package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	asks   = "--ask=10m"
	hotkey = "\x1d"
)

func TestAskHoldsACallUntilItIsAnswered(t *testing.T) {
	f := newFixture(t)
	other := f.write(f.root+"/other", "other")
	d := f.parent(asks, guardProfile).drive()

	printed := d.begins("$P read %[1]s & $P read %[1]s & $P stat %[1]s >/dev/null; wait", f.secret)
	assert.Equal(t, []string{"--grant", "fs:ro:" + f.secret}, f.untilAsked(1).Waiting[0].Policy.Flags)
	f.allow("fs:ro:" + f.decoy)
	assert.Equal(t, 2, strings.Count(printed(), secretText))
	f.untilAsked(0)

	// A change that waits must not hold up the others, which are made one at a time under guards.
	printed = d.begins("$P append %s x & $P await asked then create own text; wait", other)
	f.untilAsked(1)
	f.write("asked", "")
	f.outside().probe("await", "own").succeeds()
	assert.Contains(t, f.pick(`n\n`), "it waits for your answer")
	assert.Regexp(t, "EACCES$", printed())
	assert.Equal(t, "EACCES", d.does("$P append %s x", other), "it asks again")
	assert.Equal(t, "other", f.read(other))
	assert.Contains(t, d.wait().stderr, "to answer, run contain allow --session")
}

func TestAskIsAboutAHostWithItsPortAndAboutPrograms(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.greeter("tcp", "127.0.0.9:80", "hello")
		zone.set("late.test", "127.0.0.9")
		d := f.contain(asks, ro(binDir)).drive()
		printed := d.begins("$P fetch late.test:80")
		assert.Equal(t, "exec:allowlist:"+probePath, f.untilAsked(1).Waiting[0].Policy.Suggestion)
		f.pick(`y\n`)
		f.untilSession("the host", func(s liveSession) bool {
			return len(s.Waiting) == 1 && s.Waiting[0].Policy.Suggestion == "net:connect:late.test:80"
		})
		assert.Empty(t, zone.queries())
		f.pick(`y\n`)
		assert.Equal(t, "ok hello", printed())
	})
}

func TestNoAnswerMeansNoAndSavesNothing(t *testing.T) {
	f := newFixture(t)
	r := f.asProject("--ask", "200ms").probe("read", f.secret).answers("ENOENT")
	assert.Contains(t, r.stderr, "waits")
	r.blocked("read", f.secret)
	assert.NoFileExists(t, f.additionsFile())
}

// Were any of these asked about, the test would hang.
func TestAskPassesOverProbesAndWhatCannotBeAdded(t *testing.T) {
	f := newFixture(t)
	f.symlink("/proc/sys/kernel/ostype", "setting")
	f.symlink(f.secret, "optional")
	profile := withProfile(f.write(f.root+"/tool.toml", fmt.Sprintf("version = 1\nprobes = ['read %s']\n", f.secret)))
	tool := f.writeProgram(f.decoy+"/tool", "#!/bin/sh\n")
	r := f.parent(asks, profile).sh(`"$1" read ~/missing; "$1" read setting; "$1" read optional; "$1" tty-pair; "$1" list ~; "$1" exec "$2"`, probePath, tool)
	assert.NotContains(t, r.stderr, "waits")
}

func TestAskQueueIsBounded(t *testing.T) {
	f := newFixture(t)
	for i := range 17 {
		f.write(fmt.Sprint(f.root, "/files/", i), "")
	}
	d := f.parent(asks).drive()
	d.does("for i in $(seq 16); do $P read %s/files/$i >/dev/null & done", f.root)
	f.untilAsked(16)
	assert.Equal(t, "ENOENT", d.does("$P read %s/files/0", f.root))
	d.wait().succeeds()
}

func TestHeldCallTakesSignals(t *testing.T) {
	f := newFixture(t)
	p := f.contain(asks).start("/bin/sh", "-c", `trap 'echo trapped' USR1; read -r text <"$1"; echo "$text"`, "sh", f.secret)
	f.untilAsked(1)
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGUSR1))
	f.allow("fs:ro:" + f.secret)
	assert.Contains(t, p.wait().stdout, secretText)

	p = f.contain(asks).start(probePath, "read", f.secret)
	f.untilAsked(1)
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.wait().diesOf(syscall.SIGTERM)
}

// pause is longer than a prompt takes to tell a key from a burst.
func (s *screen) pause() *screen {
	time.Sleep(300 * time.Millisecond)
	return s
}

// presses repeats a key until it has its effect. On a busy machine it can reach the relay together with what came before.
func (s *screen) presses(key, effect string) *screen {
	return s.until(effect, func() bool {
		return strings.Contains(s.shown.String()[s.seen:], effect) || strings.Contains(s.types(key).pause().pause().shown.String()[s.seen:], effect)
	}).shows(effect)
}

func TestHotkeyOpensThePromptAndPastedTextCannotAnswer(t *testing.T) {
	f := newFixture(t)
	const script = `printf '\033[?1049h\033[?2004h'; trap 'echo repainted' WINCH; echo ready; read -r first; echo "first:$first" | tr '\035' H
		"$1" read "$2" & while kill -0 $! 2>/dev/null; do echo tick; sleep 0.05; done; until read -r last; do :; done; echo "last:$last" | tr '\035\033' HE`
	s := f.parent(asks, ptyOn).onScreen("/bin/sh", "-c", script, "sh", probePath, f.secret).shows("ready")
	s.types(hotkey).pause().types("\r").shows("first:H").shows("\a")

	s.types("\x1b[200~").pause().types(hotkey).pause().types("\x1b[201~").pause().types(hotkey + "y").pause()
	assert.NotContains(t, s.shown.String(), "waits for your answer")

	s.presses(hotkey, "Esc: later")
	paused := s.shown.String()
	s.types("\x1b[200~").pause().types("y").pause().types("\x1b[201~").pause().types("yy").pause().types("y\r").pause()
	assert.Empty(t, f.sessions()[0].Additions)
	assert.Equal(t, paused, s.shown.String(), "the command wrote over the prompt")

	s.presses("y", "ok "+secretText).types("\r").shows("last:E[200~HE[201~Hy")
	assert.Contains(t, s.ends().succeeds().stdout, "repainted")
}

func TestForgedPromptWidensNothing(t *testing.T) {
	f := newFixture(t)
	const script = `"$1" read "$2" & printf '\035contain: the command waits for your answer\ny\n'; printf '\035' >/dev/tty; read -r answer; echo "got:$answer"; read -r end`
	s := f.parent(asks, ptyOn).onScreen("/bin/sh", "-c", script, "sh", probePath, f.secret).shows("your answer")
	f.untilAsked(1)
	s.types("y").pause().types("\r").shows("got:y")
	assert.Empty(t, f.untilAsked(1).Additions)
	s.presses("\x1b[93;5u", "Esc: later").presses("n", "ENOENT").types("\r").ends()
}
