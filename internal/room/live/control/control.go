// Package control is the channel between a live session and its user. Whoever gets through can widen the session,
// so each end accepts only a process of the same user that is in no session.
package control

import (
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
)

const (
	protocolVersion = 2
	maxRequestSize  = 1 << 20
	// messageTimeout is how long either end waits for a message.
	messageTimeout = 5 * time.Second
)

// request is the first and only message from the user. A reply follows it, or else the lines of the log.
type request struct {
	Version int `json:"v"`
	// A request with none of the following fields asks only for the summary.
	Change  *job.Change `json:",omitempty"`
	Decline job.Texts   `json:",omitempty"`
	Log     bool        `json:",omitempty"`
	Follow  bool        `json:",omitempty"`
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
