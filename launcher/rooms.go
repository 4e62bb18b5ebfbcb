package launcher

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/wiring"
)

// This file converts the public fields to the settings of the rooms.

// sourced is the Cmd's own settings, or a profile's.
type sourced struct {
	Settings
	from job.Source
}

// allSettings returns the Cmd's own settings, and then those of its profiles.
func (c *Cmd) allSettings() []sourced {
	all := []sourced{{c.Settings, job.Typed}}
	for _, p := range c.SettingProfiles {
		all = append(all, sourced{p.Settings, p.source(p.Name)})
	}
	return all
}

// converter is a Cmd whose request is being made.
type converter struct {
	*Cmd
	rooms *wiring.Settings
}

// newRooms returns the settings that every run has.
func newRooms() *wiring.Settings {
	rooms := new(wiring.Settings)
	rooms.Inquiry.Cautioner = advice.Cautioner
	return rooms
}

func roomsOf(req *job.Request) *wiring.Settings { return req.Rooms.(*wiring.Settings) }

// The numbers of the lists of guards.
const ownList, firstProfileList = 1, 2

// addRooms completes a request. It makes the directories that last, unless this is a dry run.
func (c converter) addRooms(req *job.Request, isDry bool) error {
	r := c.rooms
	req.Rooms = r
	r.View.IsOff = c.NoView
	c.addChildren(req)
	r.Guard.Add(c.Guards, ownList, job.Typed)
	for i, p := range c.GuardProfiles {
		r.Guard.Add(p.Guards, firstProfileList+i, p.source(p.Name))
	}
	r.Guard.Caches = job.Text(project.Caches())
	for _, s := range c.allSettings() {
		if err := c.addSettings(req, s); err != nil {
			return err
		}
	}
	c.withholdSecrets(req)
	if err := c.addLive(req); err != nil {
		return err
	}
	if err := c.addStores(string(req.Dir), isDry); err != nil {
		return err
	}
	return c.addJournal(req, isDry)
}

func (c converter) addSettings(req *job.Request, s sourced) error {
	r := c.rooms
	want := func(wanted **job.Source, isSet bool) {
		if isSet && *wanted == nil {
			*wanted = &s.from
		}
	}
	want(&r.Loopback.Wanted, s.Loopback)
	want(&r.Live.Wanted, s.Live)
	want(&r.Journal.Wanted, s.Journal)
	r.Limits.Lower(c.Limits.Or(s.Limits), s.from)
	r.Hosts.AddDomains(s.Domains, s.from)
	r.Relay.ChooseProxy(s.Proxy, s.from, req.Env)
	if system == "darwin" {
		req.Mac.Preferences, req.Mac.IsBundle = append(req.Mac.Preferences, s.Preferences...), c.isBundle
	}
	for _, dir := range s.Private {
		r.Overlay.AddPrivate(dir, s.from)
	}
	for _, seed := range s.Seeds {
		if err := r.Overlay.AddSeed(seed.Dir, seed.Source, seed.Lists, seed.Only, s.from); err != nil {
			return err
		}
	}
	for _, secret := range s.Secrets {
		warning, err := r.Relay.AddSecret(req, secret, s.from, supervisor.InSession())
		if warning != "" {
			c.warnf("%s", warning)
		}
		if err != nil {
			return fmt.Errorf("cannot use the secret %s: %w", secret.Name, err)
		}
	}
	return nil
}

// addStores gives each private directory but /tmp a place that lasts with the project.
func (c converter) addStores(workingDir string, isDry bool) error {
	private := c.rooms.Overlay.Private
	if private == nil {
		return nil
	}
	root, isKept := project.Root(workingDir), false
	for i := range private {
		p := &private[i]
		dir := filepath.Clean(string(p.Dir))
		if dir == "/tmp" || !filepath.IsAbs(dir) || resolve.Canonical(dir) == resolve.Canonical("/tmp") {
			continue
		}
		if p.Store = job.Text(project.Store(root, dir)); p.Store == "" || isDry {
			continue
		}
		// Without a store the directory ends with the session, which only a profile or a child session settles for.
		switch err := project.MakeStore(root, dir); {
		case err == nil:
			isKept = true
		case p.IsTyped && !supervisor.InSession():
			return fmt.Errorf("cannot keep the private %s: %w", dir, err)
		default:
			p.Store = os.DevNull // the room finds that this is no directory, and says what follows
		}
	}
	if isKept {
		_ = project.NoteUse(project.States(), root) // the note serves only contain cache
	}
	return nil
}
