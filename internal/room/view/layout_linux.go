package view

import (
	"maps"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/view/mountns"
)

const (
	controlGroups = "/sys/fs/cgroup"
	// loaderCache is read by nearly every program that starts.
	loaderCache = "/etc/ld.so.cache"
)

type kind uint8

const (
	bind   kind = iota // a path of the host's, in its own place
	target             // the target of a private directory
	graft              // the skeleton again, where another mount would cover it
)

type mount struct {
	mountns.Mount
	kind kind
	// isLost says that the skeleton has shown the kernel another file or none there, which undoes the mount.
	isLost atomic.Bool
}

// layout is the view's mounts, by their places. Whatever none of them covers is the skeleton's to serve.
type layout map[string]*mount

// holder returns the mount in which a path of the view lies, or nil for the skeleton itself.
func (l layout) holder(name string) *mount {
	for ; name != "/"; name = resolve.Dir(name) {
		if m := l[name]; m != nil {
			return m
		}
	}
	return nil
}

func (l layout) hasBeneath(name string) bool {
	for at := range l {
		if at != name && resolve.Within(at, name) {
			return true
		}
	}
	return false
}

func (l layout) inOrder() (all []*mount) {
	for _, at := range slices.Sorted(maps.Keys(l)) {
		all = append(all, l[at])
	}
	return all
}

// add leaves out what the host lacks.
func (l layout) add(k kind, at, from string) *mount {
	m := &mount{Mount: mountns.Mount{At: at, From: from, OfSkeleton: k == graft}, kind: k}
	var err error
	if m.File, err = resolve.Lstat(from); err == nil {
		l[at] = m
	}
	return m
}

// addGrafts shows what is granted in each private directory through it.
func (l layout) addGrafts(private []policy.Mapping) {
	for _, in := range private {
		for _, name := range in.Shown() {
			if l[name] == nil && l.targetOf(name) == nil {
				l.add(graft, name, name)
			}
		}
	}
}

// targetOf returns the mount of the target in which a path of the host's lies, or nil.
func (l layout) targetOf(canonical string) *mount {
	for _, m := range l {
		if m.kind == target && resolve.Within(canonical, m.From) {
			return m
		}
	}
	return nil
}

func arrange(p *policy.Policy, private []policy.Mapping) layout {
	l := layout{}
	l.add(bind, "/proc", "/proc")
	if p.PTY() {
		l.add(bind, "/dev/tty", "/dev/tty")
		l.add(bind, "/dev/pts", "/dev/pts").NoDevices = true // for ttyname; only the supervisor opens a pty
	}
	for _, in := range private {
		if root := p.Reach(in.Dir).Root; root == nil || root.Path != in.Dir { // or all of it shows through
			l.add(target, in.Dir, in.Target)
		}
	}
	l.addGrafts(private)
	for _, dir := range p.Unreadable {
		l.add(graft, dir, dir)
	}
	outermostFirst := func(a, b *policy.Root) int { return len(a.Path) - len(b.Path) }
	roots := slices.SortedStableFunc(slices.Values(p.Now().Roots), outermostFirst)
	for _, root := range slices.DeleteFunc(roots, func(root *policy.Root) bool { return root.IsShm }) {
		m := &mount{Mount: mountns.Mount{At: root.Path, From: root.Path, File: *root.Anchor.Stat()}}
		isAround := func(dir string) bool { return resolve.Within(m.At, dir) }
		isPrivate := slices.ContainsFunc(private, func(in policy.Mapping) bool { return isAround(in.Dir) })
		m.ReadOnly = isPrivate && !p.CanWrite(m.At) // Landlock's rule for a target covers all that is mounted in it
		isTarget := l.targetOf(m.At) != nil || l[m.At] != nil && l[m.At].kind == target
		if !isTarget && !l.shows(m) && !isServed(root) && !slices.ContainsFunc(p.Unreadable, isAround) {
			l[m.At] = m
		}
	}
	return l
}

// isServed reports whether a root is left to the skeleton. That spares the start a mount for each of the system's
// files, and lets /etc show as the user's own: ssh refuses settings that seem to be nobody's.
func isServed(root *policy.Root) bool {
	st := root.Anchor.Stat()
	isSystems := root.Role == policy.RoleSystem
	isData := st.Is(unix.S_IFREG) && st.Mode&0o111 == 0
	switch {
	case root.IsAdded && (root.Path == "/" || resolve.Within(root.Path, "/dev") || resolve.Within(root.Path, "/etc")):
		return true // a mount could show the terminals, or cover the resolver's files
	case root.Access == policy.WriteAccess || root.Path == loaderCache:
		return false
	case resolve.Within(root.Path, "/etc"):
		return isData || st.Is(unix.S_IFDIR) || isSystems || slices.Contains(policy.ResolverFiles, root.Path)
	}
	return isSystems && (isData || st.Is(unix.S_IFREG) && st.Size == 0)
}

// steps returns the mounts in the order in which they are made.
func (l layout) steps(p *policy.Policy) (all []*mountns.Mount) {
	// Runtimes look for their limits where the table of mounts has the control groups.
	// So the control groups are mounted, and covered at once.
	if reach := p.Reach(controlGroups); reach.Ancestor && reach.Root == nil && l.holder(controlGroups) == nil {
		covered := layout{}.add(bind, controlGroups, controlGroups)
		all = []*mountns.Mount{&covered.Mount, {At: controlGroups, From: controlGroups, OfSkeleton: true}}
	}
	for _, m := range l.inOrder() {
		all = append(all, &m.Mount)
	}
	return all
}

// hostPath returns which of the host's files a path of the view names.
func (l layout) hostPath(name string) string {
	if m := l.holder(name); m != nil && m.kind == target {
		return path.Join(m.From, name[len(m.At):])
	}
	return name
}
