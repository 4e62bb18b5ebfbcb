// Package sessions tests child sessions: those that a command starts, and those that --children makes.
package sessions

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
