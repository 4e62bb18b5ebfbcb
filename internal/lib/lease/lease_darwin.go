package lease

// HasWriter cannot tell, since macOS has no leases.
func HasWriter(int) (hasWriter, isKnown bool) { return false, false }
