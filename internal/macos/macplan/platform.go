package macplan

import (
	"path/filepath"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// Site returns how a request is prepared on this Mac. The argument userDirs has the directories that confstr
// gives for the user, the temporary one first.
func (m Mac) Site(req *job.Request, userDirs []string) job.Site {
	m.sharesNetwork = req.Mac.MayShare
	if userDirs != nil {
		req.TempBase = job.Text(userDirs[0])
	}
	return job.Site{Host: m.Host(), Find: resolve.Find, Platform: &platform{userDirs: userDirs}}
}

// platform does for every session on a Mac what a room does for its setting. It comes after all the rooms.
type platform struct {
	job.Base
	userDirs []string
}

func (p *platform) Open(j *job.Job) (job.Room, error) {
	p.Job = j
	if j.Request.Mac.MayShare && !j.HasAuthorizer() {
		j.Request.NarrowChildren = false // Seatbelt alone cannot tell the command from its programs
	}
	// Apple's mktemp and developer tools ask confstr for these directories, and ignore TMPDIR.
	for i := 1; j.TempDir != "" && i < len(p.userDirs); i++ {
		dir := filepath.Join(j.Canonical(p.userDirs[i]), filepath.Base(j.TempDir))
		j.AddTempDir(dir)
		j.GrantPath(policy.WriteAccess, dir, policy.RoleTemporary, policy.OriginTemp)
	}
	return p, nil
}

// Ready names what the Mac lacks. For a bundle it puts one line in place of all the plan's warnings.
func (p *platform) Ready() error {
	if p.TempDir != "" && p.userDirs != nil {
		p.Env = p.Env.WithDefault("DIRHELPER_USER_DIR_SUFFIX", filepath.Base(p.TempDir))
		p.Env = p.Env.WithDefault("xcrun_db", p.TempDir+"/xcrun_db")
	}
	if p.Plan.Learning {
		return nil
	}
	if kept := "hosts and keys"; p.Request.Mac.MayShare {
		if !p.HasAuthorizer() {
			kept = "state, " + kept
		}
		p.Plan.Lack("a way to keep the agent's "+kept+" from its tools",
			"on macOS the programs that the agent starts have its %s", kept)
	}
	if p.Request.Mac.IsBundle {
		summary := option.Sprintf("on this Mac the session lacks: ")
		for _, lack := range p.Plan.Lacks {
			summary = option.Sprintf("%s%s; ", summary, lack)
		}
		tmp := option.Sprintf("a private /tmp")
		p.Plan.Lacks = append(p.Plan.Lacks, tmp)
		p.Plan.Warnings = []option.Message{option.Sprintf("%s%s", summary, tmp)}
	}
	return nil
}

func (p *platform) Describe(_ *session.Session, start *esauth.Record) {
	for _, domain := range p.Request.Mac.Preferences {
		job.AddSetting(start, "preferences", domain, "profile")
	}
}
