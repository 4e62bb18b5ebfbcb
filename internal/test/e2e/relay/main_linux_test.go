// Package relay tests secrets and proxies.
package relay

import (
	"os"
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

// TestMain also lets the tests run this binary as an HTTP client that is written in Go.
func TestMain(m *testing.M) {
	if url := os.Getenv("GO_CLIENT"); url != "" {
		beGoClient(url)
	} else if url := os.Getenv(benchClient); url != "" {
		beBenchClient(url)
	} else {
		harness.Main(m)
	}
}
