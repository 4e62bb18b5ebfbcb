package landlock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ours, in the unused upper half of a 32-bit argument, tells an enclosing session's filter that
// a Landlock call is contain's. A program that claims so only weakens rules of its own.
const Ours = 0x636f6e74

// Claimed asks the kernel for its version.
func Claimed() (ABI, error) {
	const flags = Ours<<32 | unix.LANDLOCK_CREATE_RULESET_VERSION
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, flags)
	if errno != 0 {
		return 0, errno
	}
	return ABI(version), nil
}

// Tried returns the newest version, up to this one, whose rules the kernel accepts.
func (abi ABI) Tried() ABI {
	return abi.newest(func(s Scope) bool {
		attr := s.handled()
		fd, err := createRuleset(&attr)
		_ = unix.Close(fd)
		return err != unix.EINVAL && err != unix.E2BIG // no other errno is a sign of the version
	})
}

// createRuleset relies on older kernels accepting a longer structure whose extra fields are zero.
func createRuleset(attr *unix.LandlockRulesetAttr) (int, error) {
	size := unsafe.Sizeof(*attr)
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(attr)), size, Ours<<32)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// AddRule adds a rule of which Floor knows nothing, so outside this package the file must be none of the host's.
func AddRule(ruleset, handle int, rights uint64) error {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(handle)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
