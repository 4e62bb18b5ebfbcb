// Package undo takes a session's changes back. It compares the journal's history with the disk, makes a plan, and acts
// only if the plan has no conflict. It runs outside the sandbox, on a tree that a session has arranged, so it follows
// no symlink. Whatever it replaces is saved first.
package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/contain/contain/internal/room/journal/channel"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/migrate"
	"github.com/contain/contain/internal/room/journal/recorder"
)

// Stretch is a part of a session's work. The zero value is all of it.
type Stretch struct {
	// Since is a checkpoint. IsLast stands for the newest one after which something is left to undo.
	Since  int
	IsLast bool
}

// Survey compares the net effect of the stretch with the disk.
func (s Stretch) Survey(o *format.Outline) (*Survey, error) {
	h, p, err := s.find(o, Options{})
	if p != nil {
		return p.Survey, nil
	} else if err != nil {
		return nil, err
	}
	return NewSurvey(h), nil
}

// find returns the stretch's history, and the plan for all of its paths if it has had to make one. A part does not
// count as the last if the user has put it back by hand, or if all that is left of it is what an undo keeps.
func (s Stretch) find(o *format.Outline, options Options) (h *history.History, found *plan, err error) {
	if !s.IsLast {
		h, err = history.Since(o, s.Since)
		return h, nil, err
	}
	options.Paths = nil
	h, err = history.Last(o, func(h *history.History) bool {
		matters := func(o Outcome) bool { return o.Action != Keep || o.Trouble.IsConflict }
		if p := newPlan(o, h, options); slices.ContainsFunc(p.outcomes(), matters) {
			found = p
		}
		return found != nil
	})
	return h, found, err
}

func (s Stretch) plan(o *format.Outline, options Options) (*plan, error) {
	h, p, err := s.find(o, options)
	switch {
	case err != nil:
		return nil, err
	case p == nil:
		return newPlan(o, h, options), nil
	case options.Paths != nil:
		return Stretch{Since: h.Since}.plan(o, options)
	}
	return p, nil
}

type Options struct {
	Stretch
	// IsRedo takes back the latest undo, and not the session's work.
	IsRedo bool
	// Paths are canonical, and each selects what lies beneath it too. Nil selects every path.
	Paths []string
	// Force goes on in spite of conflicts.
	Force, DryRun bool
	// HeldAt, if not nil, returns the directory in which the store has what is held at a path.
	HeldAt func(canonical string) string
	// Progress, if not nil, is told how many steps are done.
	Progress func(done, all int)
}

// Action is what an undo does to a path.
type Action int

const (
	// Keep leaves the path as it is, for the reason in the outcome's Trouble.
	Keep Action = iota
	Restore
	Remove
	Rename
)

// Trouble is why a path is left as it is.
type Trouble struct {
	Reason string
	// IsConflict says that only Force lets the rest of the undo go on. IsFirm says that the path is left even then.
	IsConflict, IsFirm bool
}

// Outcome is a line of the plan.
type Outcome struct {
	Action Action
	// Path is renamed to To.
	Path, To string
	IsDir    bool
	Trouble  *Trouble
	// IsInherited says that the path comes back as someone else left it during the session.
	IsInherited    bool
	IsInRepository bool
	// IsHeld is for a caller to set, once it has replaced a path in the store by the one that it stands for.
	IsHeld bool
	// Versions are the saved copies, newest first, of what someone else had at the path and the session then replaced.
	// They leave out the one that is restored, or that the Trouble names.
	Versions []string
	// Git words what is taken back in the git directory Path.
	Git []string

	item       *item
	repository *repositoryPlan
}

type Result struct {
	Outcomes []Outcome
	// Since is the checkpoint that the undo goes back to.
	Since *format.Section
	// IsRefused says that nothing was changed, because of a conflict.
	IsRefused bool
	// IsGuessed says that the journal has no record of how the session left its files, so later changes pass for its
	// own.
	IsGuessed bool
}

// IsComplete reports whether every path was dealt with, other than the directories that hold someone else's files.
func (r *Result) IsComplete() bool {
	return !slices.ContainsFunc(r.Outcomes, func(o Outcome) bool { return o.Trouble != nil && o.Trouble.IsConflict })
}

// patience is how long a running session, or another undo, is waited for.
const patience = 10 * time.Second

// ErrEmpty says that the journal of a killed session has turned out to record no change, and has been removed.
var ErrEmpty = errors.New("the session changed nothing")

// open brings a journal up to date, and returns it with the turn at its log. Meanwhile a running session's changes
// wait.
func open(j *format.Journal) (*format.Log, *format.Outline, error) {
	if err := migrate.Migrate(j); err != nil {
		return nil, nil, err
	}
	// A session that has long been quiet has nothing to note, and may be suspended.
	if j.IsRunning() && time.Since(j.LastWritten()) < time.Second {
		channel.Settle(j.Store(), j.Session)
	}
	log, err := j.OpenLog(patience)
	if err != nil {
		return nil, nil, err
	}
	o, err := recorder.Recover(log)
	if o == nil || err != nil {
		log.Close()
		return nil, nil, cmp.Or(err, ErrEmpty)
	}
	return log, o, nil
}

// Read returns the outline of a journal that is up to date.
func Read(j *format.Journal) (*format.Outline, error) {
	log, o, err := open(j)
	if err == nil {
		log.Close()
	}
	return o, err
}

// ErrNoUndo refuses a redo.
var ErrNoUndo = errors.New("nothing of this session has been undone")

// Run plans an undo or a redo, and carries the plan out. If the context ends first, the same undo can be run again.
func Run(ctx context.Context, j *format.Journal, options Options) (*Result, error) {
	log, o, err := open(j)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	mark, p, err := begin(o, options)
	if err != nil {
		return nil, err
	}
	result := &Result{Outcomes: p.outcomes(), Since: o.Start(mark.Since)}
	result.IsRefused = !result.IsComplete() && !options.Force
	hasWork := slices.ContainsFunc(result.Outcomes, func(o Outcome) bool { return o.Action != Keep })
	last := lastOfUndos(o)
	p.isResumed = isUnfinished(last) && last.Kind == mark.Kind && last.Number == mark.Number
	// A redo that finds nothing to do is still noted, so that the next one goes further back.
	isIdleRedo := options.IsRedo && options.Paths == nil && result.IsComplete()
	summary, _ := j.Summary()
	result.IsGuessed = summary.IsLate && j.LacksFacts && !options.IsRedo
	if options.DryRun || result.IsRefused || !hasWork && !isIdleRedo && !p.isResumed {
		return result, nil
	}
	return result, carryOut(ctx, log, mark, p, result)
}

// begin returns the mark that starts an undo or a redo, and its plan.
func begin(o *format.Outline, options Options) (format.Mark, *plan, error) {
	undos := o.Undos()
	latest := slices.Max(append(slices.Collect(maps.Keys(undos)), 0))
	if options.IsRedo {
		if latest == 0 {
			return format.Mark{}, nil, ErrNoUndo
		}
		h, err := history.OfUndo(o, latest)
		if err != nil {
			return format.Mark{}, nil, err
		}
		return format.Mark{Kind: format.Redo, Number: latest, Since: undos[latest].Since}, newPlan(o, h, options), nil
	}
	last, highest := lastOfUndos(o), 0
	for _, s := range o.Sections {
		if !s.IsSessions() {
			highest = max(highest, s.Number)
		}
	}
	// An undo that was interrupted goes on under its number, so that one redo takes all of it back.
	if options.IsLast && isUnfinished(last) && last.Kind == format.Undo && last == o.Last() {
		options.Stretch = Stretch{Since: last.Since} // even if nothing but times is left of that part
	}
	p, err := options.plan(o, options)
	if err != nil {
		return format.Mark{}, nil, err
	} else if isUnfinished(last) && last.Kind == format.Undo && last.Since == p.Since {
		return format.Mark{Kind: format.Undo, Number: last.Number, Since: p.Since}, p, nil
	}
	return format.Mark{Kind: format.Undo, Number: highest + 1, Since: p.Since}, p, nil
}

// lastOfUndos returns the last section of an undo or a redo, or nil.
func lastOfUndos(o *format.Outline) *format.Section {
	for _, s := range slices.Backward(o.Sections) {
		if !s.IsSessions() {
			return s
		}
	}
	return nil
}

func isUnfinished(s *format.Section) bool { return s != nil && (s.Ending == nil || s.Ending.IsLate) }

func carryOut(ctx context.Context, log *format.Log, mark format.Mark, p *plan, result *Result) error {
	log.Store().MakeRoom()
	r, err := recorder.ForUndo(log)
	if err != nil {
		return err
	}
	defer r.Close()
	mark.Time = time.Now().UTC()
	if _, err := log.Append(mark); err != nil {
		return fmt.Errorf("cannot note the undo in the journal, so nothing was changed: %w", err)
	}
	p.keepBuildsHonest()
	a := newActor(p, r)
	stopped := a.run(ctx, fmt.Sprintf("contain %s: session %.8s", mark.Kind, log.Session))
	a.reportFailures(result)
	done := format.Mark{Kind: format.Done, IsLate: stopped != nil}
	done.IsWhole = stopped == nil && p.options.Paths == nil && result.IsComplete()
	done.IsForced = slices.ContainsFunc(p.chosen, func(it *item) bool { return it.isChosen && it.trouble != nil })
	_, err = log.Append(done)
	if summary, isSealed := log.Summary(); isSealed && err == nil {
		err = log.WriteSummary(summary)
	}
	return cmp.Or(stopped, err)
}

// reportFailures turns the outcomes that did not come about into troubles.
func (a *actor) reportFailures(result *Result) {
	fail := func(o *Outcome, err error) {
		o.Action, o.Trouble = Keep, &Trouble{Reason: err.Error(), IsConflict: true, IsFirm: true}
	}
	for i := range result.Outcomes {
		o := &result.Outcomes[i]
		if err := cmp.Or(a.failures[o.item], a.failures[o.repository]); err != nil {
			fail(o, err)
		}
		delete(a.failures, o.item)
	}
	for key, err := range a.failures {
		if it, isItem := key.(*item); isItem && (it.isListed || a.aside[it.Slot]) {
			o := Outcome{Path: it.Path(), IsDir: it.Is.IsDir()}
			fail(&o, err)
			result.Outcomes = append(result.Outcomes, o)
		}
	}
}
