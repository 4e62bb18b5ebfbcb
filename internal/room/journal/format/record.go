// Package format reads and appends to the files of a journal. docs/journal.md describes them.
package format

import (
	"slices"
	"time"

	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
)

// Version is the format that is written.
const Version = 2

// Header is the first line of the log.
type Header struct {
	Version int         `json:"v"`
	Session string      `json:"session"`
	Project disk.Name   `json:"project"`
	Command []disk.Name `json:"command,omitempty"`
	Started time.Time   `json:"started"`
	// Roots are the writable trees, in which a file's other hard links are looked for.
	Roots []disk.Name `json:"roots,omitempty"`
	// Held is the project's store of held changes, whose files are journalled too.
	Held disk.Name `json:"held,omitempty"`
	// Masked has the files with secrets that contain accept writes. A patch shows them with placeholders.
	Masked []MaskedFile `json:"masked,omitempty"`
	// LacksFacts says that the journal was migrated from a version that knew git's files only as bytes.
	LacksFacts bool `json:"no_facts,omitempty"`
}

// MaskedFile is a path, and the format by which its secrets are found.
type MaskedFile struct {
	Path   disk.Name `json:"path"`
	Format string    `json:"format"`
}

// Op is the kind of a Step.
type Op string

const (
	// See only notes a state.
	See Op = "see"
	// Make adds a name for a new file of any type. Write precedes a change of contents, and Alter one of metadata.
	// A Left step follows each of the three, unless the writer is killed.
	Make  Op = "make"
	Write Op = "write"
	Alter Op = "alter"
	// Left notes the state in which a change has left a file. After an open for writing, that is at the last close.
	Left   Op = "left"
	Remove Op = "remove"
	// Move, Swap and Link are a rename, an exchange and a hard link, from Path to To.
	Move Op = "move"
	Swap Op = "swap"
	Link Op = "link"
	// Claim notes a file that an undo has written while it moved refs or index entries.
	Claim Op = "claim"
	// Git is a change of a ref, an index entry or a stash in the git directory Path. With no Fact it says that the
	// repository could not be read.
	Git Op = "git"
)

// Step is a part of a change. The steps of one change share a line, which is written before the change is made.
type Step struct {
	Op   Op        `json:"op"`
	Path disk.Name `json:"path"`
	To   disk.Name `json:"to,omitempty"`
	// State is that of Path before the step, or for Left after it. For Make it has only the type. A Left state is
	// unknown if someone else wrote to the file before the state could be noted.
	State *disk.State `json:"state,omitempty"`
	// IsWritten says of a Left step that the contents may have changed.
	IsWritten bool `json:"written,omitempty"`
	// IsAlias says that Path is not journalled, but that another hard link of the file may be.
	IsAlias bool  `json:"alias,omitempty"`
	Fact    *Fact `json:"fact,omitempty"`
}

// Fact is a gitstate.Change, as it is stored.
type Fact struct {
	Kind  gitstate.Kind `json:"kind"`
	Name  disk.Name     `json:"name"`
	Old   disk.Name     `json:"old,omitempty"`
	New   disk.Name     `json:"new,omitempty"`
	Place int           `json:"place,omitempty"`
}

// GitSteps returns the steps for some changes of a git directory. Later stashes come first, so that each step's Place
// still holds after the steps before it.
func GitSteps(dir string, changes []gitstate.Change) (steps []Step) {
	laterFirst := func(a, b gitstate.Change) int { return b.Place - a.Place }
	for _, c := range slices.SortedStableFunc(slices.Values(changes), laterFirst) {
		fact := &Fact{c.Kind, disk.Name(c.Name), disk.Name(c.Old), disk.Name(c.New), c.Place}
		steps = append(steps, Step{Op: Git, Path: disk.Name(dir), Fact: fact})
	}
	return steps
}

// MarkKind is the kind of a Mark.
type MarkKind string

const (
	// Checkpoint starts a numbered part of the session's work. Resume says that the session goes on after an undo.
	Checkpoint MarkKind = "checkpoint"
	Resume     MarkKind = "resume"
	// Undo and Redo start the steps of a numbered undo, or of its redo. Done ends either.
	Undo MarkKind = "undo"
	Redo MarkKind = "redo"
	Done MarkKind = "done"
	// Failed says that the change on the line at an offset was not made.
	Failed MarkKind = "failed"
	// End says that the session is over.
	End MarkKind = "end"
)

// Mark is a line of the log that has no steps.
type Mark struct {
	Kind   MarkKind  `json:"mark"`
	Number int       `json:"n,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	// Name and IsFromInside describe a checkpoint.
	Name         disk.Name `json:"name,omitempty"`
	IsFromInside bool      `json:"inside,omitempty"`
	// Since is the checkpoint that an undo goes back to.
	Since int `json:"since,omitempty"`
	// IsWhole says at Done that no path was left out.
	IsWhole bool `json:"whole,omitempty"`
	// IsForced says at Done that someone else's work was replaced.
	IsForced bool `json:"forced,omitempty"`
	// IsLate says at Done or End that the writer was killed or interrupted.
	IsLate bool `json:"late,omitempty"`
	// Offset is that of the line which failed.
	Offset int64 `json:"offset,omitempty"`
}

// Summary is written once the session is over, and again after each undo.
type Summary struct {
	Ended time.Time `json:"ended"`
	// Paths counts the session's changes.
	Paths int `json:"paths"`
	// IsLate says that the supervisor was killed, and that the end was noted afterwards.
	IsLate bool `json:"late,omitempty"`
	// ProjectMade is the birth time of the project's directory in nanoseconds, or zero if the filesystem has none.
	ProjectMade int64 `json:"project_made,omitempty"`
	// LogSize and LogCRC are the length and the CRC-32C of the log, as it was then.
	LogSize int64  `json:"log_size,omitempty"`
	LogCRC  uint32 `json:"log_crc,omitempty"`
}

// DraftPrefix starts the name of a file that undo is making, or has moved out of the way.
const DraftPrefix = ".contain-undo-"
