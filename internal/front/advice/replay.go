package advice

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/logs"
	"github.com/contain/contain/internal/front/report"
)

// maxOpen runs may overlap in a log. Past that, the oldest is reported as it stands.
const maxOpen = 256

// Replay prints the closing report of each run in a log, when that run ends.
type Replay struct {
	Out    io.Writer
	Format Format
	Filter logs.Filter
	// NamesRuns puts a heading above each report. Without it, there are headings only if there are several reports.
	NamesRuns bool

	open []*run
	held []string // the heading and the text of the first report
}

// run is a session's report, and the ids of that session and its descendants.
type run struct {
	*Report
	family map[string]bool
}

// Add takes each record of the log, in turn.
func (p *Replay) Add(e *logs.Entry, line []byte) error {
	isDecision := e.Type == esauth.DecisionRecord
	if isDecision && (e.Policy.Decision != esauth.Deny || !p.Filter.HasDecision(e)) {
		return nil
	}
	var record esauth.Record
	if err := json.Unmarshal(line, &record); err != nil {
		return fmt.Errorf("a record of session %s is not valid: %w", e.Session, err)
	}
	hasRun := false
	for _, r := range p.open {
		if r.family[record.Session] || r.family[record.Parent] {
			r.family[record.Session], hasRun = true, true
			r.Add(record)
		}
	}
	if !hasRun && record.Type != esauth.EndRecord {
		p.begin(record)
	}
	if len(p.open) > maxOpen {
		return p.finish(0)
	}
	i := slices.IndexFunc(p.open, func(r *run) bool { return r.start.Session == record.Session })
	if i >= 0 && record.Type == esauth.EndRecord {
		return p.finish(i)
	}
	return nil
}

// begin makes up the start record if that was torn.
func (p *Replay) begin(first esauth.Record) {
	start := first
	if first.Type != esauth.StartRecord {
		start = esauth.Record{Type: esauth.StartRecord, Session: cmp.Or(first.Policy.DeniedBy, first.Session)}
	}
	if !p.Filter.HasSession(start.Session) {
		return
	}
	r := &run{New(nil), map[string]bool{start.Session: true, first.Session: true}}
	r.Add(start)
	if first.Type != esauth.StartRecord {
		r.Add(first)
	}
	p.open = append(p.open, r)
}

func (p *Replay) finish(i int) error {
	r := p.open[i]
	p.open = slices.Delete(p.open, i, i+1)
	var text strings.Builder
	if err := r.Write(&text, p.Format); err != nil || text.Len() == 0 {
		return err
	}
	command := report.Shorten(report.QuoteAll(r.start.Command), maxName)
	heading := fmt.Sprintf("session %s: %s\n", report.Escape(r.start.Session), command)
	if !p.NamesRuns && p.held == nil {
		p.held = []string{heading, text.String()}
		return nil
	}
	_, err := io.WriteString(p.Out, strings.Join(p.held, "")+heading+text.String())
	p.held, p.NamesRuns = nil, true
	return err
}

// Close reports the runs that have no end record.
func (p *Replay) Close() error {
	for len(p.open) > 0 {
		if err := p.finish(0); err != nil {
			return err
		}
	}
	if p.held == nil {
		return nil
	}
	_, err := io.WriteString(p.Out, p.held[1])
	return err
}
