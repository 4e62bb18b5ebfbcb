package harness

import (
	"strings"

	"github.com/stretchr/testify/assert"
)

// Guarded returns the first denial of an operation on a path, and checks that a guard was its cause.
func (r Result) Guarded(operation, path string) Record {
	r.T.Helper()
	denial := r.Blocked(operation, path)
	assert.NotEmpty(r.T, denial.Policy.Guard.Kind, "%+v", denial)
	return denial
}

var GuardProfile = WithProfile("guard")

// Unreadable tries to read each file in one session, and returns the files that could not be read.
func (r Runner) Unreadable(files ...string) []string {
	r.F.T.Helper()
	return strings.Fields(r.Sh(`for name; do true <"$name" || echo "$name"; done; true`, files...).Succeeds().Stdout)
}

// Unmakeable tries to create each file in one session, and returns the files that could not be created.
func (r Runner) Unmakeable(files ...string) []string {
	r.F.T.Helper()
	return strings.Fields(r.Sh(`for name; do mkdir -p "$(dirname "$name")" && true >"$name" || echo "$name"; `+
		`done; true`, files...).Succeeds().Stdout)
}
