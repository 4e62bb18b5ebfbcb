// Package terminal tests terminals, signals and the standard streams.
package terminal

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
