package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
)

// askFirstRelease asks a supervisor that grants whatever it is sent, and tells of no plan.
func askFirstRelease(t *testing.T, req job.Request) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	theirs, err := wire.New(ends[1])
	require.NoError(t, err)
	defer theirs.Close()
	require.NoError(t, theirs.Send(wire.Message{Granted: &wire.Granted{}}, unix.Stderr))
	_, err = openNested(ends[0], &req, Client{})
	return err
}

func TestFirstReleaseIsNotTrustedWithWhatItIgnores(t *testing.T) {
	require.NoError(t, askFirstRelease(t, job.Request{}))
	for name, req := range map[string]job.Request{
		"guards":    {Guards: make([]job.Guard, 1)},
		"private":   {Private: make([]job.Private, 1)},
		"loopback":  {Loopback: "grant"},
		"variables": {ChildrenEnv: job.Texts{"KEY"}},
	} {
		assert.ErrorIs(t, askFirstRelease(t, req), wire.ErrOtherRelease, name)
	}
}
