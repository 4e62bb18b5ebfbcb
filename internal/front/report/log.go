package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/logs"
)

func WriteSummary(w io.Writer, summary *logs.Summary) error {
	table := NewTable(w)
	if len(summary.Sessions) == 0 {
		fmt.Fprintln(table, "no records")
	}
	for i, s := range summary.Sessions {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, sessionHeading(s))
		for _, op := range slices.Sorted(maps.Keys(s.Operations)) {
			fmt.Fprintf(table, "  %s\t%s\n", Escape(string(op)), tallyText(s.Operations[op]))
		}
		for _, c := range s.Changes {
			fmt.Fprintf(table, "  %s\t%s\n", Escape(string(c.Action)), Changed(c))
		}
		if s.Lost > 0 {
			fmt.Fprintf(table, "  %s lost\n", Count(s.Lost, "record"))
		}
	}
	return table.Flush()
}

func sessionHeading(s *logs.SessionSummary) string {
	heading := "session " + Escape(s.Session)
	if s.Parent != "" {
		heading += " in " + Escape(s.Parent)
	}
	if !s.Started.IsZero() {
		heading += ", " + s.Started.Local().Format(time.DateTime)
	}
	if s.Status != nil {
		heading += fmt.Sprintf(", status %d", *s.Status)
	} else if s.Session != logs.OtherSessions {
		heading += ", no end record"
	}
	if s.Command != nil {
		heading += ": " + QuoteAll(s.Command)
	}
	return heading
}

func tallyText(t *logs.Tally) string {
	counts := []uint64{t.Allowed, t.Blocked, t.WouldDeny, t.NotGoverned}
	return nonZero(counts, "allowed", "blocked", WouldDeny, "not governed")
}

// Changed names what a change adds or takes back, as arguments.
func Changed(c esauth.Change) string {
	words := slices.Clone(c.Specs)
	for _, pattern := range c.Unguard {
		words = append(words, "--unguard", pattern)
	}
	return QuoteAll(words)
}

// Line puts a decision or a change on one line.
func Line(e *logs.Entry) string {
	head := e.Time.Local().Format(time.DateTime) + "  " + e.Session
	if c := e.Change; c != nil {
		by := "the user"
		if c.Action == esauth.Admitted {
			by = "the domain " + c.Domain
		}
		return Escape(fmt.Sprintf("%s  %-18s  %s  by %s", head, c.Action, Changed(*c), by))
	}
	o, what := e.Observation, string(e.Enforcement.Outcome)
	if e.Policy.Decision == esauth.Deny && e.Enforcement.Outcome != esauth.Blocked {
		what = WouldDeny
	}
	if e.Policy.Guard != (esauth.Guard{}) {
		what += " by " + NameOfGuard(e.Policy.Guard)
	}
	target := cmp.Or(o.Target, o.Resource.CanonicalPath.Value, o.Call)
	return Escape(fmt.Sprintf("%s  %-18s  %s  %s  %s", head, o.Operation, target, e.Process.Name, what))
}
