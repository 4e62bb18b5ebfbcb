package job

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// Site is where a request is prepared.
type Site struct {
	Host plan.Host
	Find resolve.Finder
	// Parent is the job of the session that the request comes from, or nil.
	Parent *Job
	// FixedPlan, if not nil, is taken in place of making a plan.
	FixedPlan *plan.Plan
	// Platform, if not nil, is opened after the request's rooms.
	Platform Settings

	// The rest is set only by the supervisor of an outermost session.

	Authorizer *esauth.Authorizer
	// Streams are the descriptors that the command gets as its standard streams.
	Streams []int
	// Warn shows a warning that arises after Prepare has returned.
	Warn func(option.Message)
	// Ask puts a denial to the user, and returns whether its flags have been added.
	Ask func(context.Context, esauth.Record) bool
	// StartGuardian has some directories removed if this process is killed. The call precedes their making.
	StartGuardian func(sessionID string, dirs []string) (dismiss func(), err error)
}

// Job is a session that is ready to start.
type Job struct {
	Site
	Hooks   Hooks
	Request *Request
	// ID is the session's. Session and Plan are nil until the rooms have been opened and attached, in that order.
	ID      string
	Session *session.Session
	Plan    *plan.Plan
	Program string // the command's file, as it was found
	Env     environ.List
	// ChildrenEnv has NAME=VALUE for each variable that the command's programs get, and NAME for each that they lose.
	ChildrenEnv environ.List
	TempDir     string
	// ProxyPort is where a room listens, if the plan needs a proxy.
	ProxyPort int
	Warnings  []option.Message

	rooms     []Room
	answerers map[string]Answerer // by topic
	isStopped bool
	search    exec.Search
	extras    []policy.Wish // granted to the command and to its programs
	own       []Facets      // granted to the command, beside those of the request
	temporary tempDirs
}

// IsChild reports whether the request comes from inside a session.
func (j *Job) IsChild() bool { return j.Parent != nil }

// Outermost returns the job that has no parent, among j and its ancestors.
func (j *Job) Outermost() *Job {
	for j.IsChild() {
		j = j.Parent
	}
	return j
}

// IsOnMac reports whether Seatbelt is the floor.
func (j *Job) IsOnMac() bool { return j.Host.OS == "darwin" }

// HasAuthorizer reports whether calls will be put to the authorizer. It can be asked before there is a plan.
func (j *Job) HasAuthorizer() bool {
	return j.IsChild() || j.Request.Mode != plan.KernelOnly && (!j.IsOnMac() || j.Host.NoAuthorizer == "")
}

// Warnf adds a warning, which is shown before the command starts. An option in it is an option.Name.
func (j *Job) Warnf(format string, args ...any) {
	j.Warnings = append(j.Warnings, option.Sprintf(format, args...))
}

// Canonical resolves a path, as far as it exists, as the process that made the request sees it.
func (j *Job) Canonical(name string) string {
	if o := j.Find.Describe(name); o != nil {
		return o.Path
	}
	return name
}

// FindVisible finds no more than the process that made the request could find.
func (j *Job) FindVisible(name string) (*resolve.Object, error) {
	o, err := j.Find(name)
	if err != nil || !j.IsChild() {
		return o, err
	}
	if outer := j.Parent.Session.Policy; !outer.Reach(o.Path).Visible() || outer.Conceals(o) {
		o.Close()
		return &resolve.Object{Requested: name, Path: name, Missing: unix.ENOENT}, nil
	}
	return o, nil
}

// Narrowed returns the job as the programs that its command starts have it.
func (j *Job) Narrowed() *Job {
	narrowed := *j
	narrowed.Session = j.Session.Children
	return &narrowed
}

// Begin follows the start record of one of the job's sessions. End must follow, even after an error.
func (j *Job) Begin() error {
	for _, room := range j.rooms {
		if err := room.Begin(j.Session); err != nil {
			return err
		}
	}
	return nil
}

// StartRecord returns what the job adds to its session's start record.
func (j *Job) StartRecord() esauth.Record {
	req := j.Request
	start := esauth.Record{
		Command: req.Argv, Dir: string(req.Dir), Home: string(req.Home),
		Mode: string(j.Plan.Mode), HeldBy: j.Plan.HeldBy(),
	}
	// If a child session's launcher resolved a home directory that the parent hides, that would be a denial.
	if j.IsChild() && start.Home != "" {
		if home, err := j.FindVisible(start.Home); err == nil {
			start.Home = home.Path
			home.Close()
		}
	}
	if j.Session.Policy.HasSystemLinks() && (j.Plan.Traps.Stat || j.Plan.IsMounted) {
		AddSetting(&start, "links", "from /usr into /etc", policy.OriginSystem)
	}
	for _, room := range j.rooms {
		room.Describe(j.Session, &start)
	}
	for _, fd := range req.Descriptors {
		AddSetting(&start, "descriptor", strconv.Itoa(fd), policy.OriginGrant)
	}
	return start
}

// Stop tells the rooms that no process of the job is left.
func (j *Job) Stop() {
	if j.isStopped {
		return
	}
	j.isStopped = true
	for _, room := range slices.Backward(j.rooms) {
		room.Stop()
	}
}

// End closes one of the job's sessions with its end record. The rooms may add to the result.
func (j *Job) End(a *esauth.Authorizer, result *Result) {
	for _, room := range j.rooms {
		room.End(j.Session, result)
	}
	a.End(j.Session, esauth.Record{
		Status: new(result.Status()), Ending: result.Ending(), Changes: result.Changes, Unreached: result.Unreached,
		Overlay: result.Overlay,
	})
}

// Close removes the temporary directories, and closes the rooms.
func (j *Job) Close() {
	j.Stop()
	if j.Session != nil {
		j.Session.Policy.Release()
	}
	j.temporary.remove()
	for _, room := range slices.Backward(j.rooms) {
		room.Close()
	}
}

// Preview is what a dry run has found, beyond its records.
type Preview struct {
	Plan plan.Plan
	// Facets and Children are as in a request, but anchored and attenuated.
	Facets, Children []Facets
}

// Preview describes a job that has been prepared.
func (j *Job) Preview() Preview {
	effective := func(s *session.Session) (facets []Facets) {
		for _, e := range s.Policy.Entries {
			facets = append(facets, FacetsOf(grant.New(e.Facet), e.Role, e.Origin, true))
		}
		return facets
	}
	p := Preview{Plan: *j.Plan, Facets: effective(j.Session)}
	if j.Session.Children != nil {
		p.Children = effective(j.Session.Children)
	}
	return p
}

// Widen makes the user's change to the running session.
func (j *Job) Widen(c Change) (esauth.Change, error) {
	if j.Hooks.Widen == nil {
		return esauth.Change{}, errors.New("this session's grant cannot change")
	}
	return j.Hooks.Widen(c)
}
