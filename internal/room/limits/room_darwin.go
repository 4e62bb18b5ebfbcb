package limits

import "github.com/contain/contain/internal/core/job"

// open is never reached, since macOS has neither limits nor child sessions.
func open(*Settings, *job.Job) job.Room { return nil }
