package filter_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/test/filtertest"
)

const arch = unix.AUDIT_ARCH_X86_64

func TestFirstCaseThatHoldsDecides(t *testing.T) {
	refused := filter.Fail(unix.EPERM)
	loaded := filtertest.Load(t, filter.Compile(arch, []filter.Rule{nil, {
		filter.When(refused, filter.Is(0, 7), filter.Not(filter.Is(5, 0))),
		filter.When(filter.Notify, filter.Is(0, 7)),
		filter.When(filter.Fail(1), filter.HasAny(1, 0b110)),
		filter.When(filter.Fail(2), filter.Masked(2, 0xff00, 0x6600)),
		filter.When(filter.Fail(3), filter.Upper(filter.Is(3, 1))),
	}}))
	for args, want := range map[[6]uint64]filter.Action{
		{}:                 filter.Allow,
		{0: 7, 5: 1}:       refused,
		{0: 7, 1: 0b10}:    filter.Notify,
		{0: 0xbad<<32 | 7}: filter.Notify,
		{0: 7 << 32}:       filter.Allow,
		{1: 0b100}:         filter.Fail(1),
		{1: 0b1001}:        filter.Allow,
		{2: 0x126634}:      filter.Fail(2),
		{2: 0x66}:          filter.Allow,
		{3: 1 << 32}:       filter.Fail(3),
		{3: 1}:             filter.Allow,
	} {
		assert.Equal(t, want, loaded.Run(arch, 1, args[:]...), "%#x", args)
		assert.Equal(t, filter.Allow, loaded.Run(arch, 0, args[:]...), "%#x", args)
	}
}

func TestCallsThatHaveNoRuleDoNotExist(t *testing.T) {
	const x32 = 1 << 30
	loaded := filtertest.Load(t, filter.Compile(arch, make([]filter.Rule, 10)))
	assert.Equal(t, filter.Allow, loaded.Run(arch, 9))
	for _, number := range []uint32{10, 11, 1000, x32, x32 | 9, 1 << 31, math.MaxUint32} {
		assert.Equal(t, filter.Fail(unix.ENOSYS), loaded.Run(arch, number), "%#x", number)
	}
	for _, other := range []uint32{0, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_AARCH64} {
		assert.Equal(t, filter.Fail(unix.ENOSYS), loaded.Run(other, 9), "%#x", other)
	}
}

func TestEveryNumberFindsItsRuleInALongFilter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		rules := make([]filter.Rule, 300+random.IntN(200))
		type outcomes struct{ hit, miss filter.Action }
		want := make([]outcomes, len(rules))
		for number := range rules {
			own := filter.Fail(unix.Errno(number))
			switch random.IntN(4) {
			case 0:
				want[number] = outcomes{filter.Allow, filter.Allow}
			case 1:
				rules[number], want[number] = filter.Always(filter.Notify), outcomes{filter.Notify, filter.Notify}
			case 2:
				rules[number], want[number] = filter.Always(own), outcomes{own, own}
			case 3:
				rules[number] = filter.Rule{filter.When(own, filter.Is(0, 1))}
				want[number] = outcomes{own, filter.Allow}
			}
		}
		program := filter.Compile(arch, rules)
		isJump := func(i unix.SockFilter) bool { return i.Code == unix.BPF_JMP|unix.BPF_JA }
		require.True(t, slices.ContainsFunc(program, isJump),
			"the filter is too short to need a far jump")
		loaded := filtertest.Load(t, program)
		for number := range uint32(len(rules)) {
			junk := random.Uint64() << 32
			got := outcomes{loaded.Run(arch, number, junk|1), loaded.Run(arch, number, junk)}
			require.Equal(t, want[number], got, "call %d", number)
		}
	}
}
