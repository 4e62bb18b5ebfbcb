package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestProgramOf32BitsIsRefusedAloud(t *testing.T) {
	f := NewFixture(t)
	var header bytes.Buffer
	require.NoError(t, binary.Write(&header, binary.LittleEndian, elf.Header32{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS32), byte(elf.ELFDATA2LSB), 1}, Type: uint16(elf.ET_EXEC),
		Machine: uint16(elf.EM_386), Version: 1,
	}))
	program := f.WriteProgram("tool32", header.String())
	assert.Contains(t, f.Contain().Run(program).Exits(126).Stderr, "32-bit")
	assert.Contains(t, f.Contain(ExecFull).Sh(`"$1"`, program).Exits(126).Stderr, "32-bit")
}

func TestOtherSystemCallTablesAreClosed(t *testing.T) {
	f := NewFixture(t)
	const x32Bit = 0x40000000
	f.Contain().Probe("syscall", x32Bit|unix.SYS_GETPID).Answers("ENOSYS")

	inside := f.Contain().Probe("getpid-i386")
	if outside := f.Outside().Probe("getpid-i386"); outside.Status == 0 {
		inside.Answers("ENOSYS")
	} else {
		// A kernel with no 32-bit gate faults the caller before any filter runs.
		inside.Exits(outside.Status)
	}
}
