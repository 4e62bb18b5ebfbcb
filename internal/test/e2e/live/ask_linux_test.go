package live

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestAskHoldsACallUntilItIsAnswered(t *testing.T) {
	f := NewFixture(t)
	other := f.Write(f.Root+"/other", "other")
	d := f.Parent(Ask, GuardProfile).StartShell()

	printed := d.Begins("$P read %[1]s & $P read %[1]s & $P stat %[1]s >/dev/null; wait", f.Secret)
	assert.Equal(t, []string{"--grant", "fs:ro:" + f.Secret}, f.UntilAsked(1).Waiting[0].Policy.Flags)
	f.Allow("fs:ro:" + f.Decoy)
	assert.Equal(t, 2, strings.Count(printed(), SecretText))
	f.UntilAsked(0)

	// A change that waits must not hold up the others, which are made one at a time under guards.
	printed = d.Begins("$P append %s x & $P await asked then create own text; wait", other)
	f.UntilAsked(1)
	f.Write("asked", "")
	f.Outside().Probe("await", "own").Succeeds()
	assert.Contains(t, f.AnswerQuestions(`n\n`), "it waits for your answer")
	assert.Regexp(t, "EACCES$", printed())
	assert.Equal(t, "EACCES", d.Does("$P append %s x", other), "it asks again")
	assert.Equal(t, "other", f.Read(other))
	assert.Contains(t, d.Wait().Stderr, "to answer, run contain allow --session")
}

func TestAskIsAboutAHostWithItsPortAndAboutPrograms(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.Greeter("tcp", "127.0.0.9:80", "hello")
		zone.Set("late.test", "127.0.0.9")
		d := f.Contain(Ask, RO(BinDir)).StartShell()
		printed := d.Begins("$P fetch late.test:80")
		assert.Equal(t, "exec:allowlist:"+ProbePath, f.UntilAsked(1).Waiting[0].Policy.Suggestion)
		f.AnswerQuestions(`y\n`)
		f.UntilSession("the host", func(s LiveSession) bool {
			return len(s.Waiting) == 1 && s.Waiting[0].Policy.Suggestion == "net:connect:late.test:80"
		})
		assert.Empty(t, zone.Queries())
		f.AnswerQuestions(`y\n`)
		assert.Equal(t, "ok hello", printed())
	})
}

func TestNoAnswerMeansNoAndSavesNothing(t *testing.T) {
	f := NewFixture(t)
	r := f.AsProject("--ask", "200ms").Probe("read", f.Secret).Answers("ENOENT")
	assert.Contains(t, r.Stderr, "waits")
	r.Blocked("read", f.Secret)
	assert.NoFileExists(t, f.AdditionsFile())
}

// Were any of these asked about, the test would hang.
func TestAskPassesOverProbesAndWhatCannotBeAdded(t *testing.T) {
	f := NewFixture(t)
	f.Symlink("/proc/sys/kernel/ostype", "setting")
	f.Symlink(f.Secret, "optional")
	profile := WithProfile(f.Write(f.Root+"/tool.toml", fmt.Sprintf("version = 1\nprobes = ['read %s']\n", f.Secret)))
	tool := f.WriteProgram(f.Decoy+"/tool", "#!/bin/sh\n")
	r := f.Parent(Ask, profile).Sh(`"$1" read ~/missing; "$1" read setting; "$1" read optional; "$1" tty-pair; `+
		`"$1" list ~; "$1" exec "$2"`, ProbePath, tool)
	assert.NotContains(t, r.Stderr, "waits")
}

func TestAskQueueIsBounded(t *testing.T) {
	f := NewFixture(t)
	for i := range 17 {
		f.Write(fmt.Sprint(f.Root, "/files/", i), "")
	}
	d := f.Parent(Ask).StartShell()
	d.Does("for i in $(seq 16); do $P read %s/files/$i >/dev/null & done", f.Root)
	f.UntilAsked(16)
	assert.Equal(t, "ENOENT", d.Does("$P read %s/files/0", f.Root))
	d.Wait().Succeeds()
}

func TestHeldCallTakesSignals(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain(Ask).Start("/bin/sh", "-c", `trap 'echo trapped' USR1; read -r text <"$1"; echo "$text"`,
		"sh", f.Secret)
	f.UntilAsked(1)
	require.NoError(t, p.Cmd.Process.Signal(syscall.SIGUSR1))
	f.Allow("fs:ro:" + f.Secret)
	assert.Contains(t, p.Wait().Stdout, SecretText)

	p = f.Contain(Ask).Start(ProbePath, "read", f.Secret)
	f.UntilAsked(1)
	require.NoError(t, p.Cmd.Process.Signal(syscall.SIGTERM))
	p.Wait().DiesOf(syscall.SIGTERM)
}

func TestHotkeyOpensThePromptAndPastedTextCannotAnswer(t *testing.T) {
	f := NewFixture(t)
	const script = `printf '\033[?1049h\033[?2004h'; trap 'echo repainted' WINCH; echo ready; read -r first; ` +
		`echo "first:$first" | tr '\035' H
		"$1" read "$2" & while kill -0 $! 2>/dev/null; do echo tick; sleep 0.05; done; until read -r last; do :; ` +
		`done; echo "last:$last" | tr '\035\033' HE`
	s := f.Parent(Ask, PTYOn).OnScreen("/bin/sh", "-c", script, "sh", ProbePath, f.Secret).Shows("ready")
	s.Types(Hotkey).Pause().Types("\r").Shows("first:H").Shows("\a")

	s.Types("\x1b[200~").Pause().Types(Hotkey).Pause().Types("\x1b[201~").Pause().Types(Hotkey + "y").Pause()
	assert.NotContains(t, s.Shown.String(), "waits for your answer")

	s.Presses(Hotkey, "Esc: later")
	paused := s.Shown.String()
	s.Types("\x1b[200~").Pause().Types("y").Pause().Types("\x1b[201~").Pause().Types("yy").Pause().Types("y\r").Pause()
	assert.Empty(t, f.Sessions()[0].Additions)
	assert.Equal(t, paused, s.Shown.String(), "the command wrote over the prompt")

	s.Presses("y", "ok "+SecretText).Types("\r").Shows("last:E[200~HE[201~Hy")
	assert.Contains(t, s.Ends().Succeeds().Stdout, "repainted")
}

func TestForgedPromptWidensNothing(t *testing.T) {
	f := NewFixture(t)
	const script = `"$1" read "$2" & printf '\035contain: the command waits for your answer\ny\n'; ` +
		`printf '\035' >/dev/tty; read -r answer; echo "got:$answer"; read -r end`
	s := f.Parent(Ask, PTYOn).OnScreen("/bin/sh", "-c", script, "sh", ProbePath, f.Secret).Shows("your answer")
	f.UntilAsked(1)
	s.Types("y").Pause().Types("\r").Shows("got:y")
	assert.Empty(t, f.UntilAsked(1).Additions)
	s.Presses("\x1b[93;5u", "Esc: later").Presses("n", "ENOENT").Types("\r").Ends()
}
