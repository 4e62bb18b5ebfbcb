package policy

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/links"
	"github.com/contain/contain/internal/core/resolve"
)

// Wish is a facet that was asked for, before it is anchored.
type Wish struct {
	Entry
	// Optional facets are left out, without a word, if their path does not exist.
	Optional bool
}

func WishesFor(facets []grant.Facet, role Role, origin string, optional bool) []Wish {
	wishes := make([]Wish, len(facets))
	for i, facet := range facets {
		wishes[i] = Wish{Entry{facet, role, origin}, optional}
	}
	return wishes
}

// PathError is a granted path that cannot be anchored.
type PathError struct {
	Spec string
	Err  error
}

func (e *PathError) Error() string {
	if errors.Is(e.Err, syscall.ENOENT) {
		return fmt.Sprintf("cannot grant %q: the path does not exist; create it, or grant its parent directory", e.Spec)
	}
	return fmt.Sprintf("cannot grant %q: %v", e.Spec, e.Err)
}

func (e *PathError) Unwrap() error { return e.Err }

var (
	errTerminal = errors.New("it is a terminal, which no path grants; pty:on gives the command its own")
	errNoPath   = errors.New("it is a pipe or socket with no path; pass it as a standard stream")
	errProcess  = errors.New("a session always sees its own processes in /proc, and never others")
)

// cheapHandles bounds the descriptors that anchors keep for the floor to use. Past 64, a threaded process
// waits 10 ms for its table to grow, so this leaves room for the descriptors of the rooms and of the floor.
const cheapHandles = 40

// Release closes the handles that anchors have kept.
func (p *Policy) Release() {
	for _, object := range p.handles {
		object.Close()
	}
	p.handles = nil
}

// Anchor resolves each wish and, under a parent, attenuates the result. The steps come in that order so that a symlink
// cannot widen a child. Anchor also returns the wishes that the parent does not cover in full.
func Anchor(wishes []Wish, hardlinks Hardlinks, find resolve.Finder, parent *Policy) (*Policy, []Wish, error) {
	var dropped []Wish
	p := &Policy{Hardlinks: hardlinks, programs: map[string]bool{}}
	anchors := make(map[string]*resolve.Object, len(wishes))
	entries := make([]Entry, 0, len(wishes))
	for _, wish := range wishes {
		facet, object, err := anchorFacet(wish.Facet, find)
		if object != nil {
			if err == nil && parent == nil && object.Handle() < cheapHandles {
				p.handles = append(p.handles, object)
			} else {
				object.Close()
			}
			if parent != nil && parent.Hides(object) {
				dropped = append(dropped, wish) // the child must not learn whether the path exists
				continue
			}
		}
		switch {
		case err != nil && wish.Optional:
			continue
		case err != nil:
			p.Release()
			return nil, nil, &PathError{Spec: wish.Facet.String(), Err: err}
		case parent != nil && !parent.Covers(facet):
			dropped = append(dropped, wish)
		}
		entries = append(entries, Entry{facet, wish.Role, wish.Origin})
		if object != nil {
			anchors[object.Path] = object
			p.noteSpelling(object, wish.Role)
		}
	}
	p.links, p.linked = &links.Finder{Roots: p.linkRoots}, &linkedTargets{links: map[string]bool{}}
	if parent != nil {
		entries, p.Domains = meet(parent, entries, anchors)
		p.parent, p.links, p.linked = parent, parent.links, parent.linked
		p.Mapper, p.Diverted = parent.Mapper, parent.Diverted
	}
	p.adopt(entries, anchors)
	return p, dropped, nil
}

// Hides reports whether the outcome of a lookup must be kept from the session.
func (p *Policy) Hides(object *resolve.Object) bool {
	_, hasDetour := p.Detour(object)
	return hasDetour || !p.Reach(object.Path).Visible() || p.Conceals(object)
}

// noteSpelling keeps the symlinks and directories by which the user named a root crossable.
func (p *Policy) noteSpelling(object *resolve.Object, role Role) {
	for _, crossed := range slices.Concat(object.Symlinks, object.Left) {
		p.insert(crossed)
	}
	if role == RoleProgram {
		p.programs[object.Path] = true
	}
}

func anchorFacet(facet grant.Facet, find resolve.Finder) (grant.Facet, *resolve.Object, error) {
	switch facet.Kind() {
	case grant.Net:
		return WithDefaultPort(facet), nil, nil
	case grant.FS:
	default:
		return facet, nil, nil
	}
	object, err := find(facet.Path())
	switch {
	case err != nil:
		return facet, nil, err
	case !object.Exists():
		return facet, object, object.Missing
	case object.Anonymous:
		return facet, object, errNoPath
	case object.Owner != resolve.NoProcess:
		return facet, object, errProcess
	case object.Stat().IsTerminal():
		return facet, object, errTerminal
	case object.Path == facet.Path():
		return facet, object, nil
	}
	anchored, err := grant.ParseSpec(AccessOf(facet).Spec(object.Path))
	if err != nil {
		return facet, object, err
	}
	return anchored[0], object, nil
}

func AccessOf(facet grant.Facet) Access {
	if facet.Mode() == grant.ReadWrite {
		return WriteAccess
	}
	return ReadAccess
}

// Covers reports whether a child session can have all of an anchored facet.
func (p *Policy) Covers(facet grant.Facet) bool {
	switch facet.Kind() {
	case grant.FS:
		reach := p.Reach(facet.Path())
		return reach.Allows(AccessOf(facet)) && !reach.Root.IsShm
	case grant.Net:
		_, allowed := p.AllowsNet(facet.Mode(), facet.Endpoint())
		return allowed
	}
	return p.Now().Grant.Covers(grant.New(facet))
}

// meet attenuates entries by the parent. Where the result is one of the parent's
// own roots, meet keeps the parent's anchor.
func meet(parent *Policy, entries []Entry, anchors map[string]*resolve.Object) ([]Entry, []Domain) {
	asked := map[grant.Facet]Entry{}
	facets := make([]grant.Facet, len(entries))
	for i, entry := range entries {
		facets[i], asked[entry.Facet] = entry.Facet, entry
	}
	for _, root := range parent.Now().Roots {
		if anchors[root.Path] == nil {
			anchors[root.Path] = root.Anchor
		}
	}
	// The algebra does not know that a parent's localhost covers 127.0.0.1.
	isNotAliased := func(f grant.Facet) bool { return f.Kind() != grant.Net || !parent.Covers(f) }
	aliased := slices.DeleteFunc(slices.Clone(facets), isNotAliased)
	literals, domains := parent.shareOfDomains(facets)
	limit := parent.Now().Grant.Union(grant.New(append(aliased, literals...)...))
	var meet []Entry
	for _, facet := range limit.Attenuate(grant.New(facets...)).Facets() {
		entry, wasAsked := asked[facet]
		if !wasAsked {
			entry = Entry{Facet: facet, Origin: OriginParent}
		}
		meet = append(meet, entry)
	}
	return meet, domains
}

func (p *Policy) adopt(entries []Entry, anchors map[string]*resolve.Object) {
	seen := make(map[grant.Facet]bool, len(entries))
	facets := make([]grant.Facet, 0, len(entries))
	p.Entries = make([]Entry, 0, len(entries))
	for _, entry := range entries {
		facet := entry.Facet
		if seen[facet] {
			continue
		}
		seen[facet] = true
		p.Entries, facets = append(p.Entries, entry), append(facets, facet)
		switch facet.Kind() {
		case grant.FS:
			p.addRoot(rootOf(entry, anchors[facet.Path()]))
		case grant.Net:
			p.addNet(facet)
		case grant.PTY:
			p.pty = true
		}
	}
	p.Grant = grant.New(facets...)
}

func rootOf(e Entry, anchor *resolve.Object) *Root {
	return &Root{Path: e.Facet.Path(), Access: AccessOf(e.Facet), Spec: e.Facet.String(), Role: e.Role, Anchor: anchor}
}
