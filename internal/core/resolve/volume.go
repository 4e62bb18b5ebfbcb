package resolve

// Volume describes the filesystem that holds an object. It is advisory: no
// decision rests on it.
type Volume struct {
	ID       string
	Type     string
	ReadOnly bool
	// CaseSensitive is nil where the filesystem does not say.
	CaseSensitive *bool
}
