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

// Masked reads each file in one session, and returns the files that did not show SecretText. Each file must have that
// text outside, and must be readable inside.
func (r Runner) Masked(files ...string) []string {
	r.F.T.Helper()
	const script = `for name; do text=$(cat "$name") && test -n "$text" || exit; ` +
		`case $text in *` + SecretText + `*) ;; *) echo "$name"; esac; done`
	r.Flags = append([]string{ExecFull}, r.Flags...)
	masked := strings.Fields(r.Sh(script, files...).Succeeds().Stdout)
	r.contained = false
	assert.Empty(r.F.T, r.Sh(script, files...).Succeeds().Stdout, "a secret is lost")
	return masked
}

// Held creates each file in one session, and returns the files that do not exist outside. That session and the next
// one must see them all.
func (r Runner) Held(files ...string) []string {
	r.F.T.Helper()
	const create = `set -e; for name; do mkdir -p "$(dirname "$name")"; echo made >"$name"; done; `
	const read = `for name; do read -r line <"$name"; test "$line" = made || echo "$name"; line=; done`
	r.Sh(create+read, files...).Succeeds().Prints("")
	r.Sh(read, files...).Succeeds().Prints("")
	r.contained = false
	return strings.Fields(r.Sh(`for name; do test -e "$name" || echo "$name"; done`, files...).Succeeds().Stdout)
}
