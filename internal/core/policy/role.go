package policy

// Role says whose files a granted path holds. Decisions depend on the role of a facet, and never on its origin.
type Role uint8

// The roles.
const (
	// RoleUser is for the user's files, granted by a profile or by a parent session.
	RoleUser Role = iota
	// RoleTyped is for the user's files, granted on the command line or in a field of the Go API.
	RoleTyped
	// RoleRepository is for the repository of a granted work tree: a tool manages it, but it holds the user's work.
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

// IsTools reports whether the files are managed by a tool.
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
