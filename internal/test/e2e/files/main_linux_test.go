// Package files tests which operations on files and paths a grant admits.
package files

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
