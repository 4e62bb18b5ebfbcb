package harness

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

const Live = "--live"

// A Shell is a running shell that evaluates each line that the test gives it. In a line, $C is contain and $P is the
// probe.
type Shell struct {
	*Process
	lines int
}

// StartShell starts a Shell, and returns once the shell is reading lines.
func (r Runner) StartShell() *Shell {
	d := &Shell{
		Process: r.Start("/bin/sh", "-c", `C=$1 P=$2; while read -r line; do eval "$line" </dev/null; done; :`, "sh",
			ContainPath, ProbePath),
	}
	d.Does(":")
	return d
}

// Begins starts a line, and returns a function that waits for the line's output.
func (d *Shell) Begins(format string, args ...any) (printed func() string) {
	d.lines++
	before, end := len(d.Stdout.String()), fmt.Sprintf("end of line %d\n", d.lines)
	_, err := fmt.Fprintf(d.Stdin, "{ %s; } 2>&1; echo %s", fmt.Sprintf(format, args...), end)
	require.NoError(d.F.T, err)
	return func() string {
		return strings.TrimSpace(strings.TrimSuffix(d.Await(end).Stdout.String()[before:], end))
	}
}

// Does runs a line, and returns its output.
func (d *Shell) Does(format string, args ...any) string { return d.Begins(format, args...)() }

// LiveSession is an entry of contain sessions --json.
type LiveSession struct {
	Session, Project   string
	Command, Additions []string
	Denials            int
	Waiting            []Record
}

// Sessions returns what contain sessions lists.
func (f *Fixture) Sessions() (all []LiveSession) {
	f.T.Helper()
	require.NoError(f.T, json.Unmarshal([]byte(f.Subcommand("sessions", "--json").Succeeds().Stdout), &all))
	return all
}

// UntilSession waits until there is exactly one live session, and that session meets a condition.
func (f *Fixture) UntilSession(what string, holds func(LiveSession) bool) LiveSession {
	f.T.Helper()
	for deadline := time.Now().Add(UsualTimeout); ; time.Sleep(10 * time.Millisecond) {
		if all := f.Sessions(); len(all) == 1 && holds(all[0]) {
			return all[0]
		}
		require.True(f.T, time.Now().Before(deadline), "never: %s", what)
	}
}

// UntilAsked waits until the only live session has this many calls waiting for the user.
func (f *Fixture) UntilAsked(questions int) LiveSession {
	f.T.Helper()
	return f.UntilSession(fmt.Sprint(questions, " questions"), func(s LiveSession) bool {
		return len(s.Waiting) == questions
	})
}

// Allow runs contain allow, which must succeed, and returns its output.
func (f *Fixture) Allow(args ...string) string {
	f.T.Helper()
	return f.Subcommand(append([]string{"allow"}, args...)...).Succeeds().Stdout
}

// AnswerQuestions runs contain allow with these answers as its input, and returns its output.
func (f *Fixture) AnswerQuestions(answers string) string {
	f.T.Helper()
	return f.Outside().Sh(`printf "$2" | "$1" allow`, ContainPath, answers).Succeeds().Stdout
}

// AdditionsFile is the file in which contain allow saves the project's additions.
func (f *Fixture) AdditionsFile() string {
	return f.Home + "/.config/contain/projects" + f.Project + ".toml"
}

const (
	Ask    = "--ask=10m"
	Hotkey = "\x1d"
)
