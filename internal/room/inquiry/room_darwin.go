package inquiry

import "github.com/contain/contain/internal/core/job"

// Open implements job.Settings. On macOS a contained process cannot reach its supervisor.
func (*Settings) Open(*job.Job) (job.Room, error) { return nil, nil }
