// Package operation builds an operation from the names and flags of a call, and says how an allowed operation runs.
//
// The handlers of trapped calls, the mounts and contain check all build their operations here,
// so that they cannot disagree on what a call comes to.
package operation

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// Op is one operation of a session, and the files that it names. Close releases the files.
type Op struct {
	Session *session.Session
	Kind    esauth.Operation
	Event   event.Event
	// Object and Second are what the lookups found. The event points to them, or to files that take their place.
	Object, Second resolve.Object
	Manner
}

// Manner is what bears on how an operation runs, and not on whether it is allowed.
type Manner struct {
	Form Form
	// Flags are those of an open.
	Flags OpenFlags
	// IsSupplied says that the supervisor has an answer of its own, which the kernel would not give.
	IsSupplied bool
	// RemovesDir says that a deletion is an rmdir.
	RemovesDir bool
	// NeedsCaller says that no other process can make the call, as with chdir.
	NeedsCaller bool
	// ReadsFilesystem says that the call asks about permissions or the filesystem, which only the host's file can tell.
	ReadsFilesystem bool
}

// Form is the family of calls that an operation comes from.
type Form uint8

// The forms. Each has a constructor below, or in open.go.
const (
	Opening Form = iota + 1
	Inspection
	Alteration
	Truncation
	EntryChange
	Exec
)

// Name is a file as the caller named it.
type Name struct {
	// Dir is the descriptor that a relative path starts from. With IsDescriptor, it is the file itself.
	Dir           int
	UntrustedPath string
	IsDescriptor  bool
	Lookup        resolve.Flags
}

func (n Name) With(lookup resolve.Flags) Name {
	n.Lookup |= lookup
	return n
}

// Viewer is the process that an operation is built for.
type Viewer interface {
	// Resolve looks a name up as that process would.
	Resolve(into *resolve.Object, name Name) error
	// OwnsTerminal reports whether a node in /dev is the session's own to look at or, with isOpening, to open.
	OwnsTerminal(o *resolve.Object, isOpening bool) bool
}

func (op *Op) Close() {
	op.Object.Close()
	op.Second.Close()
}

// Taker is a layer that keeps some changes from the host.
type Taker interface {
	// Takes reports whether the layer must make a change. It changes nothing, since it also answers mere questions.
	Takes(*Op) bool
}

// AskLayer notes in the event whether the session's layer makes the operation.
func (op *Op) AskLayer() {
	layer, isTaker := op.Session.Policy.Layer.(Taker)
	if isTaker && op.Form != 0 && (!op.Kind.IsRead() || op.Event.TestsWrite) {
		op.Event.IsLayered, op.Event.IsTaken = true, layer.Takes(op)
	}
}

// Resolve makes a name the operation's object.
func (op *Op) Resolve(v Viewer, name Name) error {
	op.Event.Object = &op.Object
	return v.Resolve(&op.Object, name)
}

// BuildInspection builds a read of metadata, or with the kind Open a chdir.
func (op *Op) BuildInspection(v Viewer, kind esauth.Operation, name Name) error {
	op.Form, op.Kind = Inspection, kind
	if err := op.Resolve(v, name); err != nil {
		return err
	}
	o := &op.Object
	op.noteOwnership(v, o)
	op.Event.NoFollow = name.Lookup&resolve.NoFollow != 0
	// A symlink outside the grant may be looked at if it leads into the grant.
	if op.Event.NoFollow && !op.Session.Policy.Reach(o.Path).Visible() && o.Stat().Is(unix.S_IFLNK) {
		name.Lookup &^= resolve.NoFollow
		if v.Resolve(&op.Second, name) == nil {
			op.Event.Second = &op.Second
			op.noteOwnership(v, &op.Second)
		}
	}
	return nil
}

// noteOwnership notes what makes an object the caller's to look at, whatever the grant.
func (op *Op) noteOwnership(v Viewer, o *resolve.Object) {
	if o.ByDescriptor {
		op.Event.FDAccess = policy.ReadAccess
	} else if resolve.Within(o.Path, "/dev") {
		op.Event.Own = v.OwnsTerminal(o, false)
	}
}

// BuildAlteration builds a change of a file's mode, owner, times or attributes.
func (op *Op) BuildAlteration(v Viewer, name Name) error {
	op.Form, op.Kind = Alteration, esauth.MetadataWrite
	if err := op.Resolve(v, name.With(resolve.Exact)); err != nil {
		return err
	}
	o := &op.Object
	if o.Stat().IsTerminal() && o.Path != "/dev/tty" && o.Path != "/dev/ptmx" { // every process shares these two nodes
		op.Event.Own = v.OwnsTerminal(o, false)
	}
	return nil
}

func (op *Op) BuildTruncation(v Viewer, name Name) error {
	op.Form, op.Kind = Truncation, esauth.Write
	return op.Resolve(v, name)
}

// BuildCreate builds the making of a directory, a symlink or a node.
func (op *Op) BuildCreate(v Viewer, name Name, made event.Change) error {
	op.Form, op.Kind, op.Event.Change = EntryChange, esauth.Create, made
	return op.Resolve(v, name.With(resolve.Entry))
}

func (op *Op) BuildDelete(v Viewer, name Name) error {
	op.Form, op.Kind = EntryChange, esauth.Delete
	return op.Resolve(v, name.With(resolve.Entry))
}

func (op *Op) BuildRename(v Viewer, from, to Name) error {
	return op.buildMove(v, esauth.Rename, from.With(resolve.Entry), to)
}

// BuildLink builds a hard link. The lookup of from says whether a final symlink is followed.
func (op *Op) BuildLink(v Viewer, from, to Name) error { return op.buildMove(v, esauth.Link, from, to) }

func (op *Op) buildMove(v Viewer, kind esauth.Operation, from, to Name) error {
	op.Form, op.Kind = EntryChange, kind
	if err := op.Resolve(v, from); err != nil {
		return err
	}
	op.Event.Second = &op.Second
	return v.Resolve(&op.Second, to.With(resolve.Entry))
}

// BuildExec builds an exec. If the program exists, Predict must follow.
func (op *Op) BuildExec(v Viewer, name Name) error {
	op.Form, op.Kind = Exec, esauth.Execute
	return op.Resolve(v, name)
}

// Predict adds to an exec what the kernel would load. The caller must close the event's Image.
func (op *Op) Predict(argv []string, find resolve.Finder) {
	op.Event.Argv, op.Event.Image = argv, exec.Predict(&op.Object, argv, find)
}
