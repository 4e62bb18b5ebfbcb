// Package report tells the user what was denied, and which flag would allow it.
package report

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// WouldDeny is what a denial is called when nothing enforced it.
const WouldDeny = "Observed — Policy Would Deny"

const (
	maxLines    = 15
	maxName     = 160     // characters of a path
	maxDistinct = 100_000 // operations that are told apart; past it each counts as new
)

// Report gathers the denials of one session.
type Report struct {
	home string

	mu       sync.Mutex
	sessions map[string]bool // whose denials the user's flags can lift
	seed     maphash.Seed
	seen     map[uint64]bool

	blocked, observed section
}

type section struct {
	total, unlisted int
	lines           []*line
}

// line is the denials of one kind that one remedy would lift.
type line struct {
	operation       esauth.Operation
	remedy          string
	target, program string
	others          int
	// guard is the one that refused, if one did, and reason is its own.
	guard  esauth.Guard
	reason string
}

// New returns an empty report, which writes home as ~.
func New(home string) *Report {
	return &Report{home: home, sessions: map[string]bool{}, seed: maphash.MakeSeed(), seen: map[uint64]bool{}}
}

// Add takes any record of the session or of its descendants.
func (r *Report) Add(record esauth.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record.Type == esauth.StartRecord && (len(r.sessions) == 0 || record.Children && r.sessions[record.Parent]) {
		r.sessions[record.Session] = true
	}
	// What a child session denies of its own accord is for its launcher to report.
	if record.Observation.Routine || !r.sessions[record.Policy.DeniedBy] {
		return
	}
	s := &r.observed
	if record.Enforcement.Outcome == esauth.Blocked {
		s = &r.blocked
	}
	op, remedy := record.Observation.Operation, remedyOf(record)
	target, via := r.targetOf(record.Observation)
	key := maphash.String(r.seed, string(op)+string(record.Enforcement.Outcome)+target+"\x00"+remedy)
	if r.seen[key] {
		return
	}
	if len(r.seen) < maxDistinct {
		r.seen[key] = true
	}
	program := Escape(cmp.Or(record.Process.Name, "?"))
	s.add(line{operation: op, remedy: remedy, target: target + via, program: program, guard: record.Policy.Guard, reason: record.Policy.Reason})
}

func (s *section) add(l line) {
	s.total++
	for _, other := range s.lines {
		if other.operation == l.operation && other.remedy == l.remedy {
			other.others++
			return
		}
	}
	// Many programs stat a file and then use it. The use is the more telling.
	for _, other := range s.lines {
		if other.remedy == l.remedy && other.target == l.target && (other.operation == esauth.MetadataRead || l.operation == esauth.MetadataRead) {
			if other.operation == esauth.MetadataRead {
				other.operation = l.operation
			}
			s.total--
			return
		}
	}
	if len(s.lines) == maxLines {
		s.unlisted++
		return
	}
	s.lines = append(s.lines, &l)
}

func remedyOf(record esauth.Record) string {
	p := record.Policy
	switch {
	case p.Flags != nil:
		return QuoteAll(p.Flags)
	case record.Observation.Operation == esauth.Unknown && strings.HasPrefix(p.Reason, "no facet"):
		return "(cannot be granted)"
	}
	return "(" + Escape(p.Reason) + ")"
}

// targetOf names what was denied, and how the program spelled it if a symlink
// makes that another name.
func (r *Report) targetOf(o esauth.Observation) (target, via string) {
	resource := o.Resource
	switch {
	case o.Operation == esauth.Execute && len(o.Argv) > 0:
		target = Escape(shorten(o.Argv[0], maxName))
		if file := resource.CanonicalPath.Value; path.Base(file) != path.Base(o.Argv[0]) && resource.Symlinks.Value == "none" {
			via = " (" + r.name(file) + ")"
		}
	case resource.CanonicalPath.Value != "":
		target = r.name(resource.CanonicalPath.Value)
		if resource.NormalizedPath.Value != resource.CanonicalPath.Value && resource.Symlinks.Value != "none" {
			via = " (via " + r.name(resource.RequestedPath.Value) + ")"
		}
		if to := o.Destination.CanonicalPath.Value; to != "" {
			target, via = target+via+" to "+r.name(to), ""
		}
	case o.Target != "":
		target = Escape(shorten(o.Target, maxName))
	default:
		target = o.Call
	}
	return target, via
}

func (r *Report) name(file string) string {
	if r.home != "" && r.home != "/" && resolve.Within(file, r.home) {
		file = "~" + file[len(r.home):]
	}
	return shorten(Escape(file), maxName)
}

// Write prints the report, which is nothing if nothing was denied.
func (r *Report) Write(w io.Writer, prefix string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocked.write(w, prefix+Count(r.blocked.total, "operation")+" blocked")
	r.observed.write(w, prefix+Count(r.observed.total, "operation")+": "+WouldDeny)
}

func (s *section) write(w io.Writer, heading string) {
	if s.total == 0 {
		return
	}
	var rows, text strings.Builder
	table := tabwriter.NewWriter(&rows, 0, 0, 2, ' ', 0)
	for _, l := range s.lines {
		target := l.target
		if l.others > 0 {
			target += fmt.Sprintf(" and %d more", l.others)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", l.operation, target, l.program, l.remedy)
	}
	_ = table.Flush()
	text.WriteString(heading + "\n")
	var cautions []string
	for i, row := range slices.Collect(strings.Lines(rows.String())) {
		text.WriteString(row)
		if l := s.lines[i]; l.guard != (esauth.Guard{}) {
			fmt.Fprintf(&text, "    %s (%s)\n", Escape(l.reason), nameOfGuard(l.guard))
			cautions = append(cautions, cautionFor(l.guard))
		}
	}
	if s.unlisted > 0 {
		fmt.Fprintf(&text, "  and %d more; --audit FILE records them all\n", s.unlisted)
	}
	slices.Sort(cautions)
	for _, caution := range slices.Compact(cautions) {
		fmt.Fprintf(&text, "  Caution: %s.\n", caution)
	}
	_, _ = io.WriteString(w, text.String())
}
