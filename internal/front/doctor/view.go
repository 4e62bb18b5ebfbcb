package doctor

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/launcher"
)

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
	settings := start.Settings
	if i := slices.IndexFunc(settings, func(s esauth.Setting) bool { return s.Kind == view.NoViewSetting }); i >= 0 {
		why := strings.Trim(settings[i].Value, "()")
		d.Gaps = append(d.Gaps, plan.Gap{Problem: "--fast has no mount view: " + why, Fix: viewFix(why)})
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
		d.Gaps = append(d.Gaps, plan.Gap{
			Problem: "the AppArmor profile for the mount view is loaded, " +
				"so any user can make a user namespace through contain",
			Fix: "unless you chose that, run apparmor_parser --remove /etc/apparmor.d/contain and delete that file",
		})
	}
}
