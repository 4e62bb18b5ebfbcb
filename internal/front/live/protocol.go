// Package live opens a running session to its user: what it is, what it was refused, and changes to its grant.
package live

import (
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/room/live/widen"
)

// version is that of the messages. A connection carries one request, and then its reply or the lines of the log.
const version = 1

type request struct {
	Version int `json:"v"`
	// With none of these, the reply has only the summary.
	Change  *widen.Change `json:",omitempty"`
	Decline job.Texts     `json:",omitempty"`
	Log     bool          `json:",omitempty"`
	Follow  bool          `json:",omitempty"`
}

type reply struct {
	Summary Summary
	Changed esauth.Change
	Error   string `json:",omitempty"`
}

// Summary describes a live session.
type Summary struct {
	ID      string    `json:"session"`
	Project string    `json:"project"`
	Command []string  `json:"command"`
	Started time.Time `json:"started"`
	// Denials leaves out the probes.
	Denials uint64 `json:"denials"`
	// Additions are the specs that the user has added, and Unguarded the patterns.
	Additions []string `json:"additions"`
	Unguarded []string `json:"unguarded"`
	// Waiting has a record for each question.
	Waiting []esauth.Record `json:"waiting"`
	// LoadsAdditions says that the same command would load what is saved for the project.
	LoadsAdditions bool `json:"loads_additions"`
}
