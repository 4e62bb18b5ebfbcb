package filtertest

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
)

type Filter struct {
	t  *testing.T
	vm *bpf.VM
}

// Load stops the test if the program is not well formed.
func Load(t *testing.T, program []unix.SockFilter) Filter {
	t.Helper()
	require.LessOrEqual(t, len(program), unix.BPF_MAXINSNS)
	instructions := make([]bpf.Instruction, len(program))
	for i, raw := range program {
		instructions[i] = bpf.RawInstruction{Op: raw.Code, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}.Disassemble()
	}
	vm, err := bpf.NewVM(instructions)
	require.NoError(t, err)
	return Filter{t, vm}
}

// Run returns what the filter does with a call.
func (f Filter) Run(arch, number uint32, args ...uint64) filter.Action {
	f.t.Helper()
	// The words of struct seccomp_data, each in the network order that the interpreter loads.
	words := [16]uint32{number, arch}
	for i, arg := range args {
		words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
	}
	data, err := binary.Append(nil, binary.BigEndian, words[:])
	require.NoError(f.t, err)
	action, err := f.vm.Run(data)
	require.NoError(f.t, err)
	return filter.Action(action)
}
