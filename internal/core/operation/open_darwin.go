package operation

// macOS has neither flag, so these are bits that no open there has.
const (
	PathOnly OpenFlags = 1 << 40
	Unnamed  OpenFlags = 1 << 41
)
