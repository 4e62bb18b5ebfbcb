package job

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// Prepare makes a job, which must be closed.
func Prepare(req *Request, site Site) (*Job, error) {
	j := &Job{Site: site, Request: req, ID: session.NewID(), answerers: map[string]Answerer{}}
	j.search = req.Search(j.FindVisible)
	steps := []func() error{req.check, j.openRooms, j.makeTempDirs, j.makeSessions, j.makePlan, j.checkDir, j.makeReady}
	for _, step := range steps {
		if err := step(); err != nil {
			j.Close()
			return nil, err
		}
	}
	return j, nil
}

func (j *Job) openRooms() error {
	if mode := j.Request.Mode; j.IsChild() && mode != j.Parent.Plan.Mode && mode != plan.Default {
		j.Warnf("a child session runs in its parent's mode, %s, and not in %s", j.Parent.Plan.Mode, mode)
	}
	if err := j.placeOwnTempDir(); err != nil {
		return err
	}
	var all []Settings
	if j.Request.Rooms != nil {
		all = j.Request.Rooms.List()
	}
	if j.Platform != nil {
		all = append(all, j.Platform)
	}
	for _, settings := range all {
		room, err := settings.Open(j)
		if err != nil {
			return err
		} else if room != nil {
			j.rooms = append(j.rooms, room)
		}
	}
	return nil
}

// makeSessions makes the command's session, and then the session of its programs as its child.
func (j *Job) makeSessions() (err error) {
	if command, found := j.findCommand(); found {
		j.Program = command.Found
		j.extras = j.appendProgram(j.extras, command, policy.OriginCommand)
	}
	var parent *session.Session
	if j.IsChild() {
		parent = j.Parent.Session
	}
	if j.Session, err = j.newSession(j.ID, slices.Concat(j.Request.Facets, j.own), parent); err != nil {
		return err
	}
	if err := j.attach(j.Session); err != nil || !j.Request.NarrowChildren {
		return err
	}
	if j.Session.Children, err = j.newSession(session.NewID(), j.Request.Children, j.Session); err != nil {
		return err
	}
	return j.attach(j.Session.Children)
}

func (j *Job) attach(s *session.Session) error {
	for _, room := range j.rooms {
		if err := room.Attach(s); err != nil {
			return err
		}
	}
	return nil
}

// AllNeeds returns the union of the rooms' needs.
func (j *Job) AllNeeds(isMounted bool) plan.Needs { return j.planRequest(isMounted).Needs() }

func (j *Job) planRequest(isMounted bool) plan.Request {
	r := plan.Request{Mode: j.Request.Mode, Own: j.Session.Policy, IsMounted: isMounted}
	if j.Session.Children != nil {
		r.Children = j.Session.Children.Policy
	}
	for _, room := range j.rooms {
		r.Rooms = append(r.Rooms, room)
	}
	return r
}

func (j *Job) makePlan() (err error) {
	switch {
	case j.FixedPlan != nil:
		j.Plan = j.FixedPlan
	case j.IsChild():
		j.Plan, err = j.Parent.Plan.Child(j.planRequest(j.Parent.Plan.IsMounted))
	default:
		isMounted := j.Hooks.Mount != nil && j.Hooks.Mount()
		j.Plan, err = plan.Make(j.Host, j.planRequest(isMounted))
	}
	if err != nil {
		return err
	}
	j.Session.Learning = j.Plan.Learning
	for s := j.Session; s != nil; s = s.Children {
		s.Policy.Performs = j.Plan.Performs
	}
	if j.Program == "" && len(j.Request.Argv) > 0 {
		return notFound(j.Request.Argv[0])
	}
	return nil
}

func (j *Job) makeReady() error {
	j.setEnv()
	for _, room := range j.rooms {
		if err := room.Ready(); err != nil {
			return err
		}
	}
	j.Warnings = slices.Concat(j.Plan.Warnings, j.Warnings)
	return nil
}

func (j *Job) findCommand() (exec.Pin, bool) {
	if len(j.Request.Argv) == 0 {
		return exec.Pin{}, false
	}
	name := j.Request.Argv[0]
	pin, found := j.search.Pin(name)
	if strings.Contains(name, "/") {
		pin.Found = name // a script sees the name that it was given
	}
	return pin, found && pin.File != ""
}

func (j *Job) checkDir() error {
	name := string(j.Request.Dir)
	dir, err := j.FindVisible(name)
	if err != nil {
		return fmt.Errorf("cannot enter %q: %w", name, err)
	}
	defer dir.Close()
	switch {
	case j.Request.Chdir && !dir.Exists():
		return fmt.Errorf("cannot enter %q: %w", name, dir.Missing)
	case j.Request.Chdir && !dir.IsDir():
		return fmt.Errorf("cannot enter %q: %w", name, unix.ENOTDIR)
	case j.Session.Policy.Reach(dir.Path).Root == nil && !j.Plan.Learning:
		j.Warnf("the working directory %s is not granted; grant it, or choose another with %s", name, option.Dir)
	}
	return nil
}

// maxVariable is the kernel's bound on one environment variable.
const maxVariable = 128 << 10

// setEnv adds the variables that describe the session.
func (j *Job) setEnv() {
	const grantVariable = "CONTAIN_GRANT"
	j.Env = environ.List(j.Request.Env).Without(grantVariable)
	if j.TempDir != "" {
		j.Env = j.Env.WithDefault("TMPDIR", j.TempDir).WithDefault("TMUX_TMPDIR", j.TempDir)
		j.Env = j.Env.WithDefault("TMPPREFIX", j.TempDir+"/zsh")
	}
	// With no authorizer to hide its settings file, git finds a file that it cannot read, and dies.
	if j.Plan.Unhidden && !j.canRead(".gitconfig") && !j.canRead(".config/git/config") {
		j.Env = j.Env.WithDefault("GIT_CONFIG_GLOBAL", os.DevNull)
	}
	// Each granted tree is a mount point, and its repository may lie above it.
	if j.Plan.IsMounted {
		j.Env = j.Env.WithDefault("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
	}
	specs, _ := json.Marshal(j.Session.Policy.Grant.Specs()) // strings always encode
	if len(grantVariable+"=")+len(specs) < maxVariable {
		j.Env = j.Env.With(grantVariable, string(specs))
	} else {
		j.Warnf("CONTAIN_GRANT is not set: the grant is too long for a variable")
	}
}

// canRead reports whether a file under the home directory exists and is granted.
func (j *Job) canRead(name string) bool {
	o := j.Find.Describe(filepath.Join(string(j.Request.Home), name))
	return o != nil && o.Exists() && j.Session.Policy.Reach(o.Path).Root != nil
}
