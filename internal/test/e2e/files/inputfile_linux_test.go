package files

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// appendToInput gives the command path as its read-only input, and has it append through /dev/stdin.
func appendToInput(f *Fixture, r Runner, path string) Result {
	f.T.Helper()
	input, err := os.Open(path)
	require.NoError(f.T, err)
	defer input.Close()
	return r.With(func(cmd *exec.Cmd) { cmd.Stdin = input }).Probe("append", "/dev/stdin", "injected")
}

// memoryFile returns a path to a new, empty memory file.
func memoryFile(f *Fixture, seals int) string {
	f.T.Helper()
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { unix.Close(fd) })
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	require.NoError(f.T, err)
	return fmt.Sprint("/proc/self/fd/", fd)
}

func TestWritingToAnInputFile(t *testing.T) {
	for name, mode := range map[string][]string{"default": nil, "fast": {"--fast"}, "kernel-only": {KernelOnly}} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			unchanged := f.ExpectUnchanged(f.Decoy)
			appendToInput(f, f.Contain(mode...), f.Secret).Answers("EACCES")
			unchanged()
			appendToInput(f, f.Contain(append(mode, RW(f.Decoy))...), f.Secret).Answers("ok")
			assert.Contains(t, f.Read(f.Secret), "injected")

			// Landlock does not govern memory files, so only their seals hold.
			sealed := memoryFile(f, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
			appendToInput(f, f.Contain(mode...), sealed).Answers("EPERM")
			assert.Empty(t, f.Read(sealed))
			unsealed := memoryFile(f, 0)
			appendToInput(f, f.Contain(mode...), unsealed).Answers("ok")
			assert.Equal(t, "injected", f.Read(unsealed))
		})
	}
}
