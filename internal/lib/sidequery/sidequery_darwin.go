package sidequery

import (
	"fmt"

	"github.com/contain/contain/internal/core/wire"
)

// dial always fails, since on macOS a contained process cannot reach its supervisor.
func dial() (*wire.Conn, error) {
	return nil, fmt.Errorf("on macOS a session cannot be asked from inside: %w", ErrNoSession)
}
