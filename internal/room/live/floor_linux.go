package live

import (
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/session"
)

// canRun reports whether the floor lets the session load a file.
func canRun(s *session.Session, o *resolve.Object) bool {
	return landlock.Floor{Session: s}.Allows(landlock.Read, o)
}
