package operation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

func TestOnlyAnOpenForWritingGivesAWriter(t *testing.T) {
	op := Op{Session: &session.Session{Policy: new(policy.Policy)}, Object: objectOf("file")}
	for flags, want := range map[OpenFlags]bool{
		unix.O_WRONLY:                              true,
		unix.O_RDWR | unix.O_APPEND:                true,
		unix.O_RDWR | Unnamed:                      true,
		unix.O_RDONLY | unix.O_TRUNC:               false,
		unix.O_RDONLY | unix.O_CREAT | unix.O_EXCL: false,
		unix.O_ACCMODE:                             false, // the descriptor is good only for ioctl
	} {
		op.SetOpenFlags(nil, flags)
		assert.Equal(t, want, op.Event.GivesWriter, "%#o", flags)
	}
}
