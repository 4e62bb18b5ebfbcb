package launcher

import (
	"os"
	"syscall"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
)

// init takes over a process that this package started. Whoever sets the
// variable must not gain by it, so a setuid program ignores it.
func init() {
	role := os.Getenv(supervisor.RoleVariable)
	if role == "" || os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return
	}
	if role == supervisor.GuardianRole {
		supervisor.Guard(os.Args[1:])
	} else if err := supervisor.Serve(); err != nil {
		syscall.Exit(job.StatusFailure)
	}
	// Not os.Exit, which under -race or -cover would linger or write files.
	syscall.Exit(0)
}
