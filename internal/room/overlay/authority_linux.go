package overlay

import (
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// A held hook would run in each session that sees it. So a session sees only what was held by one that had all of its
// credentials, and that was nested no deeper.

// credentialPlaces returns the canonical home directory and working directory.
type credentialPlaces func() (home, dir string)

func (r *room) credentialPlaces() credentialPlaces {
	req := r.Outermost().Request
	return sync.OnceValues(func() (string, string) {
		return resolve.Canonical(string(req.Home)), resolve.Canonical(string(req.Dir))
	})
}

func (r *room) credentialVariables(s *session.Session) (names []string) {
	for _, variable := range r.Env {
		name, value, _ := strings.Cut(variable, "=")
		isSecret := slices.Contains(r.settings.Secrets, name) || name != "PWD" && settings.IsSecret(name, value)
		if isSecret && (!s.IsChildren() || !slices.Contains(r.ChildrenEnv, name)) {
			names = append(names, name)
		}
	}
	return names
}

// authority is worked out each time, since the user may add to the grant.
func (l *layer) authority() (a held.Authority) {
	for s := l.session; s.Parent != nil; s = s.Parent {
		if !s.IsChildren() {
			a.Depth++
		}
	}
	a.Credentials = slices.Clone(l.variables())
	for _, root := range l.session.Policy.Now().Roots {
		if name := l.credentialIn(root); name != "" {
			a.Credentials = append(a.Credentials, name)
		}
	}
	for _, h := range l.holders {
		a.Credentials = append(a.Credentials, h.Unmasked()...)
	}
	a.Credentials = slices.Compact(slices.Sorted(slices.Values(a.Credentials)))
	return a
}

// credentialIn names the credential that a granted path has, or returns "".
func (l *layer) credentialIn(root *policy.Root) string {
	home, dir := l.place()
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
	lacked = slices.DeleteFunc(own.Credentials, func(name string) bool { return slices.Contains(other.Credentials, name) })
	return lacked, len(lacked) == 0 && other.Depth <= own.Depth
}
