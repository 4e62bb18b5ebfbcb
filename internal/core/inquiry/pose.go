package inquiry

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Operations are those that can be asked about.
var Operations = []esauth.Operation{
	esauth.Read, esauth.Write, esauth.Create, esauth.Open, esauth.Delete, esauth.Rename, esauth.Execute,
	esauth.MetadataRead, esauth.MetadataWrite, esauth.DirectoryEnumerate, esauth.Link, esauth.Unknown,
	esauth.Connect, esauth.Listen, esauth.PTY, esauth.Signal,
}

// Place is how the one who asks sees the files.
type Place struct {
	Search exec.Search
	LookUp func(path string, namesEntry bool) (*resolve.Object, error)
	// Flags returns those that one of its descriptors was opened with.
	Flags func(fd int) int
}

// Posed is the event that an operation would be.
type Posed struct {
	Op esauth.Operation
	// Asked is the operation as it was given. Binding a socket and writing a new file are judged as a create.
	Asked esauth.Operation
	Event event.Event

	place Place
}

// Pose looks an operation's targets up. The result must be closed.
func Pose(op esauth.Operation, targets []string, place Place) (*Posed, error) {
	q := &Posed{Op: op, Asked: op, Event: event.Event{Call: "check"}, place: place}
	if !slices.Contains(Operations, op) {
		return nil, fmt.Errorf("there is no operation %q", op)
	}
	if err := q.pose(targets); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Close releases the files that were looked up.
func (q *Posed) Close() {
	q.Event.Object.Close()
	q.Event.Second.Close()
	if q.Event.Image != nil {
		q.Event.Image.Close()
	}
}

func (q *Posed) pose(targets []string) (err error) {
	e := &q.Event
	most := map[esauth.Operation]int{esauth.Rename: 2, esauth.Link: 2, esauth.Execute: len(targets)}[q.Op]
	switch {
	case q.Op == esauth.PTY:
		e.Own = true
		return nil
	case len(targets) == 0 || targets[0] == "":
		return fmt.Errorf("%s needs a target", q.Op)
	case len(targets) > max(1, most):
		return fmt.Errorf("too many targets for %s", q.Op)
	}
	target := targets[0]
	switch q.Op {
	case esauth.Unknown, esauth.Signal:
		e.Target = target // nothing that exists now is in a session yet to start
		return nil
	case esauth.Execute:
		return q.poseExec(targets)
	case esauth.Connect, esauth.Listen:
		if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target, ".") {
			return q.poseEndpoint(target)
		}
		if q.Op == esauth.Listen {
			q.Op = esauth.Create
		}
	case esauth.Rename, esauth.Link:
		if e.Second, err = q.find(targets[len(targets)-1], true); err != nil {
			return err
		}
		if len(targets) == 1 {
			e.Second.Missing = syscall.ENOENT // some new name in the same directory
		}
	}
	namesEntry := slices.Contains([]esauth.Operation{esauth.Create, esauth.Delete, esauth.Rename, esauth.Link}, q.Op)
	if e.Object, err = q.find(target, namesEntry); err != nil {
		return err
	}
	switch {
	case q.Op == esauth.Write && !e.Object.Exists():
		q.Op = esauth.Create
	case q.Op == esauth.Read && e.Object.IsDir():
		q.Op = esauth.DirectoryEnumerate
	}
	if e.Object.ByDescriptor {
		if mode := q.place.Flags(e.Object.FD) & unix.O_ACCMODE; (q.Op != esauth.Write || mode != unix.O_RDONLY) && (q.Op != esauth.Read || mode != unix.O_WRONLY) {
			e.Held = policy.WriteAccess
		}
	}
	e.Own = e.Object.Path == "/dev/tty" || e.Object.Path == "/dev/ptmx"
	return nil
}

func (q *Posed) find(path string, namesEntry bool) (*resolve.Object, error) {
	if !strings.HasPrefix(path, "/") {
		path = q.place.Search.Dir + "/" + path
	}
	o, err := q.place.LookUp(path, namesEntry)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %q: %w", path, err)
	}
	return o, nil
}

func (q *Posed) poseExec(argv []string) (err error) {
	pin, found := q.place.Search.Pin(argv[0])
	if !found {
		return fmt.Errorf("%q is not on PATH", argv[0])
	}
	e := &q.Event
	if e.Object, err = q.find(pin.Found, false); err == nil {
		e.Argv, e.Image = argv, exec.Predict(e.Object, argv, q.place.Search.Find)
	}
	return err
}

func (q *Posed) poseEndpoint(target string) error {
	facet, err := policy.ParseHost(target)
	if err != nil {
		return fmt.Errorf("bad address %q: %w", target, err)
	}
	q.Event.Endpoint = facet.Endpoint()
	if q.Event.Endpoint.Host == "localhost" {
		q.Event.Target, q.Event.Endpoint.Host = q.Event.Endpoint.String(), "127.0.0.1"
	}
	return nil
}
