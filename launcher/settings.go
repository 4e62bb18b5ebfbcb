package launcher

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/overlay/seed"
)

// Settings are what a session has beside its grant and its guards. The programs that the command starts have them too, but for the domains.
type Settings struct {
	// Private are absolute paths of directories that each get an empty one in their place, with what is granted showing
	// through. The one for /tmp ends with the session. The others last with the project, which is Dir or its repository.
	Private []string
	// Loopback lets the session talk to itself: it may listen on any port, for this machine alone, and use UDP among its own sockets.
	Loopback bool
	// Live opens the session to its user, who can list it, read its log and widen it with the contain command. It means nothing in a child session.
	Live bool
	// Journal saves what the session changes, for contain changes and contain undo. A child session is covered by its outermost one's.
	Journal bool
	// Domains admit a name and those beneath it, each written NAME[:PORT]. A public suffix is refused.
	Domains []string
	// Secrets keep values out of the session.
	Secrets []Secret
	// Proxy is a company proxy's URL, ProxyFromEnvironment or NoProxy. The session reaches its hosts through it, and never sees it.
	// A child session has its outermost one's.
	Proxy string
	// Limits cap the whole tree, child sessions included. Each of the Cmd's own replaces a profile's; among profiles the lowest counts.
	Limits
	// Preferences are the domains of macOS's preferences that the session may read, such as com.example.tool.
	Preferences []string
	// Seeds keep caches from starting cold. They work in an outermost session on Linux, where the authorizer sees every lookup.
	Seeds []Seed
}

// Limits are Memory in bytes, Processes, which counts threads too, and CPUs. Zero is no limit.
type Limits = policy.Limits

// Seed fills a cache that the session can write. When it asks for a file that Dir lacks, that is copied from Source, which
// needs no grant and cannot be listed. Files directly in Source are left out, since tools keep their settings there.
type Seed struct {
	Dir, Source string
	// Lists lets the session list a directory beneath Source, if it knows the name.
	Lists bool
	// Only limits what is copied and listed. It is patterns of paths from Source, separated by spaces. One that starts with "!" excludes.
	Only string
}

// SettingProfile is a named set of settings. A private directory that this host cannot have is skipped.
type SettingProfile struct {
	Name string
	Settings

	label
}

// allSettings returns the Cmd's own settings and those of its profiles, each named by its origin.
func (c *Cmd) allSettings() []SettingProfile {
	all := []SettingProfile{{Name: policy.OriginGrant, Settings: c.Settings}}
	for _, p := range c.SettingProfiles {
		all = append(all, SettingProfile{Name: p.origin(p.Name), Settings: p.Settings})
	}
	return all
}

// addSettings makes the directories that last, unless this is a dry run.
func (c *Cmd) addSettings(req *job.Request, isDry bool) error {
	for _, p := range c.allSettings() {
		origin := job.Text(p.Name)
		if p.Loopback && req.Loopback == "" {
			req.Loopback = origin
		}
		if p.Live && req.Live == "" {
			req.Live = origin
		}
		addLimits(req, Limits.Or(c.Limits, p.Limits), p)
		if system == "darwin" {
			req.Preferences, req.IsBundle = append(req.Preferences, p.Preferences...), c.isBundle
		}
		for _, dir := range p.Private {
			req.Private = append(req.Private, job.Private{Dir: job.Text(dir), Origin: origin})
		}
		for _, s := range p.Seeds {
			if err := seed.Names(s.Only).Check(); err != nil {
				return fmt.Errorf("the seed of %s: %w", s.Dir, err)
			}
			req.Seeds = append(req.Seeds, job.Seed{Dir: job.Text(s.Dir), Source: job.Text(s.Source), Lists: s.Lists, Only: job.Text(s.Only), Origin: origin})
		}
	}
	if req.Private == nil {
		return nil
	}
	root, isKept := project.Root(string(req.Dir)), false
	for i := range req.Private {
		p := &req.Private[i]
		dir := filepath.Clean(string(p.Dir))
		if dir == "/tmp" || !filepath.IsAbs(dir) || resolve.Canonical(dir) == resolve.Canonical("/tmp") {
			continue
		}
		if p.Store = job.Text(project.Store(root, dir)); p.Store == "" || isDry {
			continue
		}
		// Without a store it ends with the session, which only a profile or a child session settles for.
		switch err := project.MakeStore(root, dir); {
		case err == nil:
			isKept = true
		case p.Origin == policy.OriginGrant && !supervisor.InSession():
			return fmt.Errorf("cannot keep the private %s: %w", dir, err)
		default:
			p.Store = unusable
		}
	}
	if isKept {
		_ = project.NoteUse(project.States(), root) // it only serves contain cache
	}
	return nil
}

// addLimits lowers a request's limits, and notes the origin of each that changes.
func addLimits(req *job.Request, limits Limits, from SettingProfile) {
	before := maps.Collect(req.Limits.All)
	req.Limits = req.Limits.Lower(limits)
	for name, value := range req.Limits.All {
		if req.LimitOrigins == nil {
			req.LimitOrigins = map[string]job.Text{}
		}
		if value != before[name] {
			req.LimitOrigins[name] = job.Text(from.Name)
		}
	}
}

// unusable is a store that the supervisor will find to be no directory.
const unusable = os.DevNull
