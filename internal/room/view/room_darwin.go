package view

import "github.com/contain/contain/internal/core/job"

// open is never reached, since macOS has no view.
func open(*Settings, *job.Job) job.Room { return nil }
