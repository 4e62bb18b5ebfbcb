package check

import (
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

func lookUp(path string, namesEntry bool) (*resolve.Object, error) {
	if namesEntry {
		return resolve.FindEntry(path)
	}
	return resolve.Find(path)
}

// addPrivateDirs adds none, since macOS has no /dev/shm.
func addPrivateDirs(*policy.Policy) {}
