// Package jobtest prepares jobs for the unit tests of rooms. It starts no process.
package jobtest

import (
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Linux is a host with every ability.
var Linux = plan.Host{OS: "linux", Landlock: 9}

// Rooms implements job.Rooms for the settings of some rooms.
type Rooms []job.Settings

func (r Rooms) List() []job.Settings { return r }
func (r Rooms) Blank() job.Rooms     { return nil }

// Request returns a dry run in a new directory, which is also its home and its place for temporary files.
func Request(t *testing.T, mode plan.Mode, rooms ...job.Settings) *job.Request {
	dir := job.Text(resolve.Canonical(t.TempDir()))
	return &job.Request{
		Dir: dir, Home: dir, TempBase: dir, Mode: mode, Hardlinks: policy.DenyLinks, DryRun: true, Rooms: Rooms(rooms),
	}
}

// Grant adds specs to a request, as the user would type them.
func Grant(req *job.Request, specs ...string) *job.Request {
	return GrantAs(req, policy.RoleTyped, specs...)
}

// GrantAs adds specs with a role to a request.
func GrantAs(req *job.Request, role policy.Role, specs ...string) *job.Request {
	req.Facets = append(req.Facets, job.FacetsOf(grant.MustParse(specs...), role, policy.OriginGrant, false))
	return req
}

// Prepare is job.Prepare on Linux, inside a parent if that is not nil. The job is closed with the test.
func Prepare(t *testing.T, req *job.Request, parent *job.Job) (*job.Job, error) {
	return PrepareIn(t, req, job.Site{Host: Linux, Find: resolve.Find, Parent: parent})
}

// PrepareIn is Prepare in any site.
func PrepareIn(t *testing.T, req *job.Request, site job.Site) (*job.Job, error) {
	j, err := job.Prepare(req, site)
	if err == nil {
		t.Cleanup(j.Close)
	}
	return j, err
}

// MustPrepare is Prepare for a request that must not be refused.
func MustPrepare(t *testing.T, req *job.Request, parent *job.Job) *job.Job {
	t.Helper()
	j, err := Prepare(t, req, parent)
	require.NoError(t, err)
	return j
}

// Mounted is a room that says that the session lives among mounts, and makes none.
type Mounted struct{}

// Open implements job.Settings.
func (Mounted) Open(j *job.Job) (job.Room, error) {
	j.Hooks.Mount = func() bool { return true }
	return nil, nil
}

// OnMac is a host with Seatbelt alone, as far as a room can tell. It meets no need.
var OnMac = job.Site{Host: plan.Host{OS: "darwin", NoAuthorizer: "it is off", Other: mac{}}, Find: resolve.Find}

type mac struct{}

func (mac) String() string                              { return "macOS" }
func (mac) Gaps() []plan.Gap                            { return nil }
func (mac) Complete(p *plan.Plan, r plan.Request) error { return p.Meet(r, 0) }

// TrappedReads spells the reads that a job's plan traps: f for opens of files, d for opens of directories,
// s for stat and l for lstat.
func TrappedReads(j *job.Job) (letters string) {
	t := j.Plan.Traps
	for i, isTrapped := range []bool{t.Reads, t.Reads && !t.PassesDirectories, t.SeesFiles(), t.Stat} {
		if isTrapped {
			letters += "fdsl"[i : i+1]
		}
	}
	return letters
}

// Tree makes a new directory with some files, and returns its canonical path.
// The names are separated by spaces, and a name that ends in a slash is a directory. Each file contains its name.
func Tree(t *testing.T, names string) string {
	top := resolve.Canonical(t.TempDir())
	for name := range strings.FieldsSeq(names) {
		require.NoError(t, os.MkdirAll(path.Dir(top+"/"+name), 0o755))
		if !strings.HasSuffix(name, "/") {
			require.NoError(t, os.WriteFile(top+"/"+name, []byte(name), 0o644))
		}
	}
	return top
}

// Find looks a path up. The object is closed with the test.
func Find(t *testing.T, name string) *resolve.Object {
	o, err := resolve.Find(name)
	require.NoError(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

// Warnings returns a job's warnings as the command shows them, one a line.
func Warnings(j *job.Job) (text string) {
	for _, warning := range j.Warnings {
		text += warning.WithFlags + "\n"
	}
	return text
}

// Described returns the kind and the value of each setting in a job's start record.
func Described(j *job.Job) (lines []string) {
	for _, setting := range j.StartRecord().Settings {
		lines = append(lines, setting.Kind+" "+setting.Value)
	}
	return lines
}

// Perform puts an event to the authorizer, as a call of the job's command that the supervisor performs.
// It runs act if the call is allowed, and returns the errno of a denial.
func Perform(j *job.Job, op esauth.Operation, e *event.Event, act func() error) syscall.Errno {
	a := esauth.NewAuthorizer(string(j.Request.Home))
	for s := j.Session; s != nil; s = s.Parent {
		a.Begin(s, esauth.Record{}, event.Nothing, nil)
	}
	c := &caller{act: func() error {
		for _, step := range e.Prelude {
			if err := step(); err != nil {
				return err
			}
		}
		return act()
	}}
	e.Performed = true
	a.Authorize(j.Session, op, e, c)
	return c.errno
}

type caller struct {
	act   func() error
	errno syscall.Errno
}

func (*caller) Describe() esauth.Process { return esauth.Process{} }

func (c *caller) Answer(v event.Verdict) esauth.Enforcement {
	c.errno = v.Errno
	succeeded := v.Errno == 0 && c.act() == nil
	if v.Settle != nil {
		v.Settle(succeeded)
	}
	return esauth.Enforcement{Outcome: esauth.NoOutcome}
}
