package harness

import (
	"strings"

	"github.com/stretchr/testify/assert"
)

// Guarded returns the first denial of an operation, which must be a guard's.
func (r Result) Guarded(operation, path string) Record {
	r.T.Helper()
	denial := r.Blocked(operation, path)
	assert.NotEmpty(r.T, denial.Policy.Guard.Kind, "%+v", denial)
	return denial
}

var GuardProfile = WithProfile("guard")

// Unreadable returns those of some files that a session cannot read.
func (r Runner) Unreadable(files ...string) []string {
	r.F.T.Helper()
	return strings.Fields(r.Sh(`for name; do true <"$name" || echo "$name"; done; true`, files...).Succeeds().Stdout)
}

// Unmakeable returns those of some files that a session cannot make.
func (r Runner) Unmakeable(files ...string) []string {
	r.F.T.Helper()
	return strings.Fields(r.Sh(`for name; do mkdir -p "$(dirname "$name")" && true >"$name" || echo "$name"; `+
		`done; true`, files...).Succeeds().Stdout)
}
