package wire

import (
	"os"
	"os/exec"
	"runtime"
)

// RoleVariable tells a re-executed program what it has been started for.
const RoleVariable = "CONTAIN_INTERNAL_ROLE"

// The roles.
const (
	SupervisorRole = "supervisor"
	GuardianRole   = "guardian"
)

// Self returns a command that starts this program again in a role.
func Self(role string) (*exec.Cmd, error) {
	name, err := os.Executable()
	// The whole environment, since a Go caller's other packages initialise with it.
	cmd := &exec.Cmd{Path: name, Args: []string{name}, Env: append(os.Environ(), RoleVariable+"="+role)}
	if runtime.GOOS == "linux" {
		cmd.Path = "/proc/self/exe" // right even if the file has been replaced
	}
	return cmd, err
}
