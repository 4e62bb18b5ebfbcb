package advice

import (
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/report"
)

// Choice is a line of the report, for the user to pick while the session runs.
type Choice struct {
	Operation esauth.Operation
	// Flags are nil if none would help.
	Flags []string
	// Caution says why the flags are risky, and names the safe way. It is empty for flags with no risk.
	Caution string
	// IsWaiting says that a call waits for the answer.
	IsWaiting bool

	text string
}

// String is one or more whole lines, safe to print.
func (c Choice) String() string { return c.text }

// Site needs the start record to have been added.
func (r *Report) Site() *Site { return r.site() }

// ChoiceFor takes a call that waits. The call's flags are not folded, since it waits for exactly those.
func (s *Site) ChoiceFor(record esauth.Record) Choice {
	r := &remedy{denial: denialOf(record)}
	if r.risk = s.firstRisk(r.flags, r.object()); r.risk != nil {
		r.advice = r.risk.Advice
	}
	c := s.choiceOf(&line{remedy: r, fix: r.fix()})
	c.IsWaiting = true
	return c
}

// Choices leaves out what the additions cover. It offers no profile, since none can be added to a running session.
func (r *Report) Choices(specs, unguarded []string) (choices []Choice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	added, _ := grant.Parse(specs...)
	covers := func(facet grant.Facet) bool { return added.Covers(grant.New(facet)) }
	isLacking := func(f Flag) bool {
		isAdded := f.Name == GrantFlag && (covers(f.Facet()) || covers(r.site().Steady(f.Facet())))
		return !isAdded && !slices.Contains(unguarded, f.Value)
	}
	denials := slices.DeleteFunc(withoutLooks(r.denials()), func(d *denial) bool {
		return d.tier == probe || d.flags != nil && !slices.ContainsFunc(d.flags, isLacking)
	})
	site := r.site()
	site.isRunning = true
	all := site.remedies(denials)
	rank(all)
	lines, _ := linesOf(all, false)
	for _, l := range lines {
		choices = append(choices, site.choiceOf(l))
	}
	return choices
}

func (s *Site) choiceOf(l *line) Choice {
	c := Choice{Operation: l.operation, Caution: l.risk.caution(), text: s.row(l, "  ")}
	for _, flag := range l.flags {
		c.Flags = append(c.Flags, flag.Name, flag.Value)
	}
	if l.isGuarded() {
		c.Caution = report.CautionFor(l.guard)
		c.text += l.guardLine() + "    Caution: " + c.Caution + ".\n"
	} else if l.advice != "" {
		c.text += "    " + l.advice + "\n"
	}
	return c
}
