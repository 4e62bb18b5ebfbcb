package check

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// alone is a session of which this process is the only member.
type alone struct{}

func (alone) Sees(pid int) bool { return pid == os.Getpid() }

func (alone) PrivateShm(string) string { return "" }

func lookUp(path string, namesEntry bool) (*resolve.Object, error) {
	var flags resolve.Flags
	if namesEntry {
		flags = resolve.Entry
	}
	o := new(resolve.Object)
	return o, resolve.View{TID: os.Getpid(), Surroundings: alone{}}.Lookup(o, unix.AT_FDCWD, path, flags)
}

// addPrivateDirs allows every name in /dev/shm, as a session's own would.
func addPrivateDirs(p *policy.Policy) { p.AddPrivate(resolve.SharedMemory) }
