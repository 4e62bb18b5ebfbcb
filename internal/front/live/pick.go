package live

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/logs"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/room/live/ask"
)

// Keys are the answers to a choice.
const Keys = "y: for this session  a: always  n: no"

// Target is a session that can be answered.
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
