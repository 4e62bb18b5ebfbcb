package e2e

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestProgramOf32BitsIsRefusedAloud(t *testing.T) {
	f := newFixture(t)
	var header bytes.Buffer
	require.NoError(t, binary.Write(&header, binary.LittleEndian, elf.Header32{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS32), byte(elf.ELFDATA2LSB), 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Version: 1,
	}))
	program := f.writeProgram("tool32", header.String())
	assert.Contains(t, f.contain().run(program).exits(126).stderr, "32-bit")
	assert.Contains(t, f.contain(execFull).sh(`"$1"`, program).exits(126).stderr, "32-bit")
}

func TestOtherSystemCallTablesAreClosed(t *testing.T) {
	f := newFixture(t)
	const x32Bit = 0x40000000
	f.contain().probe("syscall", x32Bit|unix.SYS_GETPID).answers("ENOSYS")

	inside := f.contain().probe("getpid-i386")
	if outside := f.outside().probe("getpid-i386"); outside.status == 0 {
		inside.answers("ENOSYS")
	} else {
		// A kernel with no 32-bit gate faults the caller before any filter runs.
		inside.exits(outside.status)
	}
}
