// Package report tests what contain tells the user: the report, the audit log, the result, why and learn.
package report

import (
	"testing"

	"github.com/contain/contain/internal/test/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
