package live

import (
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// canRun is never reached, since no grant can change on macOS.
func canRun(*session.Session, *resolve.Object) bool { return false }
