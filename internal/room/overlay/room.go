// Package overlay gives a session its own version of some paths: the changes that are held, masked copies, private
// directories, which start empty, and caches that are seeded from the user's.
package overlay

import (
	"fmt"
	"slices"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/overlay/seed"
	"github.com/contain/contain/session"
)

// Origin labels the facets for the targets of private directories.
const Origin = "private directory"

// Settings are a session's private directories and seeds, and where its held changes go. The guards say what is held.
type Settings struct {
	Private []Private `json:",omitempty"`
	Seeds   []Seed    `json:",omitempty"`
	// Held is the canonical directory of the project's store. Only an outermost session's counts.
	Held job.Text `json:",omitempty"`
	// Secrets name the variables that have a secret's placeholder.
	Secrets job.Texts `json:",omitempty"`
}

// Private asks for an empty directory in the place of Dir.
type Private struct {
	Dir job.Text
	// Store is an existing directory to use as the target. If Store is empty, the contents end with the session.
	Store job.Text
	// IsTemporary marks /tmp and /var/tmp, from which outputs are copied and in which old files are removed.
	IsTemporary bool `json:",omitempty"`
	// NamesNew has the end record name what is new at the top of the directory.
	NamesNew bool `json:",omitempty"`
	job.Source
}

// Seed asks for the files that a cache lacks to be copied from another cache. See seed.Seed.
type Seed struct {
	Dir, From job.Text
	Lists     bool
	Only      job.Text `json:",omitempty"`
	Origin    job.Text
}

// AddPrivate adds a private directory that ends with the session, until it is given a Store.
func (s *Settings) AddPrivate(dir string, from job.Source) {
	s.Private = append(s.Private, Private{Dir: job.Text(dir), Source: from})
}

// AddSeed adds a seed.
func (s *Settings) AddSeed(dir, source string, lists bool, only string, from job.Source) error {
	if err := seed.Names(only).Check(); err != nil {
		return fmt.Errorf("the seed of %s: %w", dir, err)
	}
	s.Seeds = append(s.Seeds, Seed{job.Text(dir), job.Text(source), lists, job.Text(only), from.Origin})
	return nil
}

type room struct {
	job.Base
	settings *Settings
	private  []*private
	// showsFiles is mapper.showsFiles, called at most once since it takes system calls.
	showsFiles func() bool
	summary    esauth.Overlay
}

// Open implements job.Settings. A session with neither setting may still be advised to have a private directory.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	r := &room{Base: job.Base{Job: j}, settings: s}
	j.Answer(topic, answer)
	return r, r.placePrivate()
}

func (r *room) Attach(s *session.Session) error {
	if !r.IsOnMac() {
		esauth.HooksOf(s).Advise = r.adviserOf(s)
	}
	r.attachLayer(s)
	parent, _ := s.Policy.Mapper.(*mapper)
	if parent == nil && r.private == nil {
		return nil
	}
	m := &mapper{policy: s.Policy, parent: parent, shown: map[string]bool{}}
	s.Policy.Mapper = m
	if s.IsChildren() {
		return nil
	}
	for _, in := range r.private {
		r.warnIfGranted(in)
		// Otherwise one session could leave settings there that a later session, with a wider grant, would obey.
		for _, exclusion := range s.Policy.Exclusions {
			in.kept = append(in.kept, exclusion.ProtectedIn(in.Dir)...)
		}
		m.add(in)
	}
	if !r.Request.DryRun {
		m.makeAncestors()
		r.notePrivate()
	}
	r.Hooks.Follow = append(r.Hooks.Follow, m.makeAncestors)
	r.showsFiles = sync.OnceValue(m.showsFiles)
	return nil
}

func (r *room) warnIfGranted(in *private) {
	switch root := r.Session.Policy.Reach(in.Dir).Root; {
	case root == nil || !in.source.IsTyped:
	case root.Path == in.Dir:
		r.Warnf("%s %s has no effect, since %s shows all of it through", option.Private, in.Dir, root.Spec)
	default:
		r.Warnf("the real %s stays within %s, where a racing program can reach it; %s takes a path out of a grant",
			in.Dir, root.Spec, option.Hide)
	}
}

// Needs has every lookup trapped, unless mounts carry the private directories out. Seeds make do with what is trapped.
func (r *room) Needs(isMounted bool) (needs plan.Needs) {
	if isMounted && slices.ContainsFunc(r.settings.Seeds, func(s Seed) bool { return s.Lists }) {
		needs = plan.SeesListings
	}
	if r.private == nil {
		return needs
	}
	needs |= plan.NeedsAuthorizer | plan.SeesNames
	switch {
	case !isMounted || r.IsChild(): // the mounts are the outermost session's
		needs |= plan.SeesStats
	case r.Session.IsLive || r.settings.Seeds != nil || r.showsFiles():
		// A mount would go on showing a file that has been replaced, and a seed is fetched when it is looked for.
		needs |= plan.SeesFollowingStats
	}
	return needs
}

func (r *room) Refusal(p *plan.Plan, unmet plan.Needs) error {
	const inChild = "this session can have no private directory, since the outermost one"
	switch {
	case r.IsOnMac():
		return option.Errorf("macOS cannot put one directory in the place of another, so %s is refused",
			option.Private)
	case unmet.Has(plan.NeedsAuthorizer):
		return option.Errorf("%s needs the authorizer, so it cannot go with %s", option.Private, option.KernelOnly)
	case p.IsMounted:
		return option.Errorf(inChild+"'s mount view is fixed; leave out %s there", option.Fast)
	}
	return option.Errorf(inChild+" runs with %s and has none; leave out %[1]s there", option.Fast)
}

func (r *room) Stop() {
	if r.Session != nil {
		r.finishHeld()
	}
	r.finishPrivate(&r.summary)
}

func (r *room) End(ended *session.Session, result *job.Result) {
	s := &r.summary
	if ended == r.Session && len(s.Held)+len(s.SetAside)+len(s.Unseen)+len(s.Masked)+len(s.Outputs)+len(s.Private) > 0 {
		result.Overlay = &r.summary
	}
}

// seeds belong to an outermost session, and serve all the sessions in it.
type seeds []*seed.Seed

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	for _, in := range r.private {
		life := " (ends with the session)"
		if in.Lasts || in.wouldLast {
			life = " (lasts with the project)"
		}
		job.AddSetting(start, "private", in.Dir+life, in.source.Origin)
	}
	for _, each := range *session.State[seeds](s.Outermost()) {
		job.AddSetting(start, "seed", fmt.Sprintf("%s <- %s", s.Policy.Name(each.Dir), each), job.Text(each.Origin))
	}
}
