// Package inquiry has the questions about operations that nobody is waiting on: what would be decided, and what was refused.
package inquiry

import (
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
)

// Question is what a contained process asks of its own session. Nothing in it is to be trusted.
type Question struct {
	// Since leaves out the denials before it.
	Since time.Time `json:",omitzero"`
	// Operation, if set, is one to judge. The other fields go with it.
	Operation       esauth.Operation `json:",omitempty"`
	Targets         job.Texts        `json:",omitempty"`
	Dir, SearchPath job.Text         `json:",omitempty"`
	// PID is the process whose view of /proc applies.
	PID int `json:",omitempty"`
}

// Cautioner takes the start record of an outermost session, and returns a function that gives the caution for a denial's flags,
// or "". Unless mayLook is set, the caution must not depend on the files that the denial is about.
type Cautioner func(start esauth.Record, mayLook bool) func(event.Told) string

// Answer shows nothing that the session's grant hides.
type Answer struct {
	Session string
	// Live is the id of the session that the user can widen, if that would reach the one who asks.
	Live string `json:",omitempty"`
	// Recent are the latest denials, oldest first, unless the question has an operation.
	Recent []event.Told `json:",omitempty"`
	// For an operation, one of these is set.
	Allowed *esauth.Policy `json:",omitempty"`
	Denied  *event.Told    `json:",omitempty"`
}
