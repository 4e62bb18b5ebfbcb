package job

import (
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/scratch"
)

func (j *Job) isOnMac() bool { return j.setting.Host.OS == "darwin" }

// hasSeatbeltAlone can be asked before there is a plan.
func (j *Job) hasSeatbeltAlone() bool {
	return j.isOnMac() && (j.setting.Host.NoAuthorizer != "" || j.Request.Mode == plan.KernelOnly)
}

func (j *Job) mustShareAll() bool { return j.Request.MayShare && j.hasSeatbeltAlone() }

// nameWhatMacLacks adds what the plan cannot know was asked for. For a bundle it puts one line in place of all the plan's warnings.
func (j *Job) nameWhatMacLacks() {
	req, p := j.Request, j.Plan
	if !j.isOnMac() || p.Learning {
		return
	}
	if req.MayShare {
		kept := "hosts and keys"
		if j.mustShareAll() {
			kept = "state, hosts and keys"
		}
		p.Lack("a way to keep the agent's "+kept+" from its tools", "on macOS the programs that the agent starts have its "+kept)
	}
	if req.Journal != nil && !j.Session.Policy.IsJournalled {
		p.Lack("undo", "this session has no journal, so its changes cannot be undone: "+noJournalOnMac)
	}
	if req.Live != "" {
		p.Lack("contain allow", "this session can be listed, but its grant cannot change: "+p.WhyFixed())
	}
	if req.IsBundle {
		p.Lacks = append(p.Lacks, "a private /tmp")
		p.Warnings = []string{"on this Mac the session lacks: " + strings.Join(p.Lacks, "; ")}
	}
}

const noJournalOnMac = "that needs Endpoint Security, which is not active"

// placeUserDirs gives the session its own of the directories that confstr names. Apple's mktemp and developer tools ask that, and not TMPDIR.
func (j *Job) placeUserDirs(id string) []string {
	for _, dir := range j.setting.UserDirs[1:] {
		j.userDirs = append(j.userDirs, filepath.Join(j.canonical(dir), scratch.Name(id)))
	}
	return j.userDirs
}

func (j *Job) pointToUserDirs() {
	if j.TempDir != "" && j.setting.UserDirs != nil {
		j.setDefault("DIRHELPER_USER_DIR_SUFFIX", filepath.Base(j.TempDir))
		j.setDefault("xcrun_db", j.TempDir+"/xcrun_db")
	}
}
