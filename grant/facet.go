package grant

import "strings"

// Kind is the class of resource that a facet governs.
type Kind string

// The kinds, as specs spell them.
const (
	FS     Kind = "fs"
	Exec   Kind = "exec"
	PTY    Kind = "pty"
	Net    Kind = "net"
	Import Kind = "import"
	Eval   Kind = "eval"
	FFI    Kind = "ffi"
)

// Mode is the sort of access that a facet gives within its kind.
type Mode string

// The modes, as specs spell them, each with the kinds that have it.
const (
	ReadOnly  Mode = "ro"         // FS
	ReadWrite Mode = "rw"         // FS
	Full      Mode = "full"       // Exec, Import
	Allowlist Mode = "allowlist"  // Exec
	ArgvExact Mode = "argv-exact" // Exec
	On        Mode = "on"         // PTY, Eval, FFI
	Connect   Mode = "connect"    // Net
	Listen    Mode = "listen"     // Net
	Prefix    Mode = "prefix"     // Import
)

// Facet is one permission. Two facets are == exactly when they carry the same
// authority. The zero Facet permits nothing.
type Facet struct {
	kind Kind
	mode Mode
	// resource is a path, an import prefix, or words joined by wordSeparator.
	resource string
	endpoint Endpoint
}

// Kind returns the facet's kind, or "" for the zero Facet.
func (f Facet) Kind() Kind { return f.kind }

// Mode returns the facet's mode, or "" for the zero Facet.
func (f Facet) Mode() Mode { return f.mode }

// Path returns an fs facet's path, without doubled or trailing slashes. It is "" for other kinds.
func (f Facet) Path() string {
	if f.kind != FS {
		return ""
	}
	return f.resource
}

// Argv returns an allowlist facet's one entry, or an argv-exact facet's whole
// command line, in a new slice. It is nil for other modes.
func (f Facet) Argv() []string {
	if f.mode != Allowlist && f.mode != ArgvExact {
		return nil
	}
	return strings.Split(f.resource, wordSeparator)
}

// Endpoint returns a net facet's pattern. It is zero for other kinds.
func (f Facet) Endpoint() Endpoint { return f.endpoint }

// String returns the facet's spec, or "" for the zero Facet. The spec may hold
// control characters, so escape it before showing it in a terminal.
func (f Facet) String() string {
	head := string(f.kind) + ":" + string(f.mode)
	switch f.mode {
	case ReadOnly, ReadWrite, Allowlist, Prefix:
		return head + ":" + f.resource
	case ArgvExact:
		return head + ":" + joinArgv(f.Argv())
	case Connect, Listen:
		return head + ":" + f.endpoint.String()
	case Full, On:
		return head
	}
	return ""
}

// Covers reports whether f permits everything that other does. Every facet covers the zero Facet.
func (f Facet) Covers(other Facet) bool {
	if f == other || other == (Facet{}) {
		return true
	}
	if f.kind != other.kind {
		return false
	}
	switch f.mode {
	case Full:
		return true
	case ReadWrite:
		return strings.HasPrefix(other.subtree(), f.subtree())
	case ReadOnly, Prefix:
		return other.mode == f.mode && strings.HasPrefix(other.subtree(), f.subtree())
	case Allowlist:
		return other.mode == ArgvExact && other.program() == f.resource
	case Connect, Listen:
		return other.mode == f.mode && f.endpoint.covers(other.endpoint)
	default:
		return false
	}
}

// subtree returns a path or an import prefix with its separator at the end,
// which makes a string prefix test respect components.
func (f Facet) subtree() string {
	switch {
	case f.kind == Import:
		return f.resource + "."
	case f.resource == "/":
		return "/"
	default:
		return f.resource + "/"
	}
}

// program returns the argv[0] of an exec facet.
func (f Facet) program() string {
	name, _, _ := strings.Cut(f.resource, wordSeparator)
	return name
}
