package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/overlay/seed"
)

// Seed asks for the files that a cache lacks to be copied from another.
type Seed struct {
	Dir, Source Text
	// Lists says that the directories beneath Source can be listed too.
	Lists  bool
	Only   Text `json:",omitempty"`
	Origin Text
}

// settingWishes returns the facets that the settings beside the grant come to.
func (j *Job) settingWishes() (wishes []policy.Wish) {
	if j.TempDir != "" {
		wishes = appendPath(wishes, policy.WriteAccess, j.TempDir, policy.OriginTemp)
	}
	for _, dir := range j.userDirs {
		wishes = appendPath(wishes, policy.WriteAccess, dir, policy.OriginTemp)
	}
	if j.TrustDir != "" {
		wishes = appendPath(wishes, policy.ReadAccess, j.TrustDir, policy.OriginRelay)
	}
	if group := j.setting.Host.Cgroup.Dir; group != "" {
		wishes = appendPath(wishes, policy.ReadAccess, group, policy.OriginLimits) // runtimes size themselves by it
	}
	for _, store := range j.stores() {
		wishes = appendPath(wishes, policy.WriteAccess, store, policy.OriginPrivate)
	}
	if j.Request.Loopback != "" {
		wishes = append(wishes, policy.WishesFor(grant.MustParse("net:listen:localhost").Facets(), policy.OriginLoopback, false)...)
	}
	return wishes
}

// addLoopback is for the command's session and for that of its programs.
func (j *Job) addLoopback(p, outer *policy.Policy) {
	p.Loopback = j.Request.Loopback != "" && (outer == nil || outer.Loopback)
	if j.Request.Loopback == policy.OriginGrant && !p.Loopback && j.Session == nil {
		j.warnf("--loopback is narrowed to what the parent session may listen on, since that one lacks it")
	}
}

// addLimits keeps, in a child session, those that are lower than its ancestors'.
func (j *Job) addLimits() {
	asked, p := j.Request.Limits, j.Session.Policy
	outer := p.AllLimits()
	if asked.Lower(outer) != asked.Or(outer) {
		j.warnf("a child session can only lower a limit, so the parent session's still applies")
	}
	p.Limits = asked.Only(func(name string) bool {
		isNamed := func(other string) bool { return other == name }
		return asked.Lower(outer).Only(isNamed) != outer.Only(isNamed)
	})
}

// addJournal comes before the plan, and before the policy of the command's programs.
func (j *Job) addJournal() error {
	asked := j.Request.Journal
	var why string
	switch {
	case asked == nil || j.setting.Parent != nil || j.setting.Plan != nil:
		return nil
	case j.Request.Mode == plan.KernelOnly:
		why = "with --kernel-only nobody sees a change before it is made"
	case j.hasSeatbeltAlone():
		why = noJournalOnMac
	default:
		j.Session.Policy.IsJournalled = true
		return nil
	}
	if asked.Origin == policy.OriginGrant {
		return errors.New("there can be no journal: " + why)
	}
	if !j.isOnMac() {
		j.warnf("this session has no journal, so its changes cannot be undone: %s", why)
	}
	return nil
}

// openToUser is for an outermost session alone. Whoever starts a child session is contained, and is not the user.
func (j *Job) openToUser() {
	req, s := j.Request, j.Session
	if s.Parent != nil || s.Learning {
		return
	}
	s.IsLive, s.Asks = req.Live != "", req.Ask > 0 && j.Plan.CanWiden
	if c := s.Children; c != nil && req.ChildrenFollow {
		c.Follows, c.IsLive, c.Asks = true, s.IsLive, s.Asks
	}
	if req.Ask > 0 && !s.Asks {
		j.warnf("nothing will be asked: %s", j.Plan.WhyFixed())
	}
}

// addSeeds is for an outermost session alone. A child has its parent's, and could otherwise name any source.
func (j *Job) addSeeds() {
	p := j.Session.Policy
	if j.setting.Parent != nil || !j.Plan.Traps.SeesFiles() {
		return
	}
	for _, asked := range j.Request.Seeds {
		cache, source := j.setting.Find.Describe(string(asked.Dir)), j.setting.Find.Describe(string(asked.Source))
		// An earlier run could have left a symlink, to have the copies made where it may not write.
		// A source that has been deleted still counts, so that its copies go too.
		if cache == nil || source == nil || source.Exists() && !source.IsDir() || slices.ContainsFunc(cache.Symlinks, p.CanWrite) {
			continue
		}
		if dir := p.Locate(cache.Path, ""); dir != source.Path && p.CanWrite(dir) {
			p.Seeds = append(p.Seeds, &seed.Seed{Dir: dir, Source: source.Path, Lists: asked.Lists, Only: seed.Names(asked.Only), Origin: string(asked.Origin)})
		}
	}
	if children := j.Session.Children; children != nil {
		children.Policy.Seeds = p.Seeds
	}
}

// settings describes what the session has beside its grant and its guards.
func (j *Job) settings() (all []esauth.Setting) {
	p := j.Session.Policy
	add := func(kind, value, origin string) {
		all = append(all, esauth.Setting{Kind: kind, Value: value, Origin: origin})
	}
	for _, in := range j.private {
		if in.isTemporary && !in.isUnmade {
			add("private", in.Dir+" (ends with the session)", in.origin)
		} else {
			add("private", in.Dir+" (lasts with the project)", in.origin)
		}
	}
	if j.Plan.View {
		add("view", "mounted", string(plan.Fast))
	} else if j.Plan.NoView != "" {
		add(plan.NoViewSetting, "("+j.Plan.NoView+")", string(plan.Fast))
	}
	if p.HasSystemLinks() && (j.Plan.Traps.Stat || j.Plan.View) {
		add("links", "from /usr into /etc", policy.OriginSystem)
	}
	if p.Loopback {
		add("loopback", "", string(j.Request.Loopback))
	}
	all = append(all, j.networkSettings()...)
	for name, value := range p.Limits.All {
		add("limit", name+" "+value+" ("+j.Plan.LimitHolder(name)+")", string(j.Request.LimitOrigins[name]))
	}
	if p.IsJournalled && j.Session.Parent == nil {
		add("journal", "", string(j.Request.Journal.Origin))
	}
	if j.Session.IsLive {
		add("live", "", string(j.Request.Live))
	}
	if j.Session.Asks {
		add("ask", j.Request.Ask.String(), policy.OriginGrant)
	}
	for _, s := range p.Seeds {
		add("seed", fmt.Sprintf("%s <- %s", p.Name(s.Dir), s), s.Origin)
	}
	for _, domain := range j.Request.Preferences {
		add("preferences", domain, "profile")
	}
	for _, fd := range j.Request.Descriptors {
		add("descriptor", strconv.Itoa(fd), policy.OriginGrant)
	}
	return all
}
