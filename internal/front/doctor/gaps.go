package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/macos/macplan"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/launcher"
)

// describe names a host's layers in a few words.
func describe(h plan.Host) string {
	switch mac, isMac := h.Other.(macplan.Mac); {
	case mac.NoSeatbelt != "":
		return "darwin, no Seatbelt"
	case mac.NoClient != "":
		return "darwin, Seatbelt alone"
	case isMac:
		return "darwin, Seatbelt and Endpoint Security"
	case h.Landlock == 0:
		return h.OS + ", no Landlock"
	case h.ClaimedLandlock > h.Landlock:
		const format = "%s, Landlock ABI %d (the kernel claims %d, but refuses its rules)"
		return fmt.Sprintf(format, h.OS, h.Landlock, h.ClaimedLandlock)
	}
	return fmt.Sprintf("%s, Landlock ABI %d", h.OS, h.Landlock)
}

func (d *Diagnosis) addGap(problem, fix string) {
	d.Gaps = append(d.Gaps, plan.Gap{Problem: problem, Fix: fix})
}

// findGaps lists where a host falls short of the best that contain can do.
func (d *Diagnosis) findGaps(h plan.Host) {
	if mac, isMac := h.Other.(macplan.Mac); isMac {
		d.findMacGaps(mac)
		return
	}
	if gap := h.Obstacle(); gap.Problem != "" {
		d.addGap(gap.Problem+", so nothing can be contained", gap.Fix)
		return
	}
	if h.NoAuthorizer != "" {
		fix := cmp.Or(h.AuthorizerFix, "leave WSL2's mirrored network mode or the enclosing sandbox")
		d.addGap(h.NoAuthorizer, fix+", or use --kernel-only")
	}
	floor := h.Landlock.Scope()
	if !floor.Truncation {
		d.addGap("Landlock cannot hold truncation, so the authorizer performs it", "use Linux 6.2 or later")
	}
	if !floor.DeviceIoctls {
		d.addGap("openat2 fails with ENOSYS, since Landlock cannot hold all its flags", "use Linux 6.10 or later")
	}
	if !floor.Signals {
		d.addGap("Landlock cannot hold signals, so the authorizer does, and pidfd_send_signal fails with ENOSYS",
			"use Linux 6.12 or later")
	}
}

func (d *Diagnosis) findMacGaps(m macplan.Mac) {
	const upgrade = "use macOS 27 or later"
	if m.NoSeatbelt != "" {
		d.addGap("nothing can be contained: "+m.NoSeatbelt, "run contain outside any other sandbox")
		return
	}
	if m.NoClient != "" {
		d.addGap("Endpoint Security is not active, so denials are known only from the system's log, "+
			"and argv-exact, --children and learn are refused: "+m.NoClient,
			"use a build that is signed with Apple's entitlement, as docs/macos.md describes")
	}
	if m.NoClient == "" && !m.Descendants {
		d.addGap("the Endpoint Security client needs root, and every process of the machine waits on it", upgrade)
	}
	if m.NoClient == "" && !m.FailClosed {
		d.addGap("Endpoint Security allows what is not answered in time, which leaves it to Seatbelt", upgrade)
	}
	d.addGap("macOS holds no nested sessions, and named hosts only for programs that obey the proxy variables",
		"grant ports, as in net:connect:*:22, or use Linux")
}

// tryView finds out which floor --fast has. A host that allows no mount view is not at fault.
func (d *Diagnosis) tryView(decoy string) {
	const name = "the mount view of --fast hides the file, and explains"
	cmd := shell(launcher.ModeFast, `[ -e "$1" ] && echo seen; read line <"$1"`, decoy)
	cmd.NoView = false
	out, err := output(cmd)
	if err != nil {
		d.try(name, err)
		return
	}
	start := cmd.Records()[0]
	if start.Parent != "" {
		return // a child session has its parent's floor
	}
	saysNoView := func(s esauth.Setting) bool { return s.Kind == view.NoViewSetting }
	if i := slices.IndexFunc(start.Settings, saysNoView); i >= 0 {
		why := strings.Trim(start.Settings[i].Value, "()")
		d.addGap("--fast has no mount view: "+why, viewFix(why))
		return
	}
	if out != "" {
		err = errors.New("the decoy was seen")
	} else if !wasBlocked(cmd, esauth.Read) {
		err = errors.New("the denial was not recorded")
	}
	d.try(name, err)
}

func viewFix(why string) string {
	if strings.Contains(why, "/dev/fuse") {
		return "load the fuse module, and give /dev/fuse the mode 0666"
	}
	return "allow user namespaces and mounts in them, which Docker and Kubernetes refuse; on Ubuntu that takes an " +
		"AppArmor profile through which any user can make a user namespace, so read docs/view.md first"
}

// appArmorLabel is where the kernel names this process's AppArmor profile.
const appArmorLabel = "/proc/self/attr/apparmor/current"

// checkAppArmor tells of the profile for the mount view, if a label file shows that it is in effect.
func (d *Diagnosis) checkAppArmor(labelFile string) {
	label, _ := os.ReadFile(labelFile) // absent without AppArmor
	if strings.TrimSpace(string(label)) == "contain (unconfined)" {
		const loaded = "the AppArmor profile for the mount view is loaded"
		d.addGap(loaded+", so any user can make a user namespace through contain",
			"unless you chose that, run apparmor_parser --remove /etc/apparmor.d/contain and delete that file")
	}
}
