// Package containtest runs contained children from tests:
//
//	cmd := containtest.Command(t, grant.MustParse("fs:ro:"+dir), "cat", secret)
//	_ = cmd.Run()
//	containtest.AssertBlocked(t, cmd, esauth.Read, secret)
package containtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/launcher"
)

// Command is [launcher.Command] for a test. Unlike it, and like the contain command, it adds to the grant: the system
// profile, a private temporary directory (TempDir) and reading the programs that are named (ReadPrograms). Each is a
// field of the result, and can be taken back before the start.
//
// Under go test -cover it passes and grants GOCOVERDIR, so that a program built with -cover adds to the coverage.
//
// If the command still runs when the test ends, its session is ended and waited for. If the test has failed, what was
// blocked is logged.
func Command(tb testing.TB, g grant.Grant, name string, args ...string) *launcher.Cmd {
	tb.Helper()
	// tb.Context would not do, since it is already done in a cleanup function.
	ctx, cancel := context.WithCancel(context.Background())
	cmd := launcher.Command(ctx, g, name, args...)
	cmd.Profiles = []launcher.Profile{launcher.SystemProfile()}
	cmd.TempDir, cmd.ReadPrograms = true, true
	if dir := os.Getenv("GOCOVERDIR"); dir != "" {
		dir, _ = filepath.Abs(dir)
		coverage, _ := grant.Parse("fs:rw:" + dir) // without it the program says that it cannot write there
		cmd.Profiles = append(cmd.Profiles, launcher.Profile{Name: "coverage", Grant: coverage})
		cmd.Inherit = []string{"GOCOVERDIR"}
	}
	tb.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // how it ended is the test's to check
		if text := Report(cmd); text != "" && tb.Failed() {
			tb.Helper()
			tb.Logf("%q: %s", cmd.Args, text)
		}
	})
	return cmd
}

// AssertBlocked fails the test unless the operating system refused the finished command this operation on this target:
// a path, as it was asked for or as it resolves, or a host and port. An empty target matches any.
func AssertBlocked(tb testing.TB, cmd *launcher.Cmd, op esauth.Operation, target string) {
	tb.Helper()
	find(tb, cmd, op, target)
}

// AssertBlockedExisting is AssertBlocked for a file that existed when it was refused. A look for a missing
// file is refused too, so AssertBlocked alone would pass with a decoy whose name is misspelt.
func AssertBlockedExisting(tb testing.TB, cmd *launcher.Cmd, op esauth.Operation, path string) {
	tb.Helper()
	existed := func(r esauth.Record) bool { return r.Observation.Resource.Inode.Value != 0 }
	if found := find(tb, cmd, op, path); found != nil && !slices.ContainsFunc(found, existed) {
		tb.Errorf("%q: %s of %q was blocked, but there was no such file, so that shows nothing", cmd.Args, op, path)
	}
}

// find fails the test if there is no such denial.
func find(tb testing.TB, cmd *launcher.Cmd, op esauth.Operation, target string) (found []esauth.Record) {
	tb.Helper()
	blocked, _, ok := blockedIn(tb, cmd)
	for _, r := range blocked {
		if r.Observation.Operation == op && concerns(r.Observation, target) {
			found = append(found, r)
		}
	}
	if ok && found == nil {
		tb.Errorf("%q: %s of %q was not blocked; these were:%s", cmd.Args, op, target, list(blocked))
	}
	return found
}

// AssertNoneBlocked fails the test if the finished command was refused anything. As in the report of contain, routine
// probes do not count, such as a look for a file that does not exist.
func AssertNoneBlocked(tb testing.TB, cmd *launcher.Cmd) {
	tb.Helper()
	blocked, blind, ok := blockedIn(tb, cmd)
	if !ok {
		return
	}
	notable := slices.DeleteFunc(blocked, func(r esauth.Record) bool { return r.Observation.Routine })
	if len(notable) > 0 {
		tb.Errorf("%q had operations blocked:%s", cmd.Args, list(notable))
	} else if blind != "" {
		tb.Errorf("%q may have had operations blocked: %s", cmd.Args, blind)
	}
}

// blockedIn returns what the records show as blocked and, if they may not show
// all of it, why. It fails the test if the session's records are not there.
func blockedIn(tb testing.TB, cmd *launcher.Cmd) (blocked []esauth.Record, blind string, ok bool) {
	tb.Helper()
	records := cmd.Records()
	last := len(records) - 1
	if last < 1 || records[last].Type != esauth.EndRecord || records[last].Session != records[0].Session {
		tb.Errorf("%q has no complete records: it must have run to its end, with OnRecord unset", cmd.Args)
		return nil, "", false
	}
	switch start, end := records[0], records[last]; {
	case cmd.Detail == launcher.DetailNone:
		blind = "DetailNone records no decision"
	case start.Mode != string(launcher.ModeDefault):
		blind = "mode " + start.Mode + " does not record every refusal"
	case end.Counts.Lost > 0:
		blind = fmt.Sprintf("%d records were lost", end.Counts.Lost)
	}
	for _, r := range records {
		if r.Enforcement.Outcome == esauth.Blocked {
			blocked = append(blocked, r)
		}
	}
	return blocked, blind, true
}

func concerns(seen esauth.Observation, target string) bool {
	if target == "" || target == seen.Target {
		return true
	}
	for _, resource := range []esauth.Resource{seen.Resource, seen.Destination} {
		if target == resource.RequestedPath.Value || resolve.Canonical(target) == resource.CanonicalPath.Value {
			return true
		}
	}
	return false
}
