// Package kernelonly runs a command with no authorizer behind its seccomp filter. Each call that would have been
// trapped is decided in the filter: it is left to Landlock, or else it fails.
package kernelonly

import (
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
)

// Settings are empty, since the request's mode asks for the room.
type Settings struct{}

type room struct{ job.Base }

// Open implements job.Settings.
func (*Settings) Open(j *job.Job) (job.Room, error) {
	if j.Request.Mode != plan.KernelOnly || j.IsChild() || j.IsOnMac() {
		return nil, nil
	}
	return room{job.Base{Job: j}}, nil
}
