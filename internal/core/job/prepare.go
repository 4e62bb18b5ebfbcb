package job

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/session"
)

// Setting is where a request is prepared.
type Setting struct {
	Host plan.Host
	Find resolve.Finder
	// Plan, if set, is taken in place of making one.
	Plan *plan.Plan
	// Parent is the session that the request comes from, if any.
	Parent *Job
	// UserDirs are macOS's own for this user, the temporary one first. The session gets a directory in each.
	UserDirs []string
	// Guard, if set, is told the session's id and its temporary directories, before any is made.
	Guard func(sessionID string, tempDirs []string) error
	// Mount, if set, builds the mount view for a plan that has one. Nothing else shows whether the host allows it.
	Mount func(*Job) error
}

// Job is a session that is ready to start.
type Job struct {
	Request  *Request
	Session  *session.Session
	Plan     *plan.Plan
	Program  string // the command's file, as it was found
	Env      []string
	TempDir  string
	Warnings []string
	// TrustDir is where the relay puts the certificates that the session trusts, and Sources are those of an outermost session's secrets.
	TrustDir string
	Sources  []secret.Source
	// Lacking is what the session asked for, and its parent did not have in full.
	Lacking grant.Grant

	userDirs     []string
	placeholders map[string]string // of the outermost session, by variable
	childrenLack grant.Grant
	setting      Setting
	search       exec.Search
	private      []private
	temporary    []*scratch.Dir
}

// Prepare makes a job, which must be closed.
func Prepare(req *Request, setting Setting) (*Job, error) {
	j := &Job{Request: req, setting: setting}
	if err := j.prepare(); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

func (j *Job) prepare() error {
	req := j.Request
	if err := req.check(); err != nil {
		return err
	}
	var parent *session.Session
	outer := j.setting.Parent
	if outer != nil {
		parent = outer.Session
		if mode := outer.Plan.Mode; req.Mode != mode && req.Mode != plan.Default {
			j.warnf("a child session runs in its parent's mode, %s, and not in %s", mode, req.Mode)
		}
	}
	j.search = req.Search(j.findVisible)

	id := session.NewID()
	if err := j.placePrivate(); err != nil {
		return err
	}
	if err := j.makeTempDirs(id); err != nil {
		return err
	}
	extras := j.settingWishes()
	command, found := j.findCommand()
	if found {
		extras = j.appendProgram(extras, command, policy.OriginCommand)
	}

	secrets, secretHosts, err := j.parseSecrets()
	if err != nil {
		return err
	}
	if j.Session, err = j.newSession(id, slices.Concat(req.Facets, secretHosts), extras, parent); err != nil {
		return err
	}
	if err := j.addGuards(); err != nil {
		return err
	}
	if err := j.addSecrets(secrets); err != nil {
		return err
	}
	j.addPrivate()
	j.addLimits()
	if err := j.addJournal(); err != nil {
		return err
	}
	var children *policy.Policy
	j.setting.Host.Darwin.SharesNetwork = req.MayShare
	if req.NarrowChildren && !j.mustShareAll() {
		if j.Session.Children, err = j.newSession(session.NewID(), req.Children, extras, j.Session); err != nil {
			return err
		}
		children = j.Session.Children.Policy
		j.withholdSecrets(children)
	}
	switch {
	case j.setting.Plan != nil:
		j.Plan = j.setting.Plan
	case outer != nil:
		j.Plan, err = outer.Plan.Child(j.Session.Policy, children)
	default:
		j.Plan, err = j.makePlan(children)
	}
	if err != nil {
		return err
	}
	j.Session.Learning = j.Plan.Learning
	j.openToUser()
	j.addSeeds()
	j.nameWhatMacLacks()
	if !found && len(req.Argv) > 0 {
		return notFound(req.Argv[0])
	}
	j.Program = command.Found
	j.Warnings = slices.Concat(j.Plan.Warnings, j.Warnings)
	j.setEnv()
	j.warnOfUnseenWorkTrees()
	return j.checkDir()
}

func (j *Job) makePlan(children *policy.Policy) (*plan.Plan, error) {
	req, host := j.Request, j.setting.Host
	host.View.MayWork, host.View.Asks, host.View.IsLive = j.setting.Mount != nil, req.Ask > 0, req.Live != ""
	host.View.HasSeeds, host.View.ListsSeeds = len(req.Seeds) > 0, slices.ContainsFunc(req.Seeds, func(s Seed) bool { return s.Lists })
	if req.NoView {
		host.View = plan.View{WhyNot: "it was turned off"}
	}
	p, err := plan.Make(host, req.Mode, j.Session.Policy, children)
	if err != nil || !p.View {
		return p, err
	}
	if err := j.setting.Mount(j); err != nil {
		host.View = plan.View{WhyNot: err.Error()}
		return plan.Make(host, req.Mode, j.Session.Policy, children)
	}
	return p, nil
}

func (j *Job) warnf(format string, args ...any) {
	j.Warnings = append(j.Warnings, fmt.Sprintf(format, args...))
}

// findVisible finds no more than the process that made the request could.
func (j *Job) findVisible(name string) (*resolve.Object, error) {
	o, err := j.setting.Find(name)
	if outer := j.setting.Parent; err == nil && outer != nil &&
		(!outer.Session.Policy.Reach(o.Path).Visible() || outer.Session.Policy.AllGuards.Conceals(o)) {
		o.Close()
		return &resolve.Object{Requested: name, Path: name, Missing: unix.ENOENT}, nil
	}
	return o, err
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
	dir, err := j.findVisible(name)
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
		j.warnf("the working directory %s is not granted; grant it, or choose another with -C", name)
	}
	return nil
}

// StartRecord returns what the job adds to its sessions' start records.
func (j *Job) StartRecord() esauth.Record {
	req := j.Request
	return esauth.Record{
		Command: req.Argv, Dir: string(req.Dir), Home: string(req.Home), Mode: string(j.Plan.Mode), Settings: j.settings(), HeldBy: j.Plan.HeldBy(),
	}
}

// Narrowed returns the job as the programs that its command starts have it.
func (j *Job) Narrowed() *Job {
	return &Job{
		Request: j.Request, Session: j.Session.Children, Plan: j.Plan, TempDir: j.TempDir, Lacking: j.childrenLack, private: j.private,
		TrustDir: j.TrustDir, placeholders: j.placeholders,
	}
}

// TempDirs returns all the directories that end with the session.
func (j *Job) TempDirs() (dirs []string) {
	for _, dir := range j.temporary {
		dirs = append(dirs, dir.Path)
	}
	return dirs
}

// Close removes the temporary directories.
func (j *Job) Close() {
	if j.Session != nil {
		j.Session.Policy.Release()
		j.Session.Policy.Guards.Close()
	}
	for _, dir := range j.temporary {
		_ = dir.Remove()
	}
}
