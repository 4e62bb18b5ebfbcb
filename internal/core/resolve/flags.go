package resolve

// Flags adjust a lookup.
type Flags uint16

// The flags of a lookup.
const (
	// NoFollow names a final symlink and not its target.
	NoFollow Flags = 1 << iota
	// Entry names a directory entry, as unlink and mkdir do: a final symlink
	// is not followed even before a trailing slash.
	Entry
	// Exact starts from the caller's directory handle and not from its name,
	// so that a concurrent rename cannot change the result.
	Exact
	// Creating is for O_CREAT, which refuses a final name before a trailing
	// slash without following it.
	Creating
	// Enter has a final automount point mounted.
	Enter

	// InRoot treats the starting directory as the root. It and the rest are openat2's.
	InRoot
	Beneath
	NoSymlinks
	NoMagicLinks
	OneMount
)
