package job

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/room/relay/trust"
)

// maxVariable is the kernel's bound on one environment variable.
const maxVariable = 128 << 10

// maxChildrenEnv is half of the stack that the kernel has ready below a new program's arguments.
const maxChildrenEnv = 64 << 10

// setEnv adds the variables that describe the session.
func (j *Job) setEnv() {
	const grantVariable = "CONTAIN_GRANT="
	j.Env = slices.DeleteFunc(slices.Clone(j.Request.Env), func(v string) bool { return strings.HasPrefix(v, grantVariable) })
	if j.TempDir != "" {
		j.setDefault("TMPDIR", j.TempDir)
		j.setDefault("TMUX_TMPDIR", j.TempDir)
		j.setDefault("TMPPREFIX", j.TempDir+"/zsh")
	}
	// With no authorizer to hide it, git finds a settings file that it cannot read, and dies.
	if j.Plan.Unhidden && !j.canRead(".gitconfig") && !j.canRead(".config/git/config") {
		j.setDefault("GIT_CONFIG_GLOBAL", os.DevNull)
	}
	if j.Plan.View {
		j.setDefault("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1") // each granted tree is a mount, and its repository may lie above it
	}
	if j.TrustDir != "" {
		j.Env = trust.Point(j.Env, j.TrustDir)
		j.Request.ChildrenEnv = slices.DeleteFunc(j.Request.ChildrenEnv, trust.IsBundleVariable)
	}
	j.pointToUserDirs()
	j.setPlaceholders()
	j.hideProxy()
	specs, _ := json.Marshal(j.Session.Policy.Grant.Specs()) // strings always encode
	if len(grantVariable)+len(specs) < maxVariable {
		j.Env = append(j.Env, grantVariable+string(specs))
	} else {
		j.warnf("CONTAIN_GRANT is not set: the grant is too long for a variable")
	}
}

// Set gives the command a variable.
func (j *Job) Set(name, value string) {
	j.Env = append(slices.DeleteFunc(j.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") }), name+"="+value)
}

func (j *Job) setDefault(name, value string) {
	if !slices.ContainsFunc(j.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") }) {
		j.Env = append(j.Env, name+"="+value)
	}
}

// canRead reports whether a file under the home directory exists and is granted.
func (j *Job) canRead(name string) bool {
	o := j.setting.Find.Describe(filepath.Join(string(j.Request.Home), name))
	return o != nil && o.Exists() && j.Session.Policy.Reach(o.Path).Root != nil
}

// ChildrensEnv returns what turns the variables that the command gives a program into those that it gets, or nil if they are the same.
func (j *Job) ChildrensEnv() func(env []string) []string {
	if len(j.Request.ChildrenEnv) == 0 {
		return nil
	}
	return func(env []string) []string {
		for _, change := range j.Request.ChildrenEnv {
			name, _, isSet := strings.Cut(change, "=")
			isNamed := func(v string) bool { return strings.HasPrefix(v, name+"=") }
			// A value that the command chose for this program stands.
			if i := slices.IndexFunc(env, isNamed); isSet && i >= 0 && (env[i] == change || !slices.Contains(j.Env, env[i])) {
				continue
			}
			if env = slices.DeleteFunc(env, isNamed); isSet {
				env = append(env, change)
			}
		}
		return env
	}
}
