package policy

import (
	"cmp"
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

// This file has all that a room can add to a policy. None of it grants anything.

// Exclusion takes paths out of a grant. Its room refuses the calls on those paths with a veto; these are the
// questions that arise where there is no call to refuse.
type Exclusion interface {
	// Conceals reports whether even the name of an object is kept from the session.
	Conceals(*resolve.Object) bool
	// Covers reports whether a regular file may not be read or, with isChange, may not be changed.
	Covers(canonical string, isChange bool) bool
	// Matches reports whether a rule matches a path, whatever the exceptions to that rule.
	Matches(canonical string) bool
	// ProtectedIn returns the names in a directory that may not be changed, or that lead to such a path.
	ProtectedIn(dir string) []string
}

// Excludes reports whether the session or an ancestor has an exclusion that passes a test.
func (p *Policy) Excludes(test func(Exclusion) bool) bool {
	for owner := p; owner != nil; owner = owner.parent {
		if slices.ContainsFunc(owner.Exclusions, test) {
			return true
		}
	}
	return false
}

// Conceals reports whether any exclusion keeps even the name of an object from the session.
func (p *Policy) Conceals(o *resolve.Object) bool {
	return p.Excludes(func(x Exclusion) bool { return x.Conceals(o) })
}

// HidesContents reports whether any exclusion keeps the session from reading a regular file.
func (p *Policy) HidesContents(canonical string) bool {
	return p.Excludes(func(x Exclusion) bool { return x.Covers(canonical, false) })
}

// Holder says which paths a Layer keeps from the host. The room of an Exclusion may implement it, and that room's veto
// must then refuse whatever no Layer has seen to.
type Holder interface {
	// Holds says where a change of a real file of some S_IF* kind goes. The lookup of the file followed some symlinks.
	Holds(act Act, canonical string, kind uint32, symlinks ...string) Holding
	// Masks returns the format in which a regular file is masked, should it have secrets, or "".
	Masks(canonical string, symlinks ...string) (format string)
	// Lifts reports whether the user has asked for the real file at a path.
	Lifts(canonical string) bool
	// Unmasked returns the patterns by which the user has asked for files that would be masked.
	Unmasked() []string
	// MovesWhole reports whether all that is held in a real directory is held alike, and means the same,
	// at another path.
	MovesWhole(from, to string) bool
	// Judges reports whether a held file could be harmless by its contents.
	Judges(canonical string) bool
	// Harmless returns the real text of such a file with the harmless part of an edit, and whether there is any.
	Harmless(canonical string, edit Edit) (text string, isAny bool)
}

// Act is what a change does to a path.
type Act uint8

const (
	Arrive Act = iota
	Rewrite
	Alter
	Remove
	// Replace is the removal of a file by a rename onto it.
	Replace
)

// Holding is where a change goes. A greater value keeps more from the host.
type Holding uint8

const (
	Plain Holding = iota
	// Container is a held directory that may have plain entries. It becomes real with the first of those.
	Container
	Held
)

// Edit is a session's change of a text from Prior to New, while the host has Real. All three are masked.
type Edit struct{ Real, Prior, New string }

// Holders returns those of the session and of its ancestors that hold or mask anything.
func (p *Policy) Holders() (all []Holder) {
	for owner := p; owner != nil; owner = owner.parent {
		if owner.Holder != nil {
			all = append(all, owner.Holder)
		}
	}
	return all
}

// Overlay returns the session's Layer, or nil.
func (p *Policy) Overlay() resolve.Layer { return p.Layer }

// Mapper makes some paths mean other files than on the host. It changes only what a path means:
// each call is still judged on the file that the path then names.
type Mapper interface {
	// Locate returns where a lookup that has come to a directory looks for the next name.
	// With no next name, Locate returns where the path itself is.
	Locate(canonical, next string) string
	// Name returns the path by which the session knows a file.
	Name(canonical string) string
	// Above returns where ".." leads from the top of a mapping's target, or "" for any other directory.
	Above(canonical string) string
	// Mappings returns the session's own mappings, innermost first, for a room that carries them out with mounts.
	Mappings() []Mapping
}

// Mapping puts one directory in the place of another.
type Mapping struct {
	// Dir is the path that programs use, and Target is the canonical path of the directory that they get.
	Dir, Target string
	// Lasts says that Target outlives the session, and that another session may use it at the same time.
	Lasts bool
	// Shown returns the outermost paths beneath Dir that still mean the host's files.
	Shown func() []string
}

// Locate, Name, Above and Mappings ask the session's Mapper, if there is one.
func (p *Policy) Locate(canonical, next string) string {
	if p.Mapper == nil {
		return canonical
	}
	return p.Mapper.Locate(canonical, next)
}

func (p *Policy) Name(canonical string) string {
	if p.Layer != nil {
		canonical = cmp.Or(p.Layer.NameOf(canonical), canonical)
	}
	if p.Mapper == nil {
		return canonical
	}
	return p.Mapper.Name(canonical)
}

func (p *Policy) Above(canonical string) string {
	if p.Mapper == nil {
		return ""
	}
	return p.Mapper.Above(canonical)
}

func (p *Policy) Mappings() []Mapping {
	if p.Mapper == nil {
		return nil
	}
	return p.Mapper.Mappings()
}

// Diversion says which connections a router takes over. The names of their hosts must reach the supervisor
// unresolved, so the session is given placeholder addresses for them.
type Diversion struct {
	// Hosts are diverted by name, and All says that a connection to any host may be diverted.
	Hosts []grant.Endpoint
	All   bool
}

// HasHost reports whether some port of a host is diverted by name.
func (d Diversion) HasHost(host string) bool {
	return slices.ContainsFunc(d.Hosts, func(to grant.Endpoint) bool { return to.Host == host })
}

// Performs says which calls the supervisor makes in the caller's place, even where the kernel's rules allow them.
// Landlock can only add rights, so it enforces no veto, and a vetoed call that was left to the kernel could be raced.
type Performs struct {
	// Changes are made one at a time, and the kernel refuses a change that the caller makes itself.
	Changes bool
	// Reads are the opens of files for reading. The kernel cannot refuse such opens to the caller, since exec needs the
	// same right, so no such open may be left to the kernel.
	Reads bool
	// Listings are the opens of directories.
	Listings bool
}
