package advice

import (
	"cmp"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/report"
)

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
