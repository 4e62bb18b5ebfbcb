package view

import "github.com/contain/contain/internal/core/job"

// Open implements job.Settings. macOS has no view.
func (*Settings) Open(*job.Job) (job.Room, error) { return nil, nil }
