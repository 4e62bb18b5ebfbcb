package journal

import (
	. "github.com/contain/contain/internal/test/e2e/harness"
)

func changes(f *Fixture, args ...string) string {
	f.T.Helper()
	return f.Subcommand(append([]string{"changes"}, args...)...).Succeeds().Stdout
}
