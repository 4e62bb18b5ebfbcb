package guard

import "github.com/contain/contain/internal/core/resolve"

// watched is always empty, since watching a file takes a descriptor here.
type watched struct{}

func (*watched) add(int, resolve.ID) bool { return false }
func (*watched) has(resolve.ID) bool      { return false }
func (*watched) forget(resolve.ID)        {}
func (*watched) close()                   {}
