// Package conformance tests that a run agrees with the shared vectors, with contain check and with an uncontained run.
package conformance

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
