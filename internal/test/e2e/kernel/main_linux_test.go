// Package kernel tests the kernel's part: refused system calls, restricted hosts and --kernel-only.
package kernel

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
