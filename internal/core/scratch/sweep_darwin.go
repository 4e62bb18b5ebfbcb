package scratch

// claim does nothing, since nothing is swept here: macOS clears a user's temporary directory itself.
func (*Dir) claim() error { return nil }
