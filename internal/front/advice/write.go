package advice

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/journal/recorder"
)

// maxPasted flags are as many as anyone would read.
const maxPasted = 60

type Format struct {
	// Prefix starts each heading and note.
	Prefix string
	// IsWhole lists every denial, even after a success.
	IsWhole bool
}

// Write prints the report, which is nothing if there is nothing to say.
func (r *Report) Write(w io.Writer, format Format) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sessions) == 0 {
		return nil // it never started
	}
	denials := withoutLooks(r.denials())
	hasNotes := r.end.Ended != nil || r.end.Limit != "" || hasChanges(r.end.Changes) || r.end.Overlay != nil ||
		slices.ContainsFunc(r.start.Settings, isWithheld)
	if len(denials) == 0 && !hasNotes && !r.hasFailed() {
		return nil
	}
	site := r.site()
	all, o := r.choose(site.remedies(denials))
	notes := r.notes(all, o)
	isOfFullJournal := func(x *remedy) bool { return strings.HasSuffix(x.reason, recorder.ErrFull.Error()) }
	isFull := slices.ContainsFunc(all, isOfFullJournal)
	if isFull {
		notes = append(notes, note{text: "--journal-limit SIZE lets the journal grow further"})
	}

	var text strings.Builder
	isLearning := r.start.Mode == string(plan.Learn)
	isLoud := func(x *remedy) bool { return x.tier < passable || !x.isBlocked }
	pasted := all
	if !o.hasFailed && !format.IsWhole {
		pasted = slices.DeleteFunc(slices.Clone(all), func(x *remedy) bool { return !isLoud(x) })
	}
	dropped := r.dropped[urgent] + r.dropped[sensitive] + r.dropped[passable]
	if len(pasted) > 0 {
		site.writeSections(&text, format, all, dropped)
	} else if len(all) > 0 {
		count := report.Count(len(all)+dropped, "operation") + " blocked" + qualify(all)
		text.WriteString(format.Prefix + count + ", and the command did without; --report lists them\n")
	}
	var flags []Flag
	for _, x := range pasted {
		flags = append(flags, x.paste...)
	}
	for _, n := range notes {
		text.WriteString(format.Prefix + n.text + "\n")
		flags = append(flags, n.paste...)
	}
	if !isLearning {
		writePaste(&text, format, fewest(flags), o.hasFailed && len(all) > 0 && !isFull)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// hasFailed is true of a log that has no end record, too.
func (r *Report) hasFailed() bool { return r.end.Status == nil || *r.end.Status != 0 }

// wasStopped reports whether a timeout or the user ended the command.
func (r *Report) wasStopped() bool {
	const hangUp, interrupt, terminate = 129, 130, 143
	return r.end.Status != nil && slices.Contains([]int{job.StatusTimeout, hangUp, interrupt, terminate}, *r.end.Status)
}

// choose ranks the remedies. It keeps the probes only if nothing else explains a failure.
func (r *Report) choose(all []*remedy) ([]*remedy, outcome) {
	isSpare := func(x *remedy) bool { return x.tier == probe }
	o := outcome{hasFailed: r.hasFailed()}
	if r.site().hasHosts() {
		// Clients open such sockets to choose among a host's addresses.
		all = slices.DeleteFunc(all, func(x *remedy) bool { return isSpare(x) && x.target == "UDP" })
	}
	o.isExplained = r.end.Limit != "" || slices.ContainsFunc(all, func(x *remedy) bool { return !isSpare(x) })
	if o.isExplained || !o.hasFailed || r.wasStopped() || r.unreached() != nil {
		all = slices.DeleteFunc(all, isSpare)
	}
	isOfNetwork := func(x *remedy) bool { return x.operation == esauth.Connect && x.path == "" }
	o.triedNetwork = r.unreached() != nil || slices.ContainsFunc(all, isOfNetwork)
	rank(all)
	return all, o
}

func (r *Report) unreached() []esauth.Unreached {
	return append(slices.Clone(r.end.Unreached), r.unreachedByChildren...)
}

func (r *Report) notes(all []*remedy, o outcome) (notes []note) {
	site := r.site()
	ofFiles := append(site.changeNotes(r.end.Changes), site.overlayNotes(r.end.Overlay)...)
	if r.wasStopped() {
		return slices.Concat(site.limitNotes(r.end.Limit), ofFiles)
	}
	if o.hasFailed {
		notes = append(unreachedNotes(r.unreached()), site.domainNotes(all)...)
		if flags, names := site.programsAhead(all); flags != nil {
			notes = append(notes, note{"the script also runs " + report.Escape(strings.Join(names, ", ")), flags})
		}
	}
	return slices.Concat(site.limitNotes(r.end.Limit), notes, site.variableNotes(o), site.descriptorNotes(o),
		endedNotes(r.end.Ended), ofFiles)
}

func writePaste(text *strings.Builder, format Format, flags []Flag, isOwed bool) {
	if slices.Contains(flags, Flag{Name: projectFlag}) {
		// -P includes these flags.
		flags = slices.DeleteFunc(flags, func(f Flag) bool {
			isIncluded := f.Name == ProfileFlag && isAmong(f.Value, "git guard environment")
			return isIncluded || f.Name == LoopbackFlag || f == Flag{PrivateFlag, "/tmp"}
		})
	}
	place := func(f Flag) int { return -slices.Index([]string{ProfileFlag, projectFlag}, f.Name) }
	slices.SortStableFunc(flags, func(a, b Flag) int { return place(a) - place(b) })
	if len(flags) > maxPasted {
		count := report.Count(len(flags)-maxPasted, "flag")
		text.WriteString(format.Prefix + "the next line leaves out " + count + "; contain learn writes a profile\n")
		flags = flags[:maxPasted]
	}
	if len(flags) > 0 {
		text.WriteString("to allow: " + quote(flags...) + "\n")
	} else if isOwed {
		text.WriteString(format.Prefix + "there is nothing to paste: no flag allows this safely\n")
	}
}

func hasChanges(c *esauth.Changes) bool {
	return c != nil && c.Added+c.Modified+c.Deleted+c.Renamed+c.Directories+len(c.Git) > 0
}

func (s *Site) changeNotes(c *esauth.Changes) []note {
	if !hasChanges(c) {
		return nil
	}
	text := report.Changes(c)
	if len(c.Runnable) > 0 {
		text += "; may later run outside: " + strings.Join(s.inProject(c.Runnable), ", ")
	}
	notes := []note{{text: text + "; see contain changes, or contain undo"}}
	if len(c.Committed) > 0 {
		notes = append(notes, note{text: "the session's commits change " + s.somePaths(c.Committed) +
			", which a checkout or merge outside would write with no contain accept"})
	}
	return notes
}

// Blocked is one of the report's denials, for a program to read.
type Blocked struct {
	Operation esauth.Operation `json:"operation"`
	Target    string           `json:"target"`
	// Flags would allow it. They are empty if none can, and Risk says what else they would expose.
	Flags   []string `json:"flags"`
	Risk    string   `json:"risk,omitempty"`
	Program string   `json:"program"`
	Reason  string   `json:"reason"`
}

// Blocked returns what the whole report lists as blocked, in its order.
func (r *Report) Blocked() (list []Blocked) {
	r.mu.Lock()
	defer r.mu.Unlock()
	denials := withoutLooks(r.denials())
	if len(denials) == 0 {
		return nil
	}
	all, _ := r.choose(r.site().remedies(denials))
	for _, x := range all {
		b := Blocked{Operation: x.operation, Target: cmp.Or(x.target, x.path, x.call), Flags: wordsOf(x.flags)}
		b.Program, b.Reason = x.process.Name, x.reason
		if x.risk != nil {
			b.Risk = x.risk.Exposes
		} else if hasFlag(x.flags, unguardFlag) {
			b.Risk = report.CautionFor(x.guard)
		}
		if x.isBlocked {
			list = append(list, b)
		}
	}
	return list
}
