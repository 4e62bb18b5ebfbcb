package resolve

// ServedMounts returns the mounts that a walk should avoid, of which it knows none here.
func ServedMounts(uint64) []string { return nil }
