package endpointsecurity

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes/dylib"
)

func thisHost() (host, error) {
	lib, err := dylib.Load("/usr/lib/libEndpointSecurity.dylib", "/usr/lib/libSystem.B.dylib")
	if err != nil {
		return host{}, fmt.Errorf("cannot load Endpoint Security: %w", err)
	}
	return host{lib: lib, pid: os.Getpid(), find: resolve.Find, started: startTime}, nil
}

func startTime(pid int) int64 {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || info.Proc.P_stat == zombie {
		return 0
	}
	return info.Proc.P_starttime.Nano() / 1000
}
