package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/wiring"
)

// converter turns the public fields of a Cmd into the settings of the rooms. No other code does.
type converter struct {
	*Cmd
	req   *job.Request
	rooms *wiring.Settings
	// isDry keeps the converter from making the directories that last.
	isDry, inSession bool
}

// newRooms returns the settings that every run has.
func newRooms() *wiring.Settings {
	rooms := new(wiring.Settings)
	rooms.Inquiry.Cautioner = advice.Cautioner
	return rooms
}

func roomsOf(req *job.Request) *wiring.Settings { return req.Rooms.(*wiring.Settings) }

// The guard room numbers each list of guards that were written together.
const ownList, firstProfileList = 1, 2

// addRooms completes the request. A field of Cmd that only the caller can set has its line here.
func (c converter) addRooms() error {
	r := c.rooms
	r.View.IsOff = c.NoView
	r.Live.Ask = c.Ask
	r.Guard.Caches = job.Text(project.Caches())
	r.Guard.Add(c.Guards, ownList, job.Typed)
	for i, p := range c.GuardProfiles {
		r.Guard.Add(p.Guards, firstProfileList+i, p.source(p.Name))
	}
	c.addChildren()
	if err := c.addSettings(c.Settings, job.Typed); err != nil {
		return err
	}
	for _, p := range c.SettingProfiles {
		if err := c.addSettings(p.Settings, p.source(p.Name)); err != nil {
			return err
		}
	}
	c.withholdSecrets()
	if err := c.completeLive(); err != nil {
		return err
	}
	if err := c.placePrivate(); err != nil {
		return err
	}
	c.placeHeld()
	return c.placeJournal()
}

// placeHeld names the project's store of held changes. A child session that holds anything uses that store too.
func (c converter) placeHeld() {
	overlay := &c.rooms.Overlay
	for _, s := range c.rooms.Relay.Secrets {
		overlay.Secrets = append(overlay.Secrets, s.Name)
	}
	if !c.inSession {
		c.heldRoot = project.Root(string(c.req.Dir))
		overlay.Held = job.Text(project.HeldFor(c.heldRoot))
	}
}

// addSettings adds the Cmd's own settings, or a profile's. Each field of Settings has its line here.
func (c converter) addSettings(s Settings, from job.Source) error {
	r := c.rooms
	want := func(wanted **job.Source, isSet bool) {
		if isSet && *wanted == nil {
			*wanted = &from
		}
	}
	want(&r.Loopback.Wanted, s.Loopback)
	want(&r.Live.Wanted, s.Live)
	want(&r.Journal.Wanted, s.Journal)
	own := c.Limits
	r.Limits.Lower(own.Or(s.Limits), from)
	r.Hosts.AddDomains(s.Domains, from)
	r.Relay.ChooseProxy(s.Proxy, from, c.req.Env)
	if mac := &c.req.Mac; system == "darwin" {
		mac.Preferences, mac.IsBundle = append(mac.Preferences, s.Preferences...), c.isBundle
	}
	for _, dir := range s.Private {
		r.Overlay.AddPrivate(dir, from)
	}
	for _, seed := range s.Seeds {
		if err := r.Overlay.AddSeed(seed.Dir, seed.Source, seed.Lists, seed.Only, from); err != nil {
			return err
		}
	}
	for _, secret := range s.Secrets {
		warning, err := r.Relay.AddSecret(c.req, secret, from, c.inSession)
		if warning != "" {
			c.warnf("%s", warning)
		}
		if err != nil {
			return fmt.Errorf("cannot use the secret %s: %w", secret.Name, err)
		}
	}
	return nil
}

// addChildren adds the fields of Children.
func (c converter) addChildren() {
	req, children := c.req, c.Children
	if children == nil {
		return
	}
	req.NarrowChildren, req.Children = true, facetsOf(policy.OriginChildren, children.Grant, children.Profiles)
	c.rooms.Hosts.AddChildrensDomains(children.Domains)
	c.rooms.Live.ChildrenFollow = children.Follow
	if system == "linux" {
		c.rooms.Children.Env = append(slices.Clone(children.Withhold), environ.List(children.Env).Deduplicated()...)
		return
	}
	// On macOS only the command can hand variables down.
	req.Env = job.Texts(environ.List(slices.Concat(children.Env, req.Env)).Deduplicated())
	req.Mac.MayShare = children.isFromBundle
	if children.Withhold != nil && !req.Mac.MayShare {
		c.warnf("on macOS the programs that the command starts get its variables, secrets included")
	}
}

// withholdSecrets takes the variables of the secrets out of the command's environment.
func (c converter) withholdSecrets() {
	for i := range c.rooms.Relay.Secrets {
		s := &c.rooms.Relay.Secrets[i]
		c.req.Env = job.Texts(environ.List(c.req.Env).Without(s.Name))
		for _, host := range s.Hosts {
			if !c.inSession && c.isAgentsHost(s.Name, host) {
				s.SignInHosts = append(s.SignInHosts, host)
			}
		}
	}
}

// isAgentsHost reports whether an agent's built-in profile is loaded, and has a secret's variable or grants its host.
// The command then has that agent's state, with any sign-in that is kept there. The relay cannot go by the file of
// the sign-in, which the agent rewrites at will.
func (c *Cmd) isAgentsHost(variable, host string) bool {
	wanted, err := wiring.SecretHosts([]string{host})
	if err != nil {
		return false
	}
	grantsHost := func(p Profile) bool { return p.isAgents() && p.Grant.Covers(wanted) }
	hasSecret := func(p SettingProfile) bool { return p.isAgents() && slices.ContainsFunc(p.Secrets, named(variable)) }
	return slices.ContainsFunc(c.Profiles, grantsHost) || slices.ContainsFunc(c.SettingProfiles, hasSecret)
}

func named(variable string) func(Secret) bool {
	return func(s Secret) bool { return s.Name == variable }
}

// completeLive makes the session live if the user is to be asked, and has the denials recorded for its log.
func (c converter) completeLive() error {
	if c.Ask < 0 {
		return errors.New("the time to wait for an answer cannot be negative")
	}
	if live := &c.rooms.Live; c.Ask > 0 && c.OnAsk == nil {
		live.Wanted = cmp.Or(live.Wanted, &job.Typed)
	}
	if c.runs(c.rooms.Live.Wanted) {
		c.req.Detail = max(c.req.Detail, event.Denials)
		c.isLive = true
	}
	return nil
}

// runs reports whether a room that only an enforced, outermost session has will run. If not, the room says why.
func (c converter) runs(wanted *job.Source) bool {
	return wanted != nil && !c.inSession && c.req.Mode != ModeLearn
}

// placeJournal gives the journal its directory. Only a profile settles for having no journal.
func (c converter) placeJournal() error {
	s := &c.rooms.Journal
	if c.JournalLimit < 0 {
		return errors.New("the journal's limit cannot be negative")
	} else if !c.runs(s.Wanted) {
		return nil
	}
	root := project.Root(string(c.req.Dir))
	switch err := c.makeJournals(root); {
	case err == nil:
		s.Project, s.Dir = job.Text(root), job.Text(changes.Dir(project.Key(root)))
		s.Caches, s.Held = job.Text(project.Caches()), c.rooms.Overlay.Held
		s.Limit = cmp.Or(c.JournalLimit, changes.DefaultLimit)
	case s.Wanted.IsTyped:
		return fmt.Errorf("there is no place for the journal: %w", err)
	default:
		c.warnf("this session's changes cannot be undone, since there is no place for its journal: %v", err)
		s.Wanted = nil
	}
	return nil
}

// makeJournals makes the directory of a project's journals.
func (c converter) makeJournals(root string) error {
	if project.Journals() == "" {
		return errors.New("set HOME or XDG_STATE_HOME")
	} else if c.isDry {
		return nil
	}
	if err := os.MkdirAll(project.Journals()+"/"+project.Key(root), 0o700); err != nil {
		return err
	}
	c.journalRoot = root
	return project.NoteUse(project.Journals(), root)
}
