package overlay

import "github.com/contain/contain/session"

// fill is never reached, since no lookup is trapped on macOS.
func (seeds) fill(*session.Session) {}

// keepNames has nothing to do, since a private directory is refused on macOS.
func keepNames(*session.Session) {}
