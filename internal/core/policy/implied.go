package policy

import (
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// This file has what a session may see, or is expected to look for, with no facet for it.

// Distributions move parts of a package into /etc, and leave symlinks to them in /usr. The links are too many to list,
// and too slow to look for at launch. So the system profile covers the target of such a link from when a program meets
// the link.

// linkedSecrets are targets of links from /usr that everyone may read, but that often contain a password.
var linkedSecrets = []string{"environment", "npmrc", "settings.xml", "pip.conf"}

// linkedTargets is shared by a tree of sessions. No other lock is taken under mu.
type linkedTargets struct {
	mu    sync.Mutex
	links map[string]bool
	paths []string
}

// HasSystemLinks reports whether the session has the system profile's /usr.
func (p *Policy) HasSystemLinks() bool {
	isUsr := func(e Entry) bool { return e.Role == RoleSystem && e.Facet.Path() == "/usr" }
	return slices.ContainsFunc(p.Entries, isUsr)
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
	o := resolve.Describe(link)
	leadsIntoEtc := o != nil && o.Exists() && resolve.Within(resolve.Dir(o.Path), "/etc")
	// No symlink in the chain may lie where a session could have made it.
	if leadsIntoEtc && !slices.ContainsFunc(o.Symlinks, outermost.CanWrite) {
		t.paths = append(t.paths, o.Path)
	}
}

// ReadsByLink reports whether an object lies in the target of a link from /usr, and everyone may read it.
func (p *Policy) ReadsByLink(o *resolve.Object) bool {
	isWithin := func(target string) bool { return resolve.Within(o.Path, target) }
	return p.anyTarget(o, isWithin) && isPublic(o) && !slices.Contains(linkedSecrets, path.Base(o.Path))
}

// SeesByLink is ReadsByLink, or that the object is an ancestor directory of a target.
func (p *Policy) SeesByLink(o *resolve.Object) bool {
	isAncestor := func(target string) bool { return resolve.Within(resolve.Dir(target), o.Path) }
	return p.ReadsByLink(o) || p.anyTarget(o, isAncestor)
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

// Git takes a hidden file for a deleted file. If git can write the repository, it then commits the deletion, or prunes
// a live worktree. So a session that can write a repository sees the names in its work trees.

// ShowsName reports whether an object lies in a work tree whose repository the session can write.
// The work tree's own .git says which repository that is, so the session cannot forge the claim.
func (p *Policy) ShowsName(o *resolve.Object) bool {
	if o.Missing == unix.ENOENT || o.Anonymous || o.Owner != resolve.NoProcess {
		return false
	}
	for dir := o.Path; dir != "/"; dir = resolve.Dir(dir) {
		if reach := p.Reach(gitdir.DirOf(dir)); reach.Allows(WriteAccess) && !reach.Root.IsShm {
			return true
		}
	}
	return false
}

// PartWorkTree returns the work tree that has a path in its .git, if the user granted only a part of that tree, or "".
func (p *Policy) PartWorkTree(canonical string) string {
	top, _, inGit := strings.Cut(canonical+"/", "/.git/")
	isPart := func(e Entry) bool {
		granted := e.Facet.Path()
		return e.Role == RoleTyped && resolve.Within(granted, top) && !resolve.Within(granted, top+"/.git")
	}
	if inGit && top != "" && p.Reach(top).Root == nil && slices.ContainsFunc(p.Entries, isPart) {
		return top
	}
	return ""
}

// NameServiceTrees are where the C library's name-service modules look for a user, a group or a host on behalf of any
// program, as /etc/nsswitch.conf tells them to. If a module is refused, the library goes on to the next module.
var NameServiceTrees = []string{
	"/run/nscd", "/var/cache/nscd", "/var/db/nscd",
	// systemd, mymachines, resolve and myhostname.
	"/run/systemd/userdb", "/etc/userdb", "/run/userdb", "/run/host/userdb", "/etc/systemd/dont-synthesize-nobody",
	"/run/systemd/dynamic-uid", "/run/systemd/machines", "/run/systemd/machine",
	"/run/systemd/resolve/io.systemd.Resolve", "/proc/sys/net/ipv6/conf/all/disable_ipv6",
	// sss, winbind, ldap and other directories.
	"/var/lib/sss/mc", "/var/lib/sss/pipes", "/run/samba/winbindd", "/run/winbindd",
	"/var/lib/samba/winbindd_privileged", "/run/nslcd", "/etc/ldap.conf", "/etc/libnss-ldap.conf", "/etc/nss_ldap.conf",
	"/run/authd.sock", "/run/kanidm-unixd", "/run/himmelblaud",
	// mdns, libvirt, nis and hesiod.
	"/run/avahi-daemon", "/etc/mdns.allow", "/var/lib/libvirt/dnsmasq", "/var/yp/binding", "/etc/default/nss",
	"/etc/hesiod.conf",
	// db, extrausers and the caches of cloud logins.
	"/var/lib/misc/passwd.db", "/var/lib/misc/group.db", "/var/lib/misc/protocols.db", "/var/lib/misc/services.db",
	"/var/lib/misc/DB_CONFIG", "/var/db/passwd.db", "/var/db/group.db", "/var/db/protocols.db", "/var/db/services.db",
	"/var/lib/extrausers", "/etc/passwd.cache", "/etc/group.cache", "/etc/oslogin_passwd.cache",
	"/etc/oslogin_group.cache",
}
