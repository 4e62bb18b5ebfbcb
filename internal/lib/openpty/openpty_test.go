package openpty

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNewKeepsItsEndsFromPrograms(t *testing.T) {
	master, slave, err := New()
	require.NoError(t, err)
	defer master.Close()
	defer slave.Close()
	for _, fd := range []uintptr{master.Fd(), slave.Fd()} {
		flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0)
		require.NoError(t, err)
		require.Equal(t, unix.FD_CLOEXEC, flags)
	}
}
