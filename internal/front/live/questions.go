package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/report"
)

type question struct {
	record  esauth.Record
	ctx     context.Context
	decline context.CancelFunc
}

// Ask keeps a question open until the user declines it or it ends. The user says yes by an addition, which ends it.
func (s *Server) Ask(ctx context.Context, r esauth.Record) bool {
	r.Observation.Argv = clip(r.Observation.Argv)
	q := &question{record: r}
	q.ctx, q.decline = context.WithCancel(ctx)
	defer q.decline()
	s.mu.Lock()
	s.questions = append(s.questions, q)
	announce, id, start := s.announce, s.summary.ID, s.start
	s.mu.Unlock()
	if deadline, _ := ctx.Deadline(); announce != nil {
		go func() {
			notice := fmt.Sprintf("contain: %s waits %s for %s; to answer, run contain allow --session %s",
				report.Escape(r.Process.Name), time.Until(deadline).Round(time.Second), report.QuoteAll(r.Policy.Flags), ShortID(id))
			if caution := advice.NewSite(start, nil).Caution(r); caution != "" {
				notice += " (caution: " + caution + ")"
			}
			announce(notice)
		}()
	}
	<-q.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.questions = slices.DeleteFunc(s.questions, func(other *question) bool { return other == q })
	return false
}

// ShortID is enough of an id to type.
func ShortID(id string) string { return id[:min(len(id), 8)] }

func (s *Server) waiting() []*question {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.questions)
}

func (s *Server) decline(flags []string) {
	for _, q := range s.waiting() {
		if slices.Equal(q.record.Policy.Flags, flags) {
			q.decline()
		}
	}
}

// OnQuestion implements terminal.Prompter.
func (s *Server) OnQuestion(announce func(notice string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announce = announce
}

// IsWaiting implements terminal.Prompter.
func (s *Server) IsWaiting() bool { return len(s.waiting()) > 0 }

// Prompt implements terminal.Prompter.
func (s *Server) Prompt(d *terminal.Dialog) {
	site := advice.NewSite(s.start, nil)
	for _, q := range s.waiting() {
		choice := site.ChoiceFor(q.record)
		isOpen := func() bool { return q.ctx.Err() == nil }
		text := "contain: the command waits for your answer\n\n" + choice.String() + "\n" + Keys + "  Esc: later\n"
		switch key := d.Ask(text, "yan", isOpen); {
		case key == 0 && isOpen():
			return
		case key == 0:
		default:
			if err := Answer(local{s}, s.describe(), choice, key); err != nil {
				d.Ask("contain: "+report.Escape(err.Error())+"\n\nEnter: go on\n", "\r", func() bool { return true })
			}
		}
	}
}

// local is the session of this very process.
type local struct{ *Server }

func (l local) Apply(c Change) (esauth.Change, error) { return l.Change(c) }

func (l local) Decline(flags []string) error {
	l.decline(flags)
	return nil
}
