package inquiry

import (
	"fmt"

	"github.com/contain/contain/internal/core/job"
)

// Open implements job.Settings. On macOS a contained process cannot reach its supervisor.
func (*Settings) Open(*job.Job) (job.Room, error) { return nil, nil }

// Ask has no supervisor to ask.
func Ask(Question) (*Answer, error) {
	return nil, fmt.Errorf("on macOS a session cannot be asked from inside: %w", ErrNoSession)
}
