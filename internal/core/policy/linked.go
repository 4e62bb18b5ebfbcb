package policy

import (
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// Distributions move parts of a package into /etc, and leave symlinks to them in /usr. Those are too many to list, and too
// slow to look for at launch. So the system profile covers the target of such a link from when a program meets the link.

// linkedSecrets are linked in that way, and all may read them, but they often hold a password.
var linkedSecrets = []string{"environment", "npmrc", "settings.xml", "pip.conf"}

// linkedTargets is shared by a tree of sessions.
type linkedTargets struct {
	mu    sync.Mutex
	links map[string]bool
	paths []string
}

// HasSystemLinks reports whether the session has the system profile's /usr.
func (p *Policy) HasSystemLinks() bool {
	return slices.ContainsFunc(p.Entries, func(e Entry) bool { return e.Role == RoleSystem && e.Facet.Path() == "/usr" })
}

// NoteLink takes a symlink that a program has followed or read.
func (p *Policy) NoteLink(link string) {
	if !resolve.Within(link, "/usr") {
		return
	}
	t := p.linked
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links[link] {
		return
	}
	t.links[link] = true
	outermost := p
	for outermost.parent != nil {
		outermost = outermost.parent
	}
	// No link on the way may be one that a session could have made.
	isPlanted := outermost.CanWrite
	if o := resolve.Describe(link); o != nil && o.Exists() && resolve.Within(resolve.Dir(o.Path), "/etc") && !slices.ContainsFunc(o.Symlinks, isPlanted) {
		t.paths = append(t.paths, o.Path)
	}
}

// ReadsByLink reports whether an object lies in such a target, and everyone may read it.
func (p *Policy) ReadsByLink(o *resolve.Object) bool {
	isWithin := func(target string) bool { return resolve.Within(o.Path, target) }
	return p.anyTarget(o, isWithin) && isPublic(o) && !slices.Contains(linkedSecrets, path.Base(o.Path))
}

// SeesByLink is ReadsByLink, or that the object is a directory on the way to a target.
func (p *Policy) SeesByLink(o *resolve.Object) bool {
	return p.ReadsByLink(o) || p.anyTarget(o, func(target string) bool { return resolve.Within(resolve.Dir(target), o.Path) })
}

func (p *Policy) anyTarget(o *resolve.Object, test func(target string) bool) bool {
	if !resolve.Within(o.Path, "/etc") || !o.Exists() || !p.HasSystemLinks() {
		return false
	}
	for _, link := range o.Symlinks {
		p.NoteLink(link)
	}
	t := p.linked
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.paths, test)
}

func isPublic(o *resolve.Object) bool {
	for dir := resolve.Dir(o.Path); dir != "/"; dir = resolve.Dir(dir) {
		if st, err := resolve.Lstat(dir); err != nil || st.Mode&unix.S_IXOTH == 0 {
			return false
		}
	}
	st := o.Stat()
	return st.Mode&unix.S_IROTH != 0 && (st.Is(unix.S_IFREG) || st.Is(unix.S_IFDIR) || st.Is(unix.S_IFLNK))
}
