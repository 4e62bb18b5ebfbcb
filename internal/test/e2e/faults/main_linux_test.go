// Package faults tests the supervisor under load, with failing resources and with forged requests.
package faults

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
