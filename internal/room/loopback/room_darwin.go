package loopback

import "github.com/contain/contain/session"

// confine has nothing to do, since Seatbelt cannot confine a socket.
func confine(*session.Session) {}
