package spawn

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/script"
)

// Binding is a bind of a Unix socket to a path, for another process.
type Binding struct {
	Socket  int
	Address []byte // a sockaddr_un
	Dir     int    // what a relative path starts from
	Umask   uint32
	Layers  []int // the Landlock rulesets that restrict where the path may lead
}

// Bind binds in a short-lived process. The socket has to keep the caller's own spelling of the path, which the kernel
// resolves afresh; so the bind is done under the caller's Landlock rules, where a swapped symlink gains nothing.
func Bind(b Binding) error {
	s := new(script.Script)
	s.Must("enter the directory", unix.SYS_FCHDIR, uintptr(b.Dir))
	s.Try(unix.SYS_UMASK, uintptr(b.Umask))
	s.Must("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	for _, ruleset := range b.Layers {
		s.Must(StepLandlock, unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	}
	s.Must("bind", unix.SYS_BIND, uintptr(b.Socket), script.Pointer(s, &b.Address[0]), uintptr(len(b.Address)))
	return s.RunToEnd(0)
}
