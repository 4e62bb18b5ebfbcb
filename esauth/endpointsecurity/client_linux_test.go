package endpointsecurity

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
)

func TestEachRefusalNamesItsFix(t *testing.T) {
	for code, want := range map[uint32]string{
		1: "invalid; report", 2: "try again", 3: "com.apple.developer.endpoint-security.client",
		4: "Full Disk Access; grant", 5: "sudo", 6: "too many clients; end", 77: "code 77",
	} {
		for _, sys := range []system{{isOld: true, newClient: code}, {descendants: code, newClient: code}} {
			t.Run(fmt.Sprint(sys), func(t *testing.T) { assert.ErrorContains(t, newFixture(t, sys).connect(), want) })
		}
	}
}

func TestRefusedSubscriptionLeavesNoClient(t *testing.T) {
	assert.ErrorContains(t, newFixture(t, system{subscribe: 1}).connect(), "refused the subscription")
}

func TestOpenFailsOnLinux(t *testing.T) {
	_, err := Open(Config{})
	assert.ErrorContains(t, err, "only macOS")
}

func TestAbilitiesAreThoseConfirmed(t *testing.T) {
	for sys, want := range map[system]Abilities{
		{}:                               {Descendants: true, FailClosed: true},
		{newClient: libes.NotPrivileged}: {Descendants: true, FailClosed: true},
		{isOld: true}:                    {},
		{descendants: 2, missMode: 1}:    {},
		{missMode: 2}:                    {Descendants: true},
	} {
		t.Run(fmt.Sprint(sys), func(t *testing.T) {
			f := newFixture(t, sys)
			command := f.start(f.request())
			assert.Equal(t, want, f.source.Abilities())
			assert.Equal(t, allowed, f.reads(command, "ro/file"))
			assert.Equal(t, denied, f.reads(command, "out/file"))
		})
	}
}

// stall returns an event that policy allows, once its lookup is let go.
func (f *fixture) stall(actor proc) (m message, stalled <-chan struct{}, resume func()) {
	require.NoError(f.t, os.Symlink("file", f.path("ro/link")))
	entered, gate := make(chan struct{}), make(chan struct{})
	f.find = func(name string) (*resolve.Object, error) {
		close(entered)
		<-gate
		return resolve.Find(name)
	}
	return message{kind: libes.AuthReadlink, actor: actor, files: f.paths("ro/link")}, entered, func() { close(gate) }
}

func TestSlowDecisionIsDeniedBeforeItsDeadline(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	m, stalled, resume := f.stall(command)
	m.milliseconds = 2000
	got := make(chan answer)
	go func() { got <- f.deliver(m) }()
	<-stalled
	assert.Equal(t, allowed, f.reads(command, "ro/file"), "others do not wait for it")
	assert.Equal(t, denied, <-got)
	resume()

	var outcomes []string
	for _, r := range f.decisions() {
		if r.Observation.Call == "AUTH_READLINK" {
			outcome := fmt.Sprint(r.Policy.Decision, " ", r.Enforcement.Outcome, ": ", r.Policy.Reason)
			outcomes = append(outcomes, outcome)
		}
	}
	assert.Equal(t, []string{"allow none: within the grant", "deny blocked: no decision before the deadline"}, outcomes)
}

func TestSlowDecisionIsAwaitedWhileThereIsTime(t *testing.T) {
	f := newFixture(t, system{})
	m, stalled, resume := f.stall(f.start(f.request()))
	go func() { <-stalled; resume() }()
	assert.Equal(t, allowed, f.deliver(m))
}

func TestTicksAreConvertedByTheTimebase(t *testing.T) {
	lib := libes.Library{AbsoluteTime: func() uint64 { return 1000 }, Timebase: system{}.boot(t).lib.Timebase}
	for deadline, want := range map[uint64]string{
		999: "0s", 1000: "0s", 24_001_000: "1s", 1 << 50: "1h0m0s", 1 << 63: "1h0m0s",
	} {
		assert.Equal(t, want, lib.Until(deadline).String())
	}
}

func TestOverdueEventIsDeniedUnlessLearning(t *testing.T) {
	for mode, want := range map[plan.Mode]answer{plan.Default: denied, plan.Learn: allowed} {
		t.Run(string(mode), func(t *testing.T) {
			f := newFixture(t, system{})
			req := f.request()
			req.Mode = mode
			m := f.openOf(f.start(req), "ro/file", fRead)
			m.isOverdue = true
			assert.Equal(t, want, f.deliver(m))
		})
	}
}

func TestLearningDeniesAndBlocksNothing(t *testing.T) {
	f := newFixture(t, system{})
	req := f.request()
	req.Mode = plan.Learn
	assert.Equal(t, allowed, f.reads(f.start(req), "out/file"))
	r := f.decision()
	assert.Equal(t, esauth.Deny, r.Policy.Decision)
	assert.Equal(t, noOutcome, r.Enforcement)
}

func TestRejectedDenialIsNotBlocked(t *testing.T) {
	for name, c := range map[string]struct {
		sys       system
		result    uint32
		isOverdue bool
		fatal     string
	}{
		"the caller has gone":    {result: libes.MessageNotFound},
		"internal error":         {result: 2, fatal: "rejected with code 2"},
		"missed, failing closed": {result: libes.MessageNotFound, isOverdue: true},
		"missed, and so it stood": {
			sys: system{isOld: true}, result: libes.MessageNotFound, isOverdue: true, fatal: "the system allowed it",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.sys)
			m := f.openOf(f.start(f.request()), "out/file", fRead)
			m.respondResult, m.isOverdue = c.result, c.isOverdue
			assert.Equal(t, denied, f.deliver(m))
			r := f.decision()
			assert.Equal(t, esauth.Deny, r.Policy.Decision)
			assert.Equal(t, noOutcome, r.Enforcement)
			if c.fatal != "" {
				f.expectFatal(c.fatal)
			}
		})
	}
}

func TestGapIsRecordedAndEndsTheSession(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	require.Equal(t, allowed, f.reads(command, "ro/file"))
	f.decisions()

	m := f.openOf(launchd, "out/file", fRead)
	m.lostBefore = 3
	assert.Equal(t, allowed, f.deliver(m), "outsiders carry on")
	f.expectFatal("3 events were lost")
	r := f.decision()
	assert.Equal(t, "sequence gap", r.Observation.Call)
	assert.Contains(t, r.Observation.Target, "3 events were lost")
	assert.Equal(t, noOutcome, r.Enforcement)
	assert.Equal(t, denied, f.reads(command, "ro/file"))
}

func TestFaultDeniesAndEndsTheSession(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*fixture, *message)
		fatal string
	}{
		"in the handler": {func(_ *fixture, m *message) { m.kind = libes.AuthExec }, "internal error"},
		"in a worker":    {func(f *fixture, _ *message) { f.find = nil }, "internal error"},
		"old message":    {func(_ *fixture, m *message) { m.version = 3 }, "version 3"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, system{})
			m, _, _ := f.stall(f.start(f.request()))
			c.spoil(f, &m)
			assert.Equal(t, denied, f.deliver(m))
			f.expectFatal(c.fatal)
		})
	}
}

func TestCloseDeniesWhatWaits(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	m, stalled, resume := f.stall(command)
	closed := make(chan error)
	go func() { <-stalled; closed <- f.source.Close() }()
	assert.Equal(t, denied, f.deliver(m))
	resume()
	require.NoError(t, <-closed)
	assert.Equal(t, unsubscribed, f.reads(command, "ro/file"))
}

func TestEndedSessionIsDenied(t *testing.T) {
	f := newFixture(t, system{})
	command := f.start(f.request())
	f.authorizer.End(f.session, esauth.Record{})
	assert.Equal(t, denied, f.reads(command, "ro/file"))
}

func TestHundredThousandEvents(t *testing.T) {
	const threads, rounds = 25, 500
	f := newFixture(t, system{})
	f.detail = event.Nothing
	command := f.start(f.request("exec:allowlist:tool"))
	child := f.fork(command)
	messages := []message{
		f.openOf(command, "ro/file", fRead),
		f.execOf(child, "bin/tool", "", "tool", "an argument"),
		{kind: libes.AuthClone, actor: child, files: f.paths("ro/file", "rw"), name: "new"},
		f.openOf(launchd, "out/file", fRead),

		f.openOf(child, "ro/file", fWrite),
		f.execOf(child, "bin/other", "", "tool"),
		{kind: libes.AuthClone, actor: child, files: f.paths("ro/file", "out"), name: "new"},
		{kind: libes.AuthSignal, actor: command, other: supervisor},
	}
	require.Equal(t, 100_000, threads*rounds*len(messages))

	done := make(chan []tally)
	go func() { done <- f.flood(threads, rounds, messages...) }()
	var tallies []tally
	for tallies == nil {
		select {
		case tallies = <-done:
		case <-time.After(50 * time.Millisecond):
			assert.Equal(t, []int{command.token.PID, child.token.PID}, f.source.Members())
			runtime.GC()
		}
	}

	const each = threads * rounds
	yes, no := tally{allowed: each}, tally{denied: each}
	assert.Equal(t, []tally{yes, yes, yes, yes, no, no, no, no}, tallies)
	require.NoError(t, f.source.Close())
	f.authorizer.End(f.session, esauth.Record{})
	// A clone is two decisions, an outsider's event none, and the command's own exec one more.
	want := &esauth.Counts{Allowed: 5*each + 1, Denied: 4 * each, Blocked: 4 * each}
	assert.Equal(t, want, f.records[len(f.records)-1].Counts)
}
