package overlay

import "github.com/contain/contain/session"

// answer has nothing to tell, since nothing is held or masked on macOS.
func answer(*session.Session, []byte) (any, error) { return Answer{}, nil }
