package overlay

import "github.com/contain/contain/session"

// macOS has no layer, so the guards refuse what they would hold or mask.

func (*room) attachLayer(*session.Session) {}
func (*room) finishHeld()                  {}
