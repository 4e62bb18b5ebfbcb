// Package inquiry answers a session's questions about itself: what it was refused, and what would be decided.
//
// The room can tell, and never allow. An answer must not show what the session's grant hides, so unless the session
// is live, a hidden path is remembered and told in the same way whether or not the file exists.
package inquiry

import (
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/sidequery"
)

const topic = "inquiry"

// Ask puts a question to the supervisor of this process's session. Its errors are those of sidequery.Ask.
func Ask(q Question) (*Answer, error) {
	answer := new(Answer)
	if err := sidequery.Ask(topic, q, answer); err != nil {
		return nil, err
	}
	return answer, nil
}

// Settings are set by the process that supervises. No request carries them, so a session cannot change them.
type Settings struct {
	// Cautioner takes the start record of the outermost session, and returns a function that gives the caution for a
	// denial's flags, or "". Unless mayLook is set, the caution must not depend on the files that the denial is about.
	// With no Cautioner, a session is told of no flag.
	Cautioner func(start esauth.Record, mayLook bool) func(Told) string
}

// Question is what a contained process asks of its own session. Nothing in it is to be trusted.
type Question struct {
	// Since leaves out the earlier denials.
	Since time.Time `json:",omitzero"`
	// Operation, if set, is to be judged. The remaining fields go with Operation.
	Operation       esauth.Operation `json:",omitempty"`
	Targets         job.Texts        `json:",omitempty"`
	Dir, SearchPath job.Text         `json:",omitempty"`
	// PID is the process whose view of /proc applies.
	PID int `json:",omitempty"`
}

// Answer shows nothing that the session's grant hides.
type Answer struct {
	Session string
	// Live is the id of the session that the user can widen, if an addition would reach the process that asks.
	Live string `json:",omitempty"`
	// Recent are the latest denials, oldest first, unless the question has an operation.
	Recent []Told `json:",omitempty"`
	// For an operation, either Allowed or Denied is set.
	Allowed *esauth.Policy `json:",omitempty"`
	Denied  *Told          `json:",omitempty"`
}

// Told is as much of a denial as the session may be told.
type Told struct {
	Time time.Time
	// Verb is read, change, run, connect, listen, signal or use. The operation would show a hidden file's type.
	Verb string
	// Name is the name that the caller used, made absolute.
	Name   string
	Reason string
	Flags  []string
	// Rule is the kind of the veto's rule, if a veto denied the operation. Rule never leaves the supervisor.
	Rule string `json:"-"`
	// Caution takes the place of flags that are risky. It says why, and names the safe way.
	Caution string `json:",omitempty"`
	// IsHidden says that the session cannot see the path. Exists says that the session may know that a file is there.
	IsHidden, Exists bool
}
