package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

const live = "--live"

// A driven session is a shell that runs each line that the test gives it. In those, $C is contain and $P the probe.
type driven struct {
	*process
	lines int
}

func (r runner) drive() *driven {
	d := &driven{process: r.start("/bin/sh", "-c", `C=$1 P=$2; while read -r line; do eval "$line" </dev/null; done; :`, "sh", containPath, probePath)}
	d.does(":")
	return d
}

// begins starts a line, and returns a function that waits for what it prints.
func (d *driven) begins(format string, args ...any) (printed func() string) {
	d.lines++
	before, end := len(d.stdout.String()), fmt.Sprintf("end of line %d\n", d.lines)
	_, err := fmt.Fprintf(d.stdin, "{ %s; } 2>&1; echo %s", fmt.Sprintf(format, args...), end)
	require.NoError(d.f.t, err)
	return func() string {
		return strings.TrimSpace(strings.TrimSuffix(d.await(end).stdout.String()[before:], end))
	}
}

func (d *driven) does(format string, args ...any) string { return d.begins(format, args...)() }

// liveSession is an entry of contain sessions --json.
type liveSession struct {
	Session, Project   string
	Command, Additions []string
	Denials            int
	Waiting            []record
}

func (f *fixture) sessions() (all []liveSession) {
	f.t.Helper()
	require.NoError(f.t, json.Unmarshal([]byte(f.subcommand("sessions", "--json").succeeds().stdout), &all))
	return all
}

// untilSession waits for the one live session to be so.
func (f *fixture) untilSession(what string, holds func(liveSession) bool) liveSession {
	f.t.Helper()
	for deadline := time.Now().Add(usualPatience); ; time.Sleep(10 * time.Millisecond) {
		if all := f.sessions(); len(all) == 1 && holds(all[0]) {
			return all[0]
		}
		require.True(f.t, time.Now().Before(deadline), "never: %s", what)
	}
}

func (f *fixture) untilAsked(questions int) liveSession {
	f.t.Helper()
	return f.untilSession(fmt.Sprint(questions, " questions"), func(s liveSession) bool { return len(s.Waiting) == questions })
}

func (f *fixture) allow(args ...string) string {
	f.t.Helper()
	return f.subcommand(append([]string{"allow"}, args...)...).succeeds().stdout
}

// pick answers contain allow's questions.
func (f *fixture) pick(answers string) string {
	f.t.Helper()
	return f.outside().sh(`printf "$2" | "$1" allow`, containPath, answers).succeeds().stdout
}

func (f *fixture) additionsFile() string {
	return f.home + "/.config/contain/projects" + f.project + ".toml"
}
