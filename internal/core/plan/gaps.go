package plan

import (
	"fmt"

	"github.com/contain/contain/internal/linux/landlock"
)

// Gap is something that a host lacks, and what to do about it.
type Gap struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// String describes the host in a few words.
func (h Host) String() string {
	if h.OS == "darwin" {
		return describeDarwin(h)
	}
	if h.Landlock == 0 {
		return h.OS + ", no Landlock"
	}
	return fmt.Sprintf("%s, Landlock ABI %d", h.OS, h.Landlock)
}

// Gaps lists where a host falls short of the best that contain can do.
func Gaps(h Host) []Gap {
	if h.OS == "darwin" {
		return darwinGaps(h)
	}
	gaps := []Gap{}
	add := func(lacks bool, problem, fix string) {
		if lacks {
			gaps = append(gaps, Gap{problem, fix})
		}
	}
	if h.Landlock < landlock.Refer {
		add(true, "there is no usable Landlock, so nothing can be contained", "use Linux 5.19 or later, with landlock in the lsm= boot parameter")
		return gaps
	}
	add(h.NoAuthorizer != "", h.NoAuthorizer,
		"set kernel.yama.ptrace_scope to 1 or 0, leave WSL2's mirrored network mode or the enclosing sandbox, or use --kernel-only")
	floor := h.Landlock.Scope()
	add(!floor.Truncation, "Landlock cannot hold truncation, so the authorizer performs it", "use Linux 6.2 or later")
	add(!floor.DeviceIoctls, "openat2 fails with ENOSYS, since Landlock cannot hold all its flags", "use Linux 6.10 or later")
	add(!floor.Signals, "Landlock cannot hold signals, so the authorizer does, and pidfd_send_signal fails with ENOSYS", "use Linux 6.12 or later")
	return gaps
}
