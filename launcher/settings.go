package launcher

import (
	"path/filepath"
	"reflect"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/wiring"
)

// Settings are what a session has beside its grant and its guards. They also apply to the programs that the command
// starts, except for Domains.
type Settings struct {
	// Private has the absolute paths of directories to replace by empty ones, in which granted paths still show.
	// They last with the project, which is Dir or its repository. An output in /tmp or /var/tmp that the command's
	// arguments name is copied to the real place at the end.
	Private []string
	// Loopback lets the session talk to itself: it may listen on any port, for this machine alone, and use UDP among
	// its own sockets.
	Loopback bool
	// Live lets the user list the session, read its log and widen its grant with the contain command.
	// A child session ignores Live.
	Live bool
	// Journal saves what the session changes, for contain changes and contain undo. A child session's changes go to
	// the journal of the outermost session.
	Journal bool
	// Domains admit a name and the names beneath it. Each is written NAME[:PORT]. A public suffix is refused.
	Domains []string
	// Secrets keep values out of the session.
	Secrets []Secret
	// Proxy is a company proxy's URL, ProxyFromEnvironment or NoProxy. The session reaches its hosts through the proxy,
	// and never sees the proxy. A child session uses the proxy of the outermost session.
	Proxy string
	// Limits cap the whole process tree, child sessions included. A limit that the Cmd sets replaces the profiles'.
	// Among profiles, the lowest limit counts.
	Limits
	// Preferences are the domains of macOS's preferences that the session may read, such as com.example.tool.
	Preferences []string
	// Seeds keep caches from starting cold. They work in an outermost session on Linux, where the authorizer sees
	// every lookup.
	Seeds []Seed
}

// The values of Settings.Proxy that are not URLs.
const (
	// ProxyFromEnvironment takes the caller's http_proxy, https_proxy, all_proxy and no_proxy, in upper or lower case.
	ProxyFromEnvironment = "env"
	// NoProxy turns off the proxy that a profile sets.
	NoProxy = "none"
)

// Limits are Memory in bytes, Processes, which counts threads too, and CPUs. Zero is no limit.
type Limits = wiring.Limits

// Secret gives the command a placeholder in a variable, and grants the secret's hosts. A relay replaces the
// placeholder by the real value in the authentication headers of HTTPS requests to those hosts.
type Secret struct {
	// Name is the name of the variable.
	Name string
	// Hosts are each HOST[:PORT], with 443 as the default.
	Hosts []string
	// At most one of Value, File and Command is set. With none, the value is that of the variable in Cmd.Env, or else
	// in the caller's environment. File is read, and Command is run by /bin/sh outside the session, at the start and
	// again when the value expires.
	Value, File, Command string
}

// ParseSecret takes NAME=HOST[:PORT][,...].
func ParseSecret(text string) (Secret, error) {
	name, hosts, err := profile.SplitSecret(text)
	return Secret{Name: name, Hosts: hosts}, err
}

// Seed fills a cache that the session can write. When the session asks for a file that Dir lacks, the file is copied
// from Source, which needs no grant and cannot be listed. Files directly in Source are never copied, since tools keep
// their settings there.
type Seed struct {
	Dir, Source string
	// Lists lets the session list a directory beneath Source, if the session knows the directory's name.
	Lists bool
	// Only limits what is copied and listed. It has patterns of paths from Source, separated by spaces.
	// A pattern that starts with "!" excludes.
	Only string
}

// SettingProfile is a named set of settings. A private directory that this host cannot have is skipped.
type SettingProfile struct {
	Name string
	Settings

	label
}

// settingProfileOf copies fields by name, so that a new key of a profile needs no line here.
func settingProfileOf(loaded profile.Settings) SettingProfile {
	p := SettingProfile{label: label{loaded.Name}}
	for field, value := range reflect.ValueOf(loaded).Fields() {
		if public := reflect.ValueOf(&p).Elem().FieldByName(field.Name); public.Type() == field.Type {
			public.Set(value)
		}
	}
	for _, secret := range loaded.Secrets {
		p.Secrets = append(p.Secrets, Secret{Name: secret.Name, Hosts: secret.Hosts})
	}
	for _, seed := range loaded.Seeds {
		p.Seeds = append(p.Seeds, Seed(seed))
	}
	return p
}

// Guards take paths out of what a grant allows. A pattern reads as in .gitignore: one without
// a slash matches that name at any depth, and one with a slash starts from Dir, / or ~.
type Guards struct {
	// Hold has the paths whose changes only sessions see, until the user accepts them. Mask has the files that are read
	// with placeholders for their secrets, and whose changes are held too. A pattern that starts with ! leaves paths
	// out of what the other patterns in the same field match.
	Hold, Mask []string
	// Hide has the paths that can be neither opened nor changed, and Protect the paths that can only be read.
	// A pattern in Protect that starts with ! leaves paths out of what the other patterns in Protect match.
	Hide, Protect []string
	// Unguard has the exceptions to the guards. An exception lifts no guard of an enclosing session.
	Unguard []string
	// HideDotenv masks .env and .env.*, except for examples and for what git holds already.
	HideDotenv bool
	// ProtectGit holds whatever makes git run a program, or send or write something else.
	ProtectGit bool
}

// GuardProfile is a named set of guards.
type GuardProfile struct {
	Name string
	Guards

	label
	followsAdditions bool
}

// LoadGuardProfile adds the built-in profile "guard".
// Call it once Dir and Grant are set, since they say where the project is.
func (c *Cmd) LoadGuardProfile() error {
	builtin, err := c.builtinGuards(c.Grant)
	if err == nil {
		c.GuardProfiles = append(c.GuardProfiles, builtin)
	}
	return err
}

func (c *Cmd) builtinGuards(g grant.Grant) (GuardProfile, error) {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return GuardProfile{}, err
	}
	guards, err := profile.BuiltinGuards(profile.Run{Dir: dir, Project: dir, Grant: g})
	return guardProfileOf(guards), err
}

func guardProfileOf(g profile.Guards) GuardProfile {
	return GuardProfile{
		Name: g.Name, Guards: Guards(g.Rules), label: label{g.Name}, followsAdditions: g.FollowsAdditions(),
	}
}
