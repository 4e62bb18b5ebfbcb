package inquiry

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/session"
)

// Operations are those that can be asked about.
var Operations = []esauth.Operation{
	esauth.Read, esauth.Write, esauth.Create, esauth.Open, esauth.Delete, esauth.Rename, esauth.Execute,
	esauth.MetadataRead, esauth.MetadataWrite, esauth.DirectoryEnumerate, esauth.Link, esauth.Unknown,
	esauth.Connect, esauth.Listen, esauth.PTY, esauth.Signal,
}

// Asker is the process that a question is put for.
type Asker struct {
	operation.Viewer
	Session *session.Session
	Search  exec.Search
	// FlagsOf returns the flags that one of the process's descriptors was opened with.
	FlagsOf func(fd int) operation.OpenFlags
}

// Posed is the operation that a question comes to. It must be closed.
type Posed struct {
	operation.Op
	asker Asker
}

// Pose builds the operation of the plainest call that would do what is asked.
// So writing a new file and binding a socket to a path each come to a create.
func Pose(kind esauth.Operation, targets []string, asker Asker) (*Posed, error) {
	q := &Posed{asker: asker}
	q.Session, q.Kind, q.Event.Call = asker.Session, kind, "check"
	most := map[esauth.Operation]int{esauth.Rename: 2, esauth.Link: 2, esauth.Execute: len(targets)}[kind]
	switch {
	case !slices.Contains(Operations, kind):
		return nil, fmt.Errorf("there is no operation %q", kind)
	case kind == esauth.PTY:
		q.Event.Own = true
		return q, nil
	case len(targets) == 0 || targets[0] == "":
		return nil, fmt.Errorf("%s needs a target", kind)
	case len(targets) < most:
		return nil, fmt.Errorf("%s needs two paths: the old name and the new", kind)
	case len(targets) > max(1, most):
		return nil, fmt.Errorf("too many targets for %s", kind)
	}
	if err := q.pose(targets); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Close releases the files that were looked up.
func (q *Posed) Close() {
	q.Op.Close()
	if q.Event.Image != nil {
		q.Event.Image.Close()
	}
}

// Resolve looks a name up as the asker would, from the asker's working directory.
func (q *Posed) Resolve(into *resolve.Object, name operation.Name) error {
	if !path.IsAbs(name.UntrustedPath) {
		name.UntrustedPath = q.asker.Search.Dir + "/" + name.UntrustedPath
	}
	if err := q.asker.Resolve(into, name); err != nil {
		return fmt.Errorf("cannot resolve %q: %w", name.UntrustedPath, err)
	}
	return nil
}

// OwnsTerminal reports whether a terminal belongs to the asker's session.
func (q *Posed) OwnsTerminal(o *resolve.Object, isOpening bool) bool {
	return q.asker.OwnsTerminal(o, isOpening)
}

func nameOf(target string) operation.Name {
	return operation.Name{Dir: unix.AT_FDCWD, UntrustedPath: target}
}

func (q *Posed) pose(targets []string) error {
	target, name := targets[0], nameOf(targets[0])
	isPath := strings.HasPrefix(target, "/") || strings.HasPrefix(target, ".")
	switch q.Kind {
	case esauth.Read:
		return q.poseOpen(name, unix.O_RDONLY)
	case esauth.Write:
		return q.poseOpen(name, unix.O_WRONLY|unix.O_CREAT)
	case esauth.Open:
		return q.poseOpen(name, operation.PathOnly)
	case esauth.DirectoryEnumerate:
		defer func() { q.Kind = esauth.DirectoryEnumerate }() // even if the target is no directory
		return q.poseOpen(name, unix.O_RDONLY|unix.O_DIRECTORY)
	case esauth.MetadataRead:
		return q.BuildInspection(q, q.Kind, name)
	case esauth.MetadataWrite:
		return q.BuildAlteration(q, name)
	case esauth.Create:
		return q.poseCreate(name)
	case esauth.Delete:
		return q.BuildDelete(q, name)
	case esauth.Rename, esauth.Link:
		return q.poseMove(targets)
	case esauth.Execute:
		return q.poseExec(targets)
	case esauth.Connect, esauth.Listen:
		if !isPath {
			return q.poseEndpoint(target)
		} else if q.Kind == esauth.Connect {
			return q.Op.Resolve(q, name)
		}
		return q.BuildCreate(q, name, event.Change{Kind: unix.S_IFSOCK})
	}
	q.Event.Target = target // no process that exists now is in a session that is yet to start
	return nil
}

func (q *Posed) poseOpen(name operation.Name, flags operation.OpenFlags) error {
	if err := q.BuildOpen(q, name, flags); err != nil {
		return err
	}
	o := &q.Object
	if o.ByDescriptor && !o.IsDir() && flags.IsPermittedBy(q.asker.FlagsOf(o.FD)) {
		q.Event.FDAccess, q.IsSupplied = flags.Access(), true
	}
	return nil
}

// poseCreate takes a name that ends in a slash for a directory. Any other name could be a file or a directory,
// so it is posed as a directory if only that would be refused.
func (q *Posed) poseCreate(name operation.Name) error {
	made := event.Change{Kind: unix.S_IFREG}
	if strings.HasSuffix(name.UntrustedPath, "/") {
		made.Kind = unix.S_IFDIR
	}
	if err := q.BuildCreate(q, name, made); err != nil {
		return err
	}
	asDir := q.Event
	asDir.Change.Kind = unix.S_IFDIR
	a := esauth.NewAuthorizer("")
	if a.Allows(q.Session, q.Kind, new(q.Event)) && !a.Allows(q.Session, q.Kind, &asDir) {
		q.Event.Change.Kind = unix.S_IFDIR
	}
	return nil
}

func (q *Posed) poseMove(targets []string) error {
	from, to, build := nameOf(targets[0]), nameOf(targets[1]), q.BuildRename
	if q.Kind == esauth.Link {
		from, build = from.With(resolve.NoFollow), q.BuildLink
	}
	err := build(q, from, to)
	if len(targets) == 1 {
		q.Second.Missing = unix.ENOENT // some new name in the same directory
	}
	return err
}

func (q *Posed) poseExec(argv []string) error {
	pin, found := q.asker.Search.Pin(argv[0])
	if !found {
		return fmt.Errorf("%q is not on PATH", argv[0])
	}
	err := q.BuildExec(q, nameOf(pin.Found))
	if err == nil {
		q.Predict(argv, q.asker.Search.Find)
	}
	return err
}

func (q *Posed) poseEndpoint(target string) error {
	facet, err := route.ParseHost(target)
	if err != nil {
		return fmt.Errorf("bad address %q: %w", target, err)
	}
	q.Event.Endpoint = facet.Endpoint()
	if q.Event.Endpoint.Host == "localhost" {
		q.Event.Target, q.Event.Endpoint.Host = q.Event.Endpoint.String(), "127.0.0.1"
	}
	return nil
}

// NotGoverned is the answer for an operation that the grant denies, but that no layer refuses in a mode.
func NotGoverned(mode plan.Mode) esauth.Policy {
	return esauth.Policy{Decision: esauth.NotGoverned, Reason: fmt.Sprintf("nobody holds it in %s mode", mode)}
}
