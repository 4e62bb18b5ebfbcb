package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// appendToInput gives the command path as its read-only input, and has it append through /dev/stdin.
func (f *fixture) appendToInput(r runner, path string) result {
	f.t.Helper()
	input, err := os.Open(path)
	require.NoError(f.t, err)
	defer input.Close()
	return r.with(func(cmd *exec.Cmd) { cmd.Stdin = input }).probe("append", "/dev/stdin", "injected")
}

// memoryFile returns a path to a new, empty memory file.
func (f *fixture) memoryFile(seals int) string {
	f.t.Helper()
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { unix.Close(fd) })
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	require.NoError(f.t, err)
	return fmt.Sprint("/proc/self/fd/", fd)
}

func TestWritingToAnInputFile(t *testing.T) {
	for name, mode := range map[string][]string{"default": nil, "fast": {"--fast"}, "kernel-only": {kernelOnly}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			unchanged := f.guard(f.decoy)
			f.appendToInput(f.contain(mode...), f.secret).answers("EACCES")
			unchanged()
			f.appendToInput(f.contain(append(mode, rw(f.decoy))...), f.secret).answers("ok")
			assert.Contains(t, f.read(f.secret), "injected")

			// Landlock does not govern memory files, so only their seals hold.
			sealed := f.memoryFile(unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK)
			f.appendToInput(f.contain(mode...), sealed).answers("EPERM")
			assert.Empty(t, f.read(sealed))
			unsealed := f.memoryFile(0)
			f.appendToInput(f.contain(mode...), unsealed).answers("ok")
			assert.Equal(t, "injected", f.read(unsealed))
		})
	}
}
