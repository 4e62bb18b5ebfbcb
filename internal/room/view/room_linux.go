package view

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

// outcome is an outermost session's view, or why it has none.
type outcome struct {
	view   *View
	whyNot string
}

type room struct {
	job.Base
	settings *Settings
	outcome
	workingDir int // a handle in the view, or zero
}

// Open implements job.Settings.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	r := &room{Base: job.Base{Job: j}, settings: s}
	switch {
	case j.IsOnMac() || j.FixedPlan != nil:
		return nil, nil
	case j.IsChild() && j.Parent.Plan.Mode == plan.Fast:
		r.outcome = *session.State[outcome](j.Parent.Session.Outermost())
	case !j.IsChild() && j.Request.Mode == plan.Fast:
		j.Hooks.Mount = r.mount
	default:
		return nil, nil
	}
	return r, nil
}

// mount builds the view. Nothing else shows whether the host allows one.
func (r *room) mount() (isMounted bool) {
	defer func() { *session.State[outcome](r.Session) = r.outcome }()
	if r.whyNot = r.obstacle(); r.whyNot != "" {
		return false
	}
	view, err := build(r.Session.Policy, resolve.Canonical(string(r.Request.Dir)), seccomp.SharedMemoryOf(r.ID))
	if err != nil {
		r.whyNot = err.Error()
		return false
	}
	hooks := seccomp.HooksOf(r.Session)
	r.view, hooks.Mounts, hooks.Launch = view, view, append(hooks.Launch, r.enter)
	r.Hooks.Follow = append(r.Hooks.Follow, r.follow)
	return true
}

func isDirectory(fd int) bool {
	st, _ := resolve.Fstat(fd)
	return st.Is(unix.S_IFDIR)
}

// obstacle returns why the session can have no view on any host, or "".
func (r *room) obstacle() string {
	switch p := r.Session.Policy; {
	case r.settings.IsOff:
		return "it was turned off"
	case p.Holder != nil:
		return "paths are held or masked, so the supervisor must see every lookup"
	case p.Reach("/dev/pts").Root != nil:
		return "the grant covers /dev/pts, and only Landlock can leave the terminals out of it"
	case slices.ContainsFunc(policy.ResolverFiles, p.CanWrite):
		return "the grant can change the resolver's files in /etc, which the view would serve"
	case r.Session.Children != nil && p.Mapper != nil && r.wouldShowChildrenMore():
		return "the command's programs share its private directory, and could read all that is mounted in it"
	}
	return ""
}

// wouldShowChildrenMore reports whether a path that the command's programs lack is, or could come to be, mounted in a
// mapping. Landlock's rule for a directory covers all that is mounted in the directory.
func (r *room) wouldShowChildrenMore() bool {
	own, children := r.Session.Policy, r.Session.Children.Policy
	isKeptFromChildren := func(root *policy.Root) bool {
		isAround := func(in policy.Mapping) bool { return resolve.Within(root.Path, in.Dir) }
		return slices.ContainsFunc(own.Mappings(), isAround) && !children.Reach(root.Path).Allows(root.Access)
	}
	mayBeAdded := r.Session.IsLive && !r.AllNeeds(true).Has(plan.PerformsReads)
	return mayBeAdded || slices.ContainsFunc(own.Roots, isKeptFromChildren)
}

func (r *room) Needs(isMounted bool) (needs plan.Needs) {
	if !isMounted || r.IsChild() {
		return 0
	}
	// From an inherited directory, ".." leads among the host's mounts.
	if slices.ContainsFunc(slices.Concat(r.Streams, r.Request.Descriptors), isDirectory) {
		needs |= plan.SeesStats
	}
	// A mount would go on showing a file that has been replaced.
	if slices.ContainsFunc(sharedMemory(r.Session.Policy, "").Shown(), resolve.IsNonDirectory) {
		needs |= plan.SeesFollowingStats
	}
	return needs
}

func (r *room) Describe(_ *session.Session, start *esauth.Record) {
	if r.view != nil {
		job.AddSetting(start, "view", "mounted", job.Text(plan.Fast))
	} else {
		job.AddSetting(start, NoViewSetting, "("+r.whyNot+")", job.Text(plan.Fast))
	}
}

// Begin gives a session's layer rules for what the skeleton serves, since those files have other inodes.
func (r *room) Begin(s *session.Session) error {
	if r.view == nil {
		return nil
	}
	var served []string
	if s.Parent == nil {
		r.view.judge = newJudge(seccomp.SandboxOf(s).Source())
		r.view.skeleton.judge.Store(new(Judge(r.view.judge)))
		// All that is mounted is in this session's grant, and the skeleton asks before it opens anything.
		if err := allowReading(s, r.view.root.Top, false); err != nil {
			return err
		}
	} else if s.Policy.NeedsResolver() {
		served = slices.Clone(policy.ResolverFiles)
	}
	for _, entry := range s.Policy.Entries {
		// The outermost session's rule runs no program, and there is no program among the system's files.
		needsRule := s.Parent != nil || entry.Role != policy.RoleSystem
		if name := entry.Facet.Path(); needsRule && name != "" && r.view.Serves(name) {
			served = append(served, name)
		}
	}
	for _, name := range served {
		if err := r.admit(s, name); err != nil {
			return err
		}
	}
	return nil
}

func (r *room) admit(s *session.Session, canonical string) error {
	handle, err := r.view.open(canonical)
	if err != nil {
		return nil //nolint:nilerr // the file has gone, and needs no rule
	}
	defer unix.Close(handle)
	if id, _ := resolve.Identify(handle); r.view.isSkeleton(id) {
		return allowReading(s, handle, true)
	}
	return nil
}

func (r *room) enter(c *spawn.Command) error {
	dir, err := r.view.open(resolve.Canonical(string(r.Request.Dir)))
	if err != nil {
		return fmt.Errorf("cannot enter %q in the mount view: %w", r.Request.Dir, err)
	}
	c.Root, c.RootDir, r.workingDir = r.view.root, dir, dir
	return nil
}

func (r *room) follow() {
	if err := r.view.follow(); err != nil {
		r.Warn(option.Sprintf("the mount view has not followed the change: %v", err))
	}
}

func (r *room) Stop() {
	if r.workingDir != 0 {
		_ = unix.Close(r.workingDir)
	}
	if !r.IsChild() && r.view != nil {
		r.view.close()
	}
}

// allowReading adds a Landlock rule for a file or tree of the view's own.
func allowReading(s *session.Session, handle int, mayRun bool) error {
	st, err := resolve.Fstat(handle)
	rights := uint64(unix.LANDLOCK_ACCESS_FS_READ_FILE)
	if mayRun {
		rights |= unix.LANDLOCK_ACCESS_FS_EXECUTE
	}
	if st.Is(unix.S_IFDIR) {
		rights |= unix.LANDLOCK_ACCESS_FS_READ_DIR
	}
	if err == nil {
		err = landlock.AddRule(landlock.Ruleset(s), handle, rights)
	}
	if err != nil {
		return fmt.Errorf("add a Landlock rule for the mount view: %w", err)
	}
	return nil
}
