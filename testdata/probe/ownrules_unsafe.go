//go:build linux

package main

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These steps have the probe sandbox itself.
func init() {
	register("restrict [DIR...]", func(a []string) (any, error) { return nil, restrictFiles(a) })
	register("restrict-another-thread", restrictAnotherThread)
	register("restrict-ports", func([]string) (any, error) {
		return nil, restrict(unix.LandlockRulesetAttr{Handled_access_net: unix.LANDLOCK_ACCESS_NET_BIND_TCP |
			unix.LANDLOCK_ACCESS_NET_CONNECT_TCP}, nil)
	})
}

const allFileRights = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1

// restrictFiles leaves the thread these directories alone.
func restrictFiles(dirs []string) error {
	return restrict(unix.LandlockRulesetAttr{Handled_access_fs: allFileRights}, dirs)
}

func restrictAnotherThread([]string) (any, error) {
	outcome := make(chan error)
	go func() {
		runtime.LockOSThread()
		outcome <- restrictFiles(nil)
	}()
	return nil, <-outcome
}

func restrict(attr unix.LandlockRulesetAttr, dirs []string) error {
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)),
		unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	for _, dir := range dirs {
		handle, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: allFileRights, Parent_fd: int32(handle)}
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
			uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		if _ = unix.Close(handle); errno != 0 {
			return errno
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
