package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/test/conformance"
)

// The Endpoint Security source runs the same vectors, in its own package.
func TestConformanceVectors(t *testing.T) {
	t.Parallel()
	vectors, err := conformance.Load()
	require.NoError(t, err)
	require.NotEmpty(t, vectors)
	for _, v := range vectors {
		t.Run(v.Name, func(t *testing.T) {
			f := newFixture(t)
			tree := f.mkdir(f.root + "/tree")
			v, err := v.Plant(tree)
			require.NoError(t, err)
			flags := []string{"--audit-all"}
			for _, spec := range v.Grant {
				flags = append(flags, "--grant="+spec)
			}
			assertUnchanged := f.guard(tree)

			r := f.contain(flags...).env("PATH=" + v.SearchPath).probe(probeSteps(v)...)

			decisions := r.decisions(string(v.Operation()), v.Object)
			require.NotEmpty(t, decisions, "no %s of %s is recorded: %v", v.Operation(), v.Object, r)
			assert.EqualValues(t, v.Decision, decisions[0].Policy.Decision, "%+v", decisions[0])
			switch {
			case v.Decision == esauth.Deny:
				r.exits(1).blocked(string(v.Operation()), v.Object)
				assertUnchanged()
			case v.Action == "connect":
				r.answers("ECONNREFUSED") // it reached the socket, on which nothing listens
			default:
				r.succeeds()
			}
		})
	}
}

func probeSteps(v conformance.Vector) []any {
	switch v.Action {
	case "write", "create":
		return []any{v.Action, v.Path, "new"}
	case "chmod", "utimes":
		return []any{v.Action, v.Path, 0o600}
	case "rename", "link":
		return []any{v.Action, v.Path, v.To}
	case "getattr":
		return []any{"stat", v.Path}
	case "connect":
		return []any{"dial-unix", v.Path}
	case "bind":
		return []any{"syscall", unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0, "then", "bind", "@1", v.Path}
	case "pty":
		return []any{"tty-open", v.Path}
	case "exec":
		steps := []any{"exec-as", v.Path}
		for _, word := range v.Argv {
			steps = append(steps, word)
		}
		return steps
	}
	return []any{v.Action, v.Path}
}
