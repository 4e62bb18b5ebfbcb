package overlay

import (
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/sidequery"
)

const topic = "overlay"

// Question asks from inside a session what is masked or held. Its paths are canonical.
type Question struct {
	// Files may be masked. The answer has the masked files that the session has read, too.
	Files job.Texts `json:",omitempty"`
	// Top, if not empty, may have held changes at or beneath it.
	Top job.Text `json:",omitempty"`
}

// Answer has only the paths that the session can read.
type Answer struct {
	Masked []Masked  `json:",omitempty"`
	Held   job.Texts `json:",omitempty"`
}

// Masked is a file that the session does not see as it is.
type Masked struct {
	Path job.Text
	// Names are the keys that have placeholders. There are none if the file is masked whole, or if IsFromIndex is set.
	Names []string `json:",omitempty"`
	// IsFromIndex says that the session sees the version in git's index.
	IsFromIndex bool `json:",omitempty"`
}

// Ask puts a question to the supervisor of the session that this process is in.
func Ask(q Question) (a Answer, err error) {
	err = sidequery.Ask(topic, q, &a)
	return a, err
}
