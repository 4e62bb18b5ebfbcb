package logs

import (
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// Filter selects the records that have one of the values of each list. An empty list selects all.
type Filter struct {
	Sessions   []string // prefixes of ids
	Operations []string
	Decisions  []string
	Outcomes   []string
	Programs   []string
	Paths      []string // canonical; each selects what lies beneath it too
	NoProbes   bool
}

// Matches reports whether a record is selected. Start and end records are selected by their session alone. Any filter
// on decisions leaves out the changes.
func (f Filter) Matches(e *Entry) bool {
	filtersDecisions := len(f.Operations)+len(f.Decisions)+len(f.Outcomes)+len(f.Programs)+len(f.Paths) > 0
	if e.Type == esauth.ChangeRecord && filtersDecisions {
		return false
	}
	return f.HasSession(e.Session) && (e.Type != esauth.DecisionRecord || f.HasDecision(e))
}

func (f Filter) HasSession(id string) bool {
	isPrefix := func(prefix string) bool { return strings.HasPrefix(id, prefix) }
	return len(f.Sessions) == 0 || slices.ContainsFunc(f.Sessions, isPrefix)
}

// HasDecision reports whether a decision is selected, whichever its session.
func (f Filter) HasDecision(e *Entry) bool {
	has := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	holdsFile := func(dir string) bool { return resolve.Within(e.Observation.Resource.CanonicalPath.Value, dir) }
	return has(f.Operations, string(e.Observation.Operation)) && has(f.Decisions, string(e.Policy.Decision)) &&
		has(f.Outcomes, string(e.Enforcement.Outcome)) && has(f.Programs, e.Process.Name) &&
		(len(f.Paths) == 0 || slices.ContainsFunc(f.Paths, holdsFile)) && (!f.NoProbes || !e.Observation.Routine)
}
