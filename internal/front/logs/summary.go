package logs

import (
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
)

const (
	// maxSessions are listed one by one.
	maxSessions = 2000
	// OtherSessions is the id under which the sessions past maxSessions are totalled.
	OtherSessions = "(other sessions)"
	maxCommand    = 512 // bytes kept of each command line
	maxChanges    = 64
	maxOperations = 64 // above the number of operations that exist
)

// Summary totals a log by session and operation, in bounded memory.
type Summary struct {
	Sessions []*SessionSummary `json:"sessions"`
	// TornLines is how many lines were not whole records.
	TornLines int `json:"torn_lines"`

	byID map[string]*SessionSummary
}

type SessionSummary struct {
	Session string    `json:"session"`
	Parent  string    `json:"parent,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Command []string  `json:"command,omitempty"`
	// Status is absent if the log has no end record for the session.
	Status     *int                        `json:"status,omitempty"`
	Lost       uint64                      `json:"lost"`
	Operations map[esauth.Operation]*Tally `json:"operations"`
	Changes    []esauth.Change             `json:"changes,omitempty"`
}

type Tally struct {
	Allowed uint64 `json:"allowed"`
	Blocked uint64 `json:"blocked"`
	// WouldDeny are denials that nothing enforced.
	WouldDeny   uint64 `json:"would_deny"`
	NotGoverned uint64 `json:"not_governed"`
}

func NewSummary() *Summary {
	return &Summary{Sessions: []*SessionSummary{}, byID: map[string]*SessionSummary{}}
}

func (s *Summary) Add(e *Entry) {
	session := s.session(e)
	switch {
	case e.Type == esauth.DecisionRecord:
		session.count(e)
	case e.Change != nil && e.Change.Action != esauth.Admitted && len(session.Changes) < maxChanges:
		session.Changes = append(session.Changes, *e.Change)
	case e.Type == esauth.EndRecord:
		session.Lost += e.Counts.Lost
		if session.Session == e.Session {
			session.Status = e.Status
		}
	case e.Type == esauth.StartRecord && session.Session == e.Session:
		session.Started, session.Command = e.Time, clip(e.Command)
	}
}

func (s *Summary) session(e *Entry) *SessionSummary {
	id, parent := e.Session, e.Parent
	if s.byID[id] == nil && len(s.byID) >= maxSessions {
		id, parent = OtherSessions, ""
	}
	if s.byID[id] == nil {
		s.byID[id] = &SessionSummary{Session: id, Parent: parent, Operations: map[esauth.Operation]*Tally{}}
		s.Sessions = append(s.Sessions, s.byID[id])
	}
	return s.byID[id]
}

func (s *SessionSummary) count(e *Entry) {
	op := e.Observation.Operation
	if s.Operations[op] == nil && len(s.Operations) >= maxOperations {
		op = esauth.Unknown
	}
	if s.Operations[op] == nil {
		s.Operations[op] = new(Tally)
	}
	switch tally := s.Operations[op]; {
	case e.Policy.Decision == esauth.Allow:
		tally.Allowed++
	case e.Policy.Decision != esauth.Deny:
		tally.NotGoverned++
	case e.Enforcement.Outcome == esauth.Blocked:
		tally.Blocked++
	default:
		tally.WouldDeny++
	}
}

func clip(command []string) []string {
	size := 0
	for i, word := range command {
		if size += len(word) + 1; size > maxCommand {
			head := strings.ToValidUTF8(word[:max(0, len(word)-size+maxCommand)], "")
			return append(slices.Clone(command[:i]), head+"…")
		}
	}
	return command
}
