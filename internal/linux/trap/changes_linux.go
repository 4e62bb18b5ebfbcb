package trap

// ExcludeChanges keeps other calls from changing files until this one is answered, where the supervisor makes
// them all. It comes before the lookup: a path must not be judged while a directory above it is renamed.
func (c *Call) ExcludeChanges() {
	if c.Session.Policy.OrdersChanges() && !c.excludesChanges {
		c.Changes.Lock()
		c.excludesChanges = true
	}
}

// AdmitChanges ends that early, before a wait.
func (c *Call) AdmitChanges() {
	if c.excludesChanges {
		c.excludesChanges = false
		c.Changes.Unlock()
	}
}
