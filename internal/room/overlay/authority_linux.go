package overlay

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// A held hook would run in each session that sees it. So a session sees only what was held by one that had all of its
// credentials, and that was nested no deeper.

// credentials are those of a session's variables and grant, for as long as the user adds nothing to the grant.
type credentials struct {
	of    *policy.Policy
	names []string
}

func (r *room) credentialsOf(s *session.Session) *credentials {
	c := &credentials{of: s.Policy.Now()}
	for _, variable := range r.Env {
		name, value, _ := strings.Cut(variable, "=")
		isSecret := slices.Contains(r.settings.Secrets, name) || name != "PWD" && settings.IsSecret(name, value)
		if isSecret && (!s.IsChildren() || !slices.Contains(r.ChildrenEnv, name)) {
			c.names = append(c.names, name)
		}
	}
	req := r.Outermost().Request
	home, dir := resolve.Canonical(string(req.Home)), resolve.Canonical(string(req.Dir))
	for _, root := range c.of.Roots {
		if name := credentialIn(root, home, dir); name != "" {
			c.names = append(c.names, name)
		}
	}
	return c
}

func (l *layer) authority() (a held.Authority) {
	for s := l.session; s.Parent != nil; s = s.Parent {
		if !s.IsChildren() {
			a.Depth++
		}
	}
	c := l.credentials.Load()
	if c == nil || c.of != l.session.Policy.Now() {
		c = l.room.credentialsOf(l.session)
		l.credentials.Store(c)
	}
	a.Credentials = slices.Clone(c.names)
	for _, h := range l.holders {
		a.Credentials = append(a.Credentials, h.Unmasked()...)
	}
	a.Credentials = slices.Compact(slices.Sorted(slices.Values(a.Credentials)))
	return a
}

// credentialIn names the credential that a granted path has, or returns "".
func credentialIn(root *policy.Root, home, dir string) string {
	switch {
	case root.IsShm || root.Role == policy.RoleSystem || root.Role == policy.RoleTemporary:
		return ""
	case root.Anchor.Stat().Is(unix.S_IFSOCK): // an agent's socket has another number at each login
		return "the socket " + strings.TrimRight(path.Base(root.Path), ".0123456789")
	case resolve.Within(dir, root.Path) && !resolve.Within(home, root.Path) || resolve.Within(root.Path, dir):
		return ""
	}
	// A tool's profile grants the tool's programs from inside its state, and those are no credential.
	isPart := root.Role == policy.RoleTool && settings.IsInStore(resolve.Dir(root.Path), home) && root.Anchor.IsDir()
	if resolve.Within(home, root.Path) || settings.IsInStore(root.Path, home) && !isPart {
		return root.Path
	}
	return ""
}

// trusts reports whether the session may see what another has held. It returns the credentials that the other lacked.
func (l *layer) trusts(other held.Authority) (lacked []string, isTrusted bool) {
	own := l.authority()
	lacked = slices.DeleteFunc(own.Credentials,
		func(name string) bool { return slices.Contains(other.Credentials, name) })
	return lacked, len(lacked) == 0 && other.Depth <= own.Depth
}
