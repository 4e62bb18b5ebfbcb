package supervisor

import (
	"strconv"

	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/spawn"
)

// startGuardian provides for this process being killed outright.
func startGuardian(label uint64, dirs ...string) (*spawn.Guardian, error) {
	argv := append([]string{"contain (guardian)", strconv.FormatUint(label, 10)}, dirs...)
	return spawn.StartGuardian(argv, []string{RoleVariable + "=" + GuardianRole})
}

// Guard is what a guardian does once its supervisor has died.
func Guard(args []string) {
	if len(args) == 0 {
		return
	}
	if label, err := strconv.ParseUint(args[0], 10, 64); err == nil && spawn.IsLabel(label) {
		spawn.KillLabelled(spawn.LabelsOf(label).Has)
	}
	for _, name := range args[1:] {
		if dir, err := scratch.Open(name); err == nil {
			_ = dir.Remove()
		}
	}
}
