package sessions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/logs"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/live/ask"
	"github.com/contain/contain/internal/room/live/control"
	"github.com/contain/contain/internal/room/live/prompt"
)

// Server opens a session to its user. It passes the session's records to the channel, and is the prompt.Prompter for
// the session's questions.
type Server struct {
	// Change has the supervisor change the session's grant.
	Change func(Change) (esauth.Change, error)
	Warn   func(option.Message)

	channel  control.Server
	start    atomic.Pointer[esauth.Record]
	announce atomic.Pointer[func(notice string)]
}

// Add takes each record of the session. The first record opens the channel.
func (s *Server) Add(r esauth.Record) {
	if s.start.Load() != nil {
		s.channel.Add(r)
		return
	}
	s.start.Store(new(r))
	config := control.Config{Apply: s.Change, StateDir: project.States(), Project: project.Root(r.Dir)}
	isFromBundle := func(g esauth.Granted) bool { return g.Origin == profile.Bundle }
	config.LoadsAdditions = slices.ContainsFunc(r.Grant, isFromBundle)
	if err := s.channel.Open(r, config); err != nil {
		s.Warn(option.Sprintf("the session cannot be listed or widened: %v", err))
	}
}

// Close must follow the last record.
func (s *Server) Close() { s.channel.Close() }

// started returns the start record, which is empty if a question has overtaken it.
func (s *Server) started() esauth.Record { return *cmp.Or(s.start.Load(), new(esauth.Record)) }

// Ask announces a question and waits for its end. Ask always returns false, since a yes arrives as an addition.
func (s *Server) Ask(ctx context.Context, r esauth.Record) bool {
	deadline, _ := ctx.Deadline()
	s.channel.Ask(ctx, r, func() {
		if announce := s.announce.Load(); announce != nil && *announce != nil {
			go func() { (*announce)(s.notice(r, time.Until(deadline))) }()
		}
	})
	return false
}

func (s *Server) notice(r esauth.Record, wait time.Duration) string {
	start, program := s.started(), report.Escape(r.Process.Name)
	text := fmt.Sprintf("contain: %s waits %s for %s; to answer, run contain allow --session %s",
		program, max(wait.Round(time.Second), time.Second), report.QuoteAll(r.Policy.Flags), ShortID(start.Session))
	if caution := advice.NewSite(start, nil).Caution(r); caution != "" {
		text += " (caution: " + caution + ")"
	}
	return text
}

// Interceptor returns what puts the session's questions to the user at the command's terminal.
func (s *Server) Interceptor() terminal.Interceptor { return prompt.New(s) }

// OnQuestion sets the function that shows a notice for each new question.
func (s *Server) OnQuestion(announce func(notice string)) { s.announce.Store(&announce) }

func (s *Server) IsWaiting() bool { return len(s.channel.Questions()) > 0 }

// Prompt asks the open questions in turn, until the user puts one off.
func (s *Server) Prompt(d *prompt.Dialog) {
	site := advice.NewSite(s.started(), nil)
	for _, q := range s.channel.Questions() {
		choice := site.ChoiceFor(q.Record)
		text := "contain: the command waits for your answer\n\n" + choice.String() + "\n" + Keys + "  Esc: later\n"
		switch key := d.Ask(text, "yan", q.IsOpen); {
		case key == 0 && q.IsOpen():
			return
		case key == 0:
		default:
			if err := Answer(&s.channel, s.channel.Summary(), choice, key); err != nil {
				d.Ask("contain: "+report.Escape(err.Error())+"\n\nEnter: go on\n", "\r", func() bool { return true })
			}
		}
	}
}

// Keys are the answers to a choice.
const Keys = "y: for this session  a: always  n: no"

type Target interface {
	Apply(Change) (esauth.Change, error)
	Decline(flags []string) error
}

// Choices returns the questions that wait, and then the denials so far that no addition covers, ranked as in the
// report.
func Choices(s Session) (choices []advice.Choice, err error) {
	log, err := s.Log(false)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	denials := advice.New(nil)
	_, err = logs.Read(log, func(_ *logs.Entry, line []byte) error {
		var r esauth.Record
		err := json.Unmarshal(line, &r)
		denials.Add(r)
		return err
	})
	for _, r := range s.Waiting {
		choices = append(choices, denials.Site().ChoiceFor(r))
	}
	for _, c := range denials.Choices(s.Additions, s.Unguarded) {
		isSame := func(other advice.Choice) bool { return slices.Equal(c.Flags, other.Flags) }
		if c.Flags == nil || !slices.ContainsFunc(choices, isSame) {
			choices = append(choices, c)
		}
	}
	return choices, err
}

// CanTake reports whether a running session can be given a choice's flags.
func CanTake(c advice.Choice) bool {
	_, ok := ask.ChangeFor(c.Operation, c.Flags)
	return ok
}

// Answer does what one of Keys says.
func Answer(t Target, s Summary, c advice.Choice, key byte) error {
	if key == 'n' {
		return t.Decline(c.Flags)
	}
	change, _ := ask.ChangeFor(c.Operation, c.Flags)
	done, err := t.Apply(change)
	if err == nil && key == 'a' {
		if _, err = profile.SaveAdditions(s.Project, done.Specs, done.Unguard); err != nil {
			err = fmt.Errorf("it holds for this session, but was not saved: %w", err)
		}
	}
	return err
}

// ChangeFor returns the change that would allow a call which waits for an answer.
func ChangeFor(r esauth.Record) Change {
	change, _ := ask.ChangeFor(r.Observation.Operation, r.Policy.Flags) // only such a call is asked about
	return change
}
