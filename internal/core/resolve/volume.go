package resolve

// Volume describes the filesystem that holds an object. It is advisory: no
// decision rests on it.
type Volume struct {
	ID    string
	Mount Mount
	// CaseSensitive is nil where the filesystem does not say.
	CaseSensitive *bool
}

// Mount describes how a volume is attached.
type Mount struct {
	Type     string
	ReadOnly bool
}
