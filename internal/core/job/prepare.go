package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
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
	"github.com/contain/contain/internal/core/secret"
	"github.com/contain/contain/session"
)

// These bound one session's grant. Net facets have a lower bound, because narrowing
// a grant can make one for each pair of the parent's and the child's.
const (
	maxFacets    = 16384
	maxNetFacets = 1024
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

func (req *Request) check() error {
	hasNUL := func(text string) bool { return strings.IndexByte(text, 0) >= 0 }
	switch {
	case len(req.Argv) == 0 && !req.DryRun:
		return errors.New("there is no command to run")
	case slices.ContainsFunc(req.Argv, hasNUL) || slices.ContainsFunc(slices.Concat(req.Env, req.ChildrenEnv), hasNUL) || hasNUL(string(req.Dir)):
		return errors.New("an argument, a variable or the directory contains a NUL byte")
	case len(strings.Join(req.ChildrenEnv, " "))+8*len(req.ChildrenEnv) > maxChildrenEnv:
		return fmt.Errorf("the variables of the command's programs may take %d KiB", maxChildrenEnv>>10)
	case !filepath.IsAbs(string(req.Dir)):
		return fmt.Errorf("the working directory %q is not absolute", req.Dir)
	}
	_, err := policy.ParseHardlinks(string(req.Hardlinks))
	return cmp.Or(err, req.Limits.Check())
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

func appendPath(wishes []policy.Wish, access policy.Access, path, origin string) []policy.Wish {
	facets, _ := grant.ParseSpec(access.Spec(path)) // too long a path is left to be denied
	return append(wishes, policy.WishesFor(facets, origin, true)...)
}

// appendProgram grants reading a program. It must look like one: a project can
// make its ./run.sh a symlink to a key.
func (j *Job) appendProgram(wishes []policy.Wish, pin exec.Pin, origin string) []policy.Wish {
	if !j.Request.ReadPrograms || pin.File == "" {
		return wishes
	}
	if st, err := resolve.Lstat(pin.File); err != nil || !st.Is(unix.S_IFREG) || st.Mode&0o111 == 0 {
		return wishes
	}
	if filepath.Clean(pin.Found) == pin.Found && filepath.IsAbs(pin.Found) {
		return appendPath(wishes, policy.ReadAccess, pin.Found, origin)
	}
	return appendPath(wishes, policy.ReadAccess, pin.File, origin)
}

func parseWishes(groups []Facets) (wishes []policy.Wish, programs grant.Grant, err error) {
	var execFacets []grant.Facet
	netFacets := 0
	for _, group := range groups {
		g, err := group.grant()
		if err != nil {
			return nil, programs, err
		}
		facets := g.Facets()
		wishes = append(wishes, policy.WishesFor(facets, string(group.Origin), group.Optional)...)
		for _, facet := range facets {
			if facet.Kind() == grant.Exec {
				execFacets = append(execFacets, facet)
			} else if facet.Kind() == grant.Net {
				netFacets++
			}
		}
		if len(wishes) > maxFacets || netFacets > maxNetFacets {
			return nil, programs, fmt.Errorf("a grant may have %d facets, %d of them net", maxFacets, maxNetFacets)
		}
	}
	return wishes, grant.New(execFacets...), nil
}

func (j *Job) newSession(id string, groups []Facets, extras []policy.Wish, parent *session.Session) (*session.Session, error) {
	wishes, programs, err := parseWishes(groups)
	if err != nil {
		return nil, err
	}
	for _, wish := range wishes {
		if e := wish.Facet.Endpoint(); e.Scheme != "" && policy.WithDefaultPort(wish.Facet).Endpoint().Port == 0 {
			j.warnf("%s means every port, since %s has no default one; add :PORT to grant just one", wish.Facet, e.Scheme)
		}
	}
	var outer *policy.Policy
	var outerPins *exec.Pins
	if parent != nil {
		outer, outerPins = parent.Policy, parent.Programs.Pins()
		programs = outer.Grant.Attenuate(programs)
	}
	pins, err := exec.PinEntries(programs, j.search, outerPins)
	if err != nil {
		return nil, err
	}
	wishes = append(wishes, extras...)
	names := slices.Sorted(maps.Keys(pins.All()))
	for _, name := range names {
		wishes = j.appendProgram(wishes, pins.All()[name], policy.OriginPin)
	}
	p, dropped, err := policy.Anchor(wishes, j.Request.Hardlinks, j.setting.Find, outer)
	if err != nil {
		return nil, err
	}
	p.MarkInstalled(j.Request.ToolProfiles)
	j.addLoopback(p, outer)
	if err := j.addNetwork(p, outer); err != nil {
		p.Release()
		return nil, err
	}
	j.warnDropped(dropped, p, outer)
	if j.Session == nil {
		j.Lacking = grantOf(dropped)
	} else {
		j.childrenLack = grantOf(dropped)
	}
	j.warnOfIdleReadOnly(p)
	for _, name := range names {
		if pin := pins.All()[name]; pin.Replaceable(p) {
			j.warnf("the allowed program %q lies where the command can overwrite it", name)
		}
	}
	return &session.Session{ID: id, Parent: parent, Policy: p, Programs: exec.NewRules(p, pins)}, nil
}

func grantOf(wishes []policy.Wish) grant.Grant {
	facets := make([]grant.Facet, len(wishes))
	for i, wish := range wishes {
		facets[i] = policy.WithDefaultPort(wish.Facet)
	}
	return grant.New(facets...)
}

func (j *Job) warnDropped(dropped []policy.Wish, p, outer *policy.Policy) {
	var specs []string
	for _, wish := range dropped {
		// Optional paths are many, and may not even exist.
		if !wish.Optional || wish.Facet.Kind() != grant.FS {
			specs = append(specs, wish.Facet.String())
		}
	}
	if len(specs) > 0 {
		j.warnf("dropped or narrowed, as the parent session lacks it: %s", strings.Join(specs, ", "))
	}
	if outer != nil && policy.LinkedAccess(p.Hardlinks) > policy.LinkedAccess(outer.Hardlinks) {
		j.warnf("the parent session's --hardlinks %s still applies", outer.Hardlinks)
	}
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
