package guard

import (
	"errors"
	"net"
	"strconv"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/session"
)

// Settings are a session's own guards.
type Settings struct {
	Rules []job.Rule `json:",omitempty"`
	// Caches is the directory of contain's caches. Nothing is guarded there, since nothing there is run outside.
	Caches job.Text `json:",omitempty"`
}

// Lists are the rules that were written together, in one profile or on one command line.
type Lists = struct {
	Hold, Mask             []string
	Hide, Protect, Unguard []string
	HideDotenv, ProtectGit bool
}

// Add adds the rules that were written together, under a number of their own. Zero is for contain's own rules.
func (s *Settings) Add(lists Lists, number int, from job.Source) {
	add := func(kind pattern.Kind, patterns ...string) {
		for _, text := range patterns {
			rule := job.Rule{Kind: string(kind), Pattern: job.Text(text), Origin: from.Origin, List: number}
			s.Rules = append(s.Rules, rule)
		}
	}
	if lists.HideDotenv {
		add(pattern.HideDotenv, "")
	}
	if lists.ProtectGit {
		add(pattern.ProtectGit, "")
	}
	add(pattern.Hold, lists.Hold...)
	add(pattern.Mask, lists.Mask...)
	add(pattern.Hide, lists.Hide...)
	add(pattern.Protect, lists.Protect...)
	add(pattern.Unguard, lists.Unguard...)
}

// RulesOf converts rules that have crossed between processes.
func RulesOf(carried []job.Rule) (rules []pattern.Rule) {
	for _, r := range carried {
		kind, origin := pattern.Kind(r.Kind), string(r.Origin)
		rules = append(rules, pattern.Rule{Kind: kind, Pattern: string(r.Pattern), List: r.List, Origin: origin})
	}
	return rules
}

type room struct {
	job.Base
	settings *Settings
	set      *Set // nil if the session has no guard of its own
}

// Open implements job.Settings. Any session may need guards for contain's own directories.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	r := &room{Base: job.Base{Job: j}, settings: s}
	j.Hooks.Restrict = r.restrict
	return r, nil
}

// setOf returns a session's own guards, or nil.
func setOf(s *session.Session) *Set { return *session.State[*Set](s) }

// Attach gives the command's session its guards. The command's programs have the guards as its descendants.
func (r *room) Attach(s *session.Session) (err error) {
	r.warnOfIdleReadOnly(s.Policy)
	if s.IsChildren() {
		return nil
	}
	rules, reserved := r.reserve()
	rules = append(rules, RulesOf(r.settings.Rules)...)
	if len(rules) > 0 {
		if r.set, err = New(rules, r.place(reserved)); err != nil {
			return err
		}
	}
	hooks := esauth.HooksOf(s)
	if r.set != nil {
		*session.State[*Set](s) = r.set
		s.Policy.Exclusions = append(s.Policy.Exclusions, r.set)
		hooks.Vetoes = append(hooks.Vetoes, veto{r.set, s})
		hooks.Witnesses = append(hooks.Witnesses, witness{r.set})
		if r.set.isHeld {
			s.Policy.Holder = r.set
		}
	} else if len(rules) > 0 {
		r.Warnf("%s has no effect: the session has no guard of its own, and cannot lift one of its parent's",
			option.Unguard)
	}
	if s.Policy.Unreadable != nil {
		hooks.Vetoes = append(hooks.Vetoes, unreadable(s.Policy.Unreadable))
	}
	return nil
}

func (r *room) place(reserved []string) Place {
	p := r.Session.Policy
	place := Place{
		Dir: r.Canonical(string(r.Request.Dir)), Home: r.Canonical(string(r.Request.Home)),
		Reserved: reserved, Temp: r.PathsGrantedAs(policy.RoleTemporary), ShowsGitConfig: r.IsOnMac(),
		Writable: p.CanWrite,
		Connects: func(host string, port uint16) bool {
			wanted, err := route.ParseHost(net.JoinHostPort(host, strconv.Itoa(int(port))))
			if err != nil {
				return false
			}
			_, isAllowed := p.AllowsNet(grant.Connect, wanted.Endpoint())
			return isAllowed
		},
	}
	for _, root := range p.Roots {
		if root.Role.IsTools() {
			place.Tools = append(place.Tools, root.Path)
		} else if root.Role != policy.RoleSystem {
			place.Granted = append(place.Granted, root.Path)
		}
	}
	if r.settings.Caches != "" {
		if caches := r.Canonical(string(r.settings.Caches)); !resolve.Within(place.Dir, caches) {
			place.Temp = append(place.Temp, caches)
		}
	}
	return place
}

// Needs has the supervisor perform whatever a guard could refuse. On a Mac, Seatbelt enforces the guards.
func (r *room) Needs(bool) plan.Needs {
	if r.set == nil || r.IsOnMac() {
		return 0
	}
	needs := plan.NeedsAuthorizer | plan.PerformsChanges
	if r.set.hides || r.set.isHeld {
		needs |= plan.SeesFollowingStats | plan.SeesStats | plan.PerformsReads
	}
	if r.set.hides {
		needs |= plan.PerformsListings
	}
	if r.set.isHeld {
		needs |= plan.SeesNames
	}
	return needs
}

func (r *room) Refusal(_ *plan.Plan, unmet plan.Needs) error {
	if unmet.Has(plan.NeedsAuthorizer) {
		return option.Errorf("guards need the authorizer, so %s, %s, %s, %s and the guard profile cannot go with %s",
			option.Hold, option.Mask, option.Hide, option.Protect, option.KernelOnly)
	}
	return option.Errorf("nothing can be hidden, held or masked in this session, since the outermost one runs with %s "+
		"and has none of those; leave out %[1]s there", option.Fast)
}

// Ready says how Seatbelt's rules, which go by paths alone, differ from the authorizer's answers on Linux.
func (r *room) Ready() error {
	r.warnOfUnseenWorkTrees()
	if r.set == nil || !r.IsOnMac() || r.Plan.Learning {
		return nil
	}
	words := "guards that follow a moved directory"
	lacks := option.Sprintf("a directory that is moved takes its files past the guards that protect by name")
	if r.set.isHeld {
		lacks = option.Sprintf("%s; what would be held is protected, and what would be masked is hidden", lacks)
	}
	if r.set.hides || r.set.masking.Globs() != nil {
		lacks = option.Sprintf("%s; a hidden file is refused and does not look absent, "+
			"even if the session made it", lacks)
	}
	if r.set.git != nil {
		words += ", any change to git's settings"
		lacks = option.Sprintf("%s; git's settings cannot be changed at all, "+
			"so init, clone, remote add, push -u and am need %s; "+
			"bare repositories and a rebase's to-do list are not protected", lacks, option.Unguard)
	}
	r.Plan.Lack(words, "Seatbelt holds guards by path alone: %s", lacks)
	return nil
}

// Describe lists a session's own guards, and then those of each session around it.
func (r *room) Describe(s *session.Session, start *esauth.Record) {
	for owner := s; owner != nil; owner = owner.Parent {
		set := setOf(owner)
		if set == nil {
			continue
		}
		for _, rule := range set.Rules {
			g := recordOf(rule)
			if owner != s {
				g.Session, g.Pattern = owner.ID, set.fromAnywhere(rule.Pattern)
			}
			start.Guards = append(start.Guards, g)
		}
	}
}

func recordOf(r pattern.Rule) esauth.Guard {
	return esauth.Guard{Kind: string(r.Kind), Pattern: r.Pattern, Origin: r.Origin}
}

func (r *room) restrict(trees, lifted []string, carried []job.Rule) (apply func(), err error) {
	if r.set == nil && len(lifted) > 0 {
		return nil, errors.New("the session has no guard to lift")
	} else if r.set == nil {
		return func() {}, nil
	}
	rules := RulesOf(carried)
	for _, text := range lifted {
		rules = append(rules, pattern.Rule{Kind: pattern.Unguard, Pattern: text, Origin: policy.OriginAddition})
	}
	return r.set.prepareLater(trees, rules)
}

func (r *room) Close() { r.set.Close() }
