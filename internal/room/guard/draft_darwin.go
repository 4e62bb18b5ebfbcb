package guard

import "github.com/contain/contain/session"

// giveDrafts has nothing to do, since no open is performed on macOS.
func giveDrafts(*session.Session, *Set) {}
