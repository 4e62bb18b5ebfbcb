package plan

import (
	"cmp"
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
	if h.Other != nil {
		return h.Other.String()
	}
	if h.Landlock == 0 {
		return h.OS + ", no Landlock"
	}
	if h.ClaimedLandlock > h.Landlock {
		return fmt.Sprintf("%s, Landlock ABI %d (the kernel claims %d, but refuses its rules)", h.OS, h.Landlock, h.ClaimedLandlock)
	}
	return fmt.Sprintf("%s, Landlock ABI %d", h.OS, h.Landlock)
}

// obstacle is why nothing can be contained on Linux, if anything is.
func (h Host) obstacle() Gap {
	switch {
	case h.NoLabels:
		return Gap{
			"the hard RLIMIT_LOCKS is finite, and contain labels processes with that limit",
			"make it unlimited: ulimit -Hx as root, locks in limits.conf, LimitLOCKS= in systemd or --ulimit locks=-1 in Docker",
		}
	case h.Landlock == 0:
		return cmp.Or(h.NoLandlock, Gap{"this kernel has no Landlock", "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK"})
	case h.Landlock < landlock.Refer:
		return Gap{"this kernel's Landlock is too old to let files be renamed", "use Linux 5.19 or later"}
	}
	return Gap{}
}

// Gaps lists where a host falls short of the best that contain can do.
func Gaps(h Host) []Gap {
	if h.Other != nil {
		return h.Other.Gaps()
	}
	gaps := []Gap{}
	add := func(lacks bool, problem, fix string) {
		if lacks {
			gaps = append(gaps, Gap{problem, fix})
		}
	}
	if gap := h.obstacle(); gap.Problem != "" {
		add(true, gap.Problem+", so nothing can be contained", gap.Fix)
		return gaps
	}
	add(h.NoAuthorizer != "", h.NoAuthorizer,
		cmp.Or(h.AuthorizerFix, "leave WSL2's mirrored network mode or the enclosing sandbox")+", or use --kernel-only")
	floor := h.Landlock.Scope()
	add(!floor.Truncation, "Landlock cannot hold truncation, so the authorizer performs it", "use Linux 6.2 or later")
	add(!floor.DeviceIoctls, "openat2 fails with ENOSYS, since Landlock cannot hold all its flags", "use Linux 6.10 or later")
	add(!floor.Signals, "Landlock cannot hold signals, so the authorizer does, and pidfd_send_signal fails with ENOSYS", "use Linux 6.12 or later")
	return gaps
}
