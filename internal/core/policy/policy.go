// Package policy keeps a grant that has been anchored to real files, and answers what the grant allows. Both the kernel
// floor and the authorizer are made from a policy.
package policy

import (
	"path"
	"strings"
	"sync/atomic"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/links"
	"github.com/contain/contain/internal/core/resolve"
)

// Access is how much of a file is granted.
type Access uint8

// The levels of access, in order.
const (
	NoAccess Access = iota
	ReadAccess
	WriteAccess
)

func (a Access) Spec(path string) string {
	if a == WriteAccess {
		return "fs:rw:" + path
	}
	return "fs:ro:" + path
}

// Entry is an effective facet, whose files it covers, and where it came from.
type Entry struct {
	Facet  grant.Facet
	Role   Role
	Origin string
}

// Root is a granted directory tree, file or socket.
type Root struct {
	Path   string
	Access Access
	Spec   string
	Role   Role
	// IsShm marks the session's own /dev/shm, which only the supervisor reaches. Such a root has no Anchor.
	IsShm bool
	// IsAdded marks a root that came after the launch, and so is in no rule of the kernel's.
	IsAdded bool
	// Anchor is what Path named at launch. It may have a handle until Release.
	Anchor *resolve.Object
}

// Moved reports whether a granted directory is no longer at its path. The kernel's rule went with the directory, and
// does not cover what took its place.
func (r *Root) Moved() bool {
	if r == nil || r.IsShm || !r.Anchor.IsDir() {
		return false
	}
	st, err := resolve.Lstat(r.Path)
	return err != nil || st.ID != r.Anchor.Stat().ID
}

// Policy is an anchored grant. Its fields do not change once its session starts.
// Its methods also count what the user has added to the grant since.
type Policy struct {
	Entries   []Entry
	Grant     grant.Grant
	Roots     []*Root
	Hardlinks Hardlinks
	// Domains admit names that no facet has.
	Domains []Domain
	// Loopback lets the session listen on any address, for the use of this machine alone.
	Loopback bool
	// Unreadable are the directories of contain's own that the grant covers, and that a veto keeps from being read.
	Unreadable []string

	// Rooms set these. A child session starts with its parent's Mapper and Diverted, and with no Exclusions of its own.
	Exclusions []Exclusion
	Holder     Holder
	Mapper     Mapper
	Layer      resolve.Layer
	Diverted   Diversion
	// Performs comes from the plan.
	Performs Performs

	widened  atomic.Pointer[Policy]
	parent   *Policy
	tree     Node
	handles  []*resolve.Object // the anchors that keep a descriptor until Release
	programs map[string]bool   // the files of RoleProgram, which may be read however many links they have
	links    *links.Finder     // the outermost session's, whose roots contain those of all the others
	linked   *linkedTargets
	net      []netRule
	pty      bool
}

// AddShm grants the directory that the session has in the place of /dev/shm.
func (p *Policy) AddShm(canonical string) {
	p.addRoot(&Root{Path: canonical, Access: WriteAccess, Spec: WriteAccess.Spec(canonical), IsShm: true})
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
	Ancestor bool  // the path is an ancestor directory of a root, or a symlink by which a root was named
}

// Allows reports whether the path is granted with at least this access.
func (r Reach) Allows(a Access) bool { return r.Root != nil && r.Root.Access >= a }

// Visible reports whether the path may be stat'ed and crossed.
func (r Reach) Visible() bool { return r.Root != nil || r.Ancestor }

// Reach looks a canonical path up. The cost depends on the path's depth and not on the number of facets.
func (p *Policy) Reach(canonical string) Reach {
	var reach Reach
	if !strings.HasPrefix(canonical, "/") {
		return reach
	}
	n, rest := &p.Now().tree, canonical[1:]
	for n != nil {
		if r := n.root; r != nil && (!reach.Allows(r.Access) || r.IsShm) && (rest == "" || r.isTree()) {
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

func (r *Root) isTree() bool { return r.IsShm || r.Anchor.IsDir() }

func (p *Policy) PTY() bool { return p.pty }

// CanWrite reports whether a path lies in a writable root. It knows nothing of exclusions or hard links.
func (p *Policy) CanWrite(canonical string) bool { return p.Reach(canonical).Allows(WriteAccess) }

// Role says whose files a granted path contains. Decisions depend on the role of a facet, and never on its origin.
type Role uint8

const (
	// RoleUser is for the user's files, granted by a profile or by a parent session.
	RoleUser Role = iota
	// RoleTyped is for the user's files, granted on the command line or in a field of the Go API.
	RoleTyped
	// RoleRepository is for the repository of a granted work tree: a tool manages it, but it contains the user's work.
	RoleRepository
	// RoleTool is for a tool's installation, cache or state.
	RoleTool
	// RoleSystem is for the programs, libraries and settings that every program needs.
	RoleSystem
	// RoleTemporary is for a directory that contain has made for the session.
	RoleTemporary
	// RoleProgram is for the file of the command, or of a program that an exec facet names.
	RoleProgram
)

func (r Role) IsTools() bool { return r == RoleTool || r == RoleRepository }

// The origins of the facets that the core grants. An origin is a label for people, and is only printed.
const (
	OriginGrant    = "grant"
	OriginChildren = "children"
	OriginSystem   = "system"
	OriginTemp     = "temporary directory"
	OriginCommand  = "command"
	OriginPin      = "pinned program"
	OriginParent   = "parent session"
	OriginAddition = "addition"
)
