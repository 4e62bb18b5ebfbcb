package spawn

import (
	"golang.org/x/sys/unix"
)

// Binding is a bind of a Unix socket to a path, for another process.
type Binding struct {
	Socket  int
	Address []byte // a sockaddr_un
	Dir     int    // what a relative path starts from
	Umask   uint32
	Layers  []int // the Landlock rulesets that hold where the path may lead
}

// Bind binds in a short-lived process. The socket has to keep the caller's own
// spelling of the path, which the kernel resolves afresh; so it is done under the
// caller's Landlock rules, where a swapped symlink gains nothing.
func Bind(b Binding) error {
	s := new(script)
	s.must("enter the directory", unix.SYS_FCHDIR, uintptr(b.Dir))
	s.try(unix.SYS_UMASK, uintptr(b.Umask))
	s.must("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	for _, ruleset := range b.Layers {
		s.must(StepLandlock, unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	}
	s.must("bind", unix.SYS_BIND, uintptr(b.Socket), pointer(s, &b.Address[0]), uintptr(len(b.Address)))
	return s.runToEnd(0)
}
