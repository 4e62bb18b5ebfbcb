package conformance

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/internal/test/landlocktest"
)

const differentialSteps = 150

// TestDifferential makes the same random calls inside a sufficient grant and outside, and
// compares every result and the final trees. CONTAIN_TEST_SEEDS says how many sequences to run.
func TestDifferential(t *testing.T) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("CONTAIN_TEST_SEEDS"), "20"))
	require.NoError(t, err)
	flags := []string{"--grant=net:listen:localhost", "--grant=net:connect:localhost"}
	if os.Getuid() != 0 {
		// A sequence can close a directory that holds a file's other name, which then counts as outside.
		flags = append(flags, "--hardlinks=allow")
	}
	var env []string
	if landlocktest.ABI() >= landlock.DeviceIoctl {
		env, flags = []string{"PROBE_OPENAT2=1"}, append(flags, "--env=PROBE_OPENAT2")
	}
	for name, kind := range map[string]string{"files": "files", "sockets": socketSequences()} {
		for _, place := range []string{"project", "shm", "guarded", "private"} {
			if name == "sockets" && place == "private" {
				continue // a peer sees the real path
			}
			t.Run(name+"/"+place, func(t *testing.T) {
				f := NewFixture(t)
				arena, env, flags := f.Path("arena"), env, flags
				if place == "guarded" {
					// The supervisor then makes every call itself, and there is no openat2.
					env = []string{"PROBE_LISTABLE=1"}
					flags = append(slices.Clone(flags), "--env=PROBE_LISTABLE", WithProfile("guard"), "--hide=absent")
				}
				if place == "shm" {
					arena = "/dev/shm/" + filepath.Base(f.Root)
					t.Cleanup(func() { assert.NoError(t, os.RemoveAll(arena)) })
				}
				if place == "private" {
					arena, flags = f.Decoy+"/arena", append(slices.Clone(flags), Private(f.Decoy))
				}
				transcripts := func(r Runner) []string {
					text := r.Slow().Env(env...).Probe("differential", kind, arena, 1, seeds, differentialSteps).
						Succeeds().Stdout
					each := strings.Split("\n"+text, "\nseed ")[1:]
					require.Len(t, each, seeds)
					return each
				}
				outside, inside := transcripts(f.Outside()), transcripts(f.Contain(flags...).Unaudited())
				for i := range seeds {
					assertSameTranscript(t, strings.Split(outside[i], "\n"), strings.Split(inside[i], "\n"))
				}
			})
		}
	}
}

// socketSequences names the kind that this host can match: where pidfd_getfd is
// refused, a socket that has connected or listened cannot be used again, and a closed one lingers.
func socketSequences() string {
	if _, err := unix.PidfdGetfd(-1, 0, 0); err != unix.EBADF {
		return "fresh-sockets"
	}
	return "sockets"
}

// assertSameTranscript reports only the first difference, since the rest may follow from it.
func assertSameTranscript(t *testing.T, outside, inside []string) {
	t.Helper()
	for i := range min(len(outside), len(inside)) {
		if outside[i] != inside[i] {
			t.Errorf("seed %s, line %d, after:\n%s\noutside: %s\ninside:  %s",
				outside[0], i, strings.Join(outside[max(i-10, 0):i], "\n"), outside[i], inside[i])
			return
		}
	}
	assert.Len(t, inside, len(outside), "seed %s", outside[0])
}
