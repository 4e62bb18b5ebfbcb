// Package policy holds a grant once it is anchored to real files, and answers
// what it allows. Both the kernel floor and the authorizer are made from it.
package policy

import (
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/links"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/overlay/seed"
	"github.com/contain/contain/internal/room/relay/proxy"
)

// Access is how much of a file is granted.
type Access uint8

// The levels of access, in order.
const (
	NoAccess Access = iota
	ReadAccess
	WriteAccess
)

// Spec returns the spec that grants this access to a path.
func (a Access) Spec(path string) string {
	if a == WriteAccess {
		return "fs:rw:" + path
	}
	return "fs:ro:" + path
}

// The origins of facets that come from no profile, and the name of the system's.
const (
	OriginGrant    = "grant"
	OriginChildren = "children"
	OriginSystem   = "system"
	OriginTemp     = "temporary directory"
	OriginPrivate  = "private directory"
	OriginLoopback = "loopback"
	OriginRelay    = "relay's certificates"
	OriginLimits   = "limits"
	OriginCommand  = "command"
	OriginPin      = "pinned program"
	OriginParent   = "parent session"
	OriginAddition = "addition"
)

// Origins lists those above. No profile may be labelled with one.
var Origins = []string{
	OriginGrant, OriginChildren, OriginSystem, OriginTemp, OriginPrivate, OriginLoopback,
	OriginRelay, OriginLimits, OriginCommand, OriginPin, OriginParent, OriginAddition,
}

// Entry is an effective facet and where it came from.
type Entry struct {
	Facet  grant.Facet
	Origin string
}

// Root is a granted directory tree, file or socket.
type Root struct {
	Path   string
	Access Access
	Spec   string
	// Private marks a directory that only the supervisor reaches. It has no Anchor.
	Private bool
	// IsInstalled marks a tool's read-only files.
	IsInstalled bool
	// IsAdded marks one that came after the launch, and so is in no rule of the kernel's.
	IsAdded bool
	// Anchor is what Path named at launch. It may have a handle until Release.
	Anchor *resolve.Object
}

// Moved reports whether a granted directory is no longer at its path. The
// kernel's rule went with it, and does not cover what took its place.
func (r *Root) Moved() bool {
	if r == nil || r.Private || !r.Anchor.IsDir() {
		return false
	}
	st, err := resolve.Lstat(r.Path)
	return err != nil || st.ID != r.Anchor.Stat().ID
}

// Policy is an anchored grant. Its fields do not change once its session starts. Its methods count the user's additions too.
type Policy struct {
	Entries   []Entry
	Grant     grant.Grant
	Roots     []*Root
	Hardlinks Hardlinks
	// Guards are the session's own, or nil. AllGuards has those of its ancestors too.
	Guards    *guard.Set
	AllGuards guard.Chain
	// StandIns are the session's own private directories, innermost first. It has its ancestors' too.
	StandIns []StandIn
	// Loopback lets the session listen on this machine alone, whatever address it asks for, and use UDP among its own sockets.
	Loopback bool
	// Domains admit names that no facet has.
	Domains []Domain
	// Secrets are those of the outermost session, and Proxy is that session's.
	Secrets []Secret
	Proxy   *proxy.Chooser
	// Limits are the session's own.
	Limits Limits
	// Seeds are those of the outermost session.
	Seeds []*seed.Seed
	// IsJournalled says that the outermost session has a journal.
	IsJournalled bool
	// Unreadable are the directories of contain's own that the grant would otherwise let be read.
	Unreadable []string

	widened  atomic.Pointer[Policy]
	parent   *Policy
	tree     node
	held     []*resolve.Object
	programs map[string]bool // COMMAND and the pins: named by the user, however many links they have
	links    *links.Finder   // the outermost session's, whose roots hold those of all the others
	linked   *linkedTargets
	net      []netRule
	pty      bool
}

// node is one path component. Every node lies on the way to something granted.
type node struct {
	children map[string]*node
	root     *Root
	isShown  bool // a root has this name in an ancestor's private directory
}

func (p *Policy) insert(canonical string) *node {
	n := &p.tree
	for name := range strings.SplitSeq(canonical, "/") {
		if name == "" {
			continue
		}
		if n.children[name] == nil {
			if n.children == nil {
				n.children = map[string]*node{}
			}
			n.children[name] = new(node)
		}
		n = n.children[name]
	}
	return n
}

func (p *Policy) addRoot(root *Root) {
	if n := p.insert(root.Path); n.root == nil || n.root.Access < root.Access {
		n.root = root
	}
	p.Roots = append(p.Roots, root)
}

// AddPrivate grants a directory that only the authorizer reaches.
func (p *Policy) AddPrivate(canonical string) {
	p.addRoot(&Root{Path: canonical, Access: WriteAccess, Spec: WriteAccess.Spec(canonical), Private: true})
}

// SetGuards gives the session its own guards, before any child's policy is made.
func (p *Policy) SetGuards(own *guard.Set) {
	if p.Guards = own; own != nil {
		p.AllGuards = append(guard.Chain{own}, p.AllGuards...)
	}
}

// ShowsThrough reports whether a path in /dev/shm means the host's file, because
// the first name in rest, or the directory itself, was granted by name.
func (p *Policy) ShowsThrough(dir, rest string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
	reach := p.Reach(path.Join(dir, name))
	return reach.Root != nil && resolve.Within(reach.Root.Path, dir) || reach.Ancestor && name != "" && name != "."
}

// Reach is what a policy says of one path.
type Reach struct {
	Root     *Root // the outermost root that gives the most access, or nil
	Ancestor bool  // the path lies on the way to a root
}

// Allows reports whether the path is granted with at least this access.
func (r Reach) Allows(a Access) bool { return r.Root != nil && r.Root.Access >= a }

// Visible reports whether the path may be stat'ed and crossed.
func (r Reach) Visible() bool { return r.Root != nil || r.Ancestor }

// Reach looks a canonical path up. The cost depends on the path's depth and
// not on the number of facets.
func (p *Policy) Reach(canonical string) Reach {
	var reach Reach
	if !strings.HasPrefix(canonical, "/") {
		return reach
	}
	n, rest := &p.Now().tree, canonical[1:]
	for n != nil {
		if r := n.root; r != nil && (!reach.Allows(r.Access) || r.Private) && (rest == "" || r.isTree()) {
			reach.Root = r
		}
		if rest == "" {
			reach.Ancestor = true
			break
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		n = n.children[name]
	}
	return reach
}

// Detour returns a hidden directory that a lookup dipped into and left by "..".
// That such a path works would show that the directory exists.
func (p *Policy) Detour(o *resolve.Object) (dir string, found bool) {
	for _, dir := range o.Left {
		// A lookup never gets to leave the entry of a process that is hidden.
		entry, inProc := strings.CutPrefix(dir, "/proc/")
		isOwn := dir == "/proc" || inProc && entry[0] >= '0' && entry[0] <= '9'
		if !isOwn && !p.Reach(dir).Visible() {
			return dir, true
		}
	}
	return "", false
}

func (r *Root) isTree() bool { return r.Private || r.Anchor.IsDir() }

// OrdersChanges reports whether the supervisor must make each change itself, one at a time.
func (p *Policy) OrdersChanges() bool { return len(p.AllGuards) > 0 || p.IsJournalled }

// PTY reports whether terminals are granted.
func (p *Policy) PTY() bool { return p.pty }

// Ways returns, in order, the paths that are visible without being granted: the
// directories and symlinks on the way to a root.
func (p *Policy) Ways() (ways []string) {
	var visit func(n *node, path string)
	visit = func(n *node, path string) {
		for name, child := range n.children {
			if p.Reach(path+"/"+name).Root == nil {
				ways = append(ways, path+"/"+name)
				visit(child, path+"/"+name)
			}
		}
	}
	visit(&p.tree, "")
	slices.Sort(ways)
	return ways
}

// CanWrite reports whether a path lies in a writable root. It knows nothing of guards or hard links.
func (p *Policy) CanWrite(canonical string) bool { return p.Reach(canonical).Allows(WriteAccess) }
