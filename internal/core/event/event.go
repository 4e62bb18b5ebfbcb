// Package event is what an event source and the authorizer say to each other.
package event

import (
	"slices"
	"syscall"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Event has the particulars of an operation that waits for an answer. The
// source states facts; what follows from them is the authorizer's to say.
type Event struct {
	Call string

	Object *resolve.Object
	// Second is the new name in a rename or link. When the metadata of a symlink
	// is read, Second is where the link leads.
	Second *resolve.Object
	// FDAccess is the access that the caller already has to Object by descriptor.
	FDAccess policy.Access
	// Attributes says that a metadata read is of extended attributes, which a long listing reads for each name.
	Attributes bool
	// Change is what a write, create or rename would leave at the path.
	Change Change
	// Notes are left by a veto for its room's witness, which runs them if the call goes ahead.
	// So neither a question nor a refused call changes a later answer.
	Notes []func()
	// Prelude is added to by a witness. The supervisor takes these steps just before it performs the call,
	// with no capability that the caller lacks. The call fails with the first error.
	Prelude []func() error
	// IsLayered says that the session's layer has seen the change. IsTaken says that the layer makes the change, and
	// tells the witnesses of each step that it takes.
	IsLayered, IsTaken bool
	// MustCreate is set by a witness. It has an open with O_CREAT fail if another process makes the file first.
	MustCreate bool
	// GivesWriter says that the call is an open that gives the caller a writable descriptor.
	GivesWriter bool
	// NoReplace says that a rename must fail if its new name is taken.
	NoReplace bool
	// Unnamed says that a file is created in the directory Object, with no name.
	Unnamed bool
	// TimesOnly says that a metadata write changes timestamps alone.
	TimesOnly bool
	// NoFollow says that a metadata read is of the name itself, as with lstat and readlink.
	NoFollow bool
	// TestsWrite says that a metadata read asks whether the file could be written.
	TestsWrite bool

	Argv  []string
	Image *exec.Image
	// Launch is the part that an exec plays in starting something already admitted.
	Launch Launch

	Endpoint grant.Endpoint
	// Route is how an allowed connection is made, if not directly.
	Route string
	// Target describes a process, an abstract socket or an IPC object.
	Target string

	// Own says that the terminal, socket or process belongs to the caller's session or to one of its descendants.
	Own bool
	// WasOwn says that the session does not listen on this address now, but has bound it or is free to.
	WasOwn bool
	// Debugs says that the call would control a process, and not merely signal it.
	Debugs bool
	// Refusal is why the source cannot let the call through, whatever the grant.
	Refusal string
	// Performed says that the supervisor would make the call, so Landlock does not check it.
	Performed bool
	// Obstacle is why the call cannot be made for the caller. Unlike Refusal, an obstacle counts only if the grant
	// allows the call, so it shows nothing of a hidden file.
	Obstacle string
	Errno    syscall.Errno // that the call fails with, if there is an Obstacle
	// Routine says that programs make this call expecting it to fail.
	Routine bool
}

// Change is what a call would leave at a path.
type Change struct {
	// Kind is the S_IF* type of what is made. Zero means a regular file.
	Kind uint32
	// Target is the text of a symlink that is made.
	Target string
	// Replaces says that a write puts a new file in the place of the old one, and that nobody has the new file open.
	Replaces bool
	// Exchanges says that a rename swaps its two ends.
	Exchanges bool
}

// Launch tells execs that need no facet from the rest.
type Launch uint8

const (
	// Ordinary execs need an exec facet.
	Ordinary Launch = iota
	// Command is the session's first exec, which is the user's act.
	Command
	// CommandHop is env starting the interpreter of that first program.
	CommandHop
	// Hop is env starting the interpreter of a script that a facet admitted.
	Hop
)

// NextExec is the one exec that env may make, having been started by a "#!" line.
type NextExec struct {
	Argv   []string
	Launch Launch
}

// NextExec returns what an allowed exec entitles its image to. Its Argv is empty if there is nothing.
func (e *Event) NextExec() NextExec {
	if e.Launch == Command || e.Launch == CommandHop {
		return NextExec{e.Image.Hop, CommandHop}
	}
	return NextExec{e.Image.Hop, Hop}
}

func (n NextExec) LaunchOf(argv []string) Launch {
	if len(n.Argv) > 0 && slices.Equal(n.Argv, argv) {
		return n.Launch
	}
	return Ordinary
}

type Verdict struct {
	// Errno is what the call must fail with, or zero to let it go ahead.
	Errno syscall.Errno
	// Settle, if not nil, must follow the operation, before any other change can begin.
	Settle func(succeeded bool)
}

// Detail is how much of a session is recorded.
type Detail uint8

const (
	// Nothing is recorded but the start and the end.
	Nothing Detail = iota
	// Denials are the denials that the closing report may show.
	Denials
	// Decisions are all denials, execs and connections.
	Decisions
	// Everything adds all other operations.
	Everything
)

// Waiter is a caller whose call can be put off.
type Waiter interface {
	// RepeatAfter waits for a channel to be closed, and has the call handled anew.
	RepeatAfter(<-chan struct{})
	// Revision is the state of the grant at the time when the handling began.
	Revision() *Revision
}
