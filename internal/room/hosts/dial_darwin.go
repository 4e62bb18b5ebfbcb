package hosts

import "github.com/contain/contain/session"

// serve has nothing to do, since macOS cannot divert a connect. The relay's proxy reaches named hosts there.
func serve(*session.Session) {}
