package job

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/contain/contain/internal/lib/environ"
)

// maxVariable is the kernel's bound on one environment variable.
const maxVariable = 128 << 10

// setEnv adds the variables that describe the session.
func (j *Job) setEnv() {
	const grantVariable = "CONTAIN_GRANT"
	j.Env = environ.List(j.Request.Env).Without(grantVariable)
	if j.TempDir != "" {
		j.Env = j.Env.WithDefault("TMPDIR", j.TempDir).WithDefault("TMUX_TMPDIR", j.TempDir)
		j.Env = j.Env.WithDefault("TMPPREFIX", j.TempDir+"/zsh")
	}
	// With no authorizer to hide its settings file, git finds a file that it cannot read, and dies.
	if j.Plan.Unhidden && !j.canRead(".gitconfig") && !j.canRead(".config/git/config") {
		j.Env = j.Env.WithDefault("GIT_CONFIG_GLOBAL", os.DevNull)
	}
	// Each granted tree is a mount point, and its repository may lie above it.
	if j.Plan.IsMounted {
		j.Env = j.Env.WithDefault("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1")
	}
	specs, _ := json.Marshal(j.Session.Policy.Grant.Specs()) // strings always encode
	if len(grantVariable+"=")+len(specs) < maxVariable {
		j.Env = j.Env.With(grantVariable, string(specs))
	} else {
		j.Warnf("CONTAIN_GRANT is not set: the grant is too long for a variable")
	}
}

// canRead reports whether a file under the home directory exists and is granted.
func (j *Job) canRead(name string) bool {
	o := j.Find.Describe(filepath.Join(string(j.Request.Home), name))
	return o != nil && o.Exists() && j.Session.Policy.Reach(o.Path).Root != nil
}
