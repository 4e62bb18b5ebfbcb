package journal

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A scope selects what an undo takes back.
type scope struct {
	since  int
	isLast bool
	path   string
}

func (sc scope) args(s *actor) []string {
	args := []string{"--session", s.session}
	if sc.isLast {
		args = append(args, "--last")
	} else if sc.since > 0 {
		args = append(args, "--since", strconv.Itoa(sc.since))
	}
	if sc.path != "" {
		args = append(args, sc.path)
	}
	return args
}

func (w *world) undoAtRandom(s *actor) {
	sc := scope{since: w.random.IntN(len(s.marks))}
	switch n := w.random.IntN(10); {
	case n < 3:
		sc = scope{isLast: true}
	case n < 5:
		sc.path = pick(w, w.someFile("src"), w.someFile("churn"), "src", "churn", "dev.db")
	case n < 6 && s.undos > 0:
		w.redoLater(s)
		return
	case n < 7:
		w.undoAfterAKill(s, sc)
		return
	}
	if !w.undoChecked(s, sc, false) && w.oneIn(2) {
		w.undoChecked(s, sc, true)
	}
}

// undoPartByPart goes back until the first conflict, so that each undo comes upon what the one before has restored.
func (w *world) undoPartByPart(s *actor) {
	for range s.marks {
		if !w.undoChecked(s, scope{isLast: true}, false) {
			return
		}
	}
}

// runUndo runs contain undo, which may have a conflict but must not fail.
func (w *world) runUndo(args ...string) Result {
	w.T.Helper()
	r := w.undo(args...)
	if !slices.Contains(args, "--dry-run") {
		w.note("user$ $C undo %q: status %d\n%s%s", args, r.Status, r.Stdout, r.Stderr)
	}
	require.Contains(w.T, []int{0, 1}, r.Status, "%v", r)
	return r
}

var (
	actionLine  = regexp.MustCompile(`(?m)^(restored|removed|renamed) `)
	moreLine    = regexp.MustCompile(`(?m)^ *and \d+ more(, which --dry-run names)?\n`)
	asCompleted = strings.NewReplacer("would restore", "restored", "would remove", "removed", "would rename", "renamed")
)

// runAsPlanned runs an undo after its dry run. The real one may shorten its list.
func (w *world) runAsPlanned(before Tree, args ...string) Result {
	w.T.Helper()
	dry := w.runUndo(append(args, "--dry-run")...)
	w.snapshot().MustEqual(w.Fixture, before, "after a dry run")
	r := w.runUndo(args...)
	require.Equal(w.T, dry.Status, r.Status, "the dry run was %v", dry)
	planned := slices.Collect(strings.Lines(asCompleted.Replace(dry.Stdout)))
	done := slices.Collect(strings.Lines(asCompleted.Replace(moreLine.ReplaceAllString(r.Stdout, ""))))
	require.Subset(w.T, planned, done, "the plan lacks something")
	if !moreLine.MatchString(r.Stdout) {
		require.ElementsMatch(w.T, planned, done)
	}
	return r
}

func (w *world) isAnyFileHeld() bool {
	return slices.ContainsFunc(w.sessions, func(s *actor) bool { return s.held != 0 })
}

// redoNow takes back the undo that has just run. A file that is still open for writing is a conflict for a redo too.
func (w *world) redoNow(s *actor, now Tree, tokens []string) {
	w.T.Helper()
	args := []string{"--redo", "--session", s.session}
	if w.isAnyFileHeld() {
		args = append(args, "--force")
	}
	w.runAsPlanned(now, args...).Succeeds()
	require.Empty(w.T, w.missing(tokens, w.survey(), nil), "redo has not brought these back")
}

// target returns the mark whose state an undo must bring back, or -1 if the test cannot know.
func (w *world) target(s *actor, sc scope, now Tree) int {
	switch {
	case w.isAnyFileHeld() || sc.path != "":
		return -1
	case sc.isLast:
		return s.lastPart(now)
	case s.marks[sc.since].state == nil || hasOnlyOtherTimes(s.marks[sc.since].state, now):
		return -1
	}
	return sc.since
}

// undoChecked runs one undo with all its checks, and reports whether the undo went ahead.
func (w *world) undoChecked(s *actor, sc scope, isForced bool) bool {
	w.T.Helper()
	args := sc.args(s)
	if isForced {
		args = append(args, "--force")
	}
	before, tokens := w.snapshot(), w.survey()
	target := w.target(s, sc, before)
	r := w.runAsPlanned(before, args...)
	after, left := w.snapshot(), w.survey()
	lost := w.missing(tokens, left, s)
	if target >= 0 {
		r.Succeeds()
		after.MustEqual(w.Fixture, s.marks[target].state, fmt.Sprint("nobody else worked since checkpoint ", target))
		w.counts.exact.Add(1)
	}
	switch {
	case isForced:
		w.counts.forced.Add(1)
		if w.isAnyFileHeld() {
			s.forget(0) // A descriptor goes on writing to a file that undo has rewritten.
		}
	case r.Status == 1:
		require.Contains(w.T, r.Stdout, "conflict  ")
		after.MustEqual(w.Fixture, before, "after a conflict")
		require.Empty(w.T, lost, "lost in a conflict")
		w.counts.conflicted.Add(1)
		return false
	default:
		require.Empty(w.T, w.uncontested(lost), "undo has removed the work of others")
		w.counts.succeeded.Add(1)
	}

	didAct := actionLine.MatchString(r.Stdout)
	if wantsRedo := w.oneIn(4); len(lost) > 0 || didAct && wantsRedo {
		w.redoNow(s, after, tokens)
		w.snapshot().MustEqual(w.Fixture, before, "after redo")
		w.forgetOthers(s)
		return true
	}
	if didAct {
		s.undos++
	}
	w.noteUndo(s, target, sc, w.missing(left, tokens, nil))
	return true
}

func (w *world) uncontested(tokens []string) []string {
	return slices.DeleteFunc(slices.Clone(tokens), func(text string) bool { return w.tokens[text].isContested })
}

func (w *world) forgetOthers(s *actor) {
	for _, other := range w.sessions {
		if other != s {
			other.forget(0)
		}
	}
}

// noteUndo brings the marks up to date after an undo that went back to a target, and brought some tokens back.
func (w *world) noteUndo(s *actor, target int, sc scope, revived []string) {
	for _, text := range revived {
		w.tokens[text].revivedBy = append(w.tokens[text].revivedBy, s)
	}
	w.forgetOthers(s)
	if target < 0 {
		s.forget(sc.since + 1) // The session has only taken back some of its own work since the earlier marks.
		return
	}
	for n := target; n < len(s.marks); n++ {
		s.marks[n] = mark{state: s.marks[target].state}
	}
}

// redoLater takes back an undo that other steps have followed.
func (w *world) redoLater(s *actor) {
	w.T.Helper()
	before, tokens := w.snapshot(), w.survey()
	r := w.runAsPlanned(before, "--redo", "--session", s.session)
	lost := slices.DeleteFunc(w.missing(tokens, w.survey(), s), func(text string) bool {
		return slices.Contains(w.tokens[text].revivedBy, s)
	})
	require.Empty(w.T, lost, "redo has removed the work of others")
	if r.Status == 1 {
		w.snapshot().MustEqual(w.Fixture, before, "after a conflict")
		return
	}
	s.undos--
	w.disturb(w.human)
}

// undoAfterAKill kills an undo at some moment, and runs it again.
func (w *world) undoAfterAKill(s *actor, sc scope) {
	w.T.Helper()
	tokens, target := w.survey(), w.target(s, sc, w.snapshot())
	delay := time.Duration(w.random.IntN(30_000)) * time.Microsecond
	first := undoUntil(w.Fixture, syscall.SIGKILL, func() { time.Sleep(delay) }, sc.args(s)...)
	w.note("user$ $C undo %q, killed after %v: status %d\n%s", sc.args(s), delay, first.Status, first.Stdout)
	if first.Signal != 0 {
		w.counts.killed.Add(1)
	}
	r := w.runUndo(sc.args(s)...)
	if target >= 0 {
		r.Succeeds()
		w.snapshot().MustEqual(w.Fixture, s.marks[target].state, "after the second try")
	}
	left := w.survey()
	lost := w.missing(tokens, left, s)
	require.Empty(w.T, w.uncontested(lost), "undo has removed the work of others")
	if len(lost) > 0 {
		w.redoNow(s, w.snapshot(), tokens)
		w.disturb(w.human)
	} else if r.Status == 0 {
		w.noteUndo(s, target, sc, w.missing(left, tokens, nil))
	}
}
