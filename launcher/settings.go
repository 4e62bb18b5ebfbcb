package launcher

import "github.com/contain/contain/internal/wiring"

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
type Limits = wiring.Limits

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
