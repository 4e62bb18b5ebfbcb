package filter

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// Offsets into the kernel's struct seccomp_data, on a little-endian machine.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// Compile makes a filter from rules, which are indexed by system call number. Calls of another architecture, or
// numbered past the rules, fail with ENOSYS. That covers x32, whose numbers have a high bit set.
func Compile(arch uint32, rules []Rule) []unix.SockFilter {
	unknown := Always(Fail(unix.ENOSYS))
	var spans []span
	for number := 0; number <= len(rules); number++ {
		rule := unknown
		if number < len(rules) {
			rule = rules[number]
		}
		if len(spans) == 0 || !sameAction(spans[len(spans)-1].rule, rule) {
			spans = append(spans, span{uint32(number), rule})
		}
	}
	a := assembler{reversed: make([]unix.SockFilter, 0, 2*len(rules)), endings: map[Action]label{}}
	byNumber := a.load(numberOffset, a.search(spans))
	a.load(archOffset, a.branch(unix.BPF_JEQ, arch, byNumber, a.finish(Fail(unix.ENOSYS))))
	slices.Reverse(a.reversed)
	return a.reversed
}

// span is a run of consecutive numbers that share a rule.
type span struct {
	first uint32
	rule  Rule
}

func sameAction(a, b Rule) bool {
	if len(a) == 0 || len(b) == 0 {
		return len(a) == len(b)
	}
	return a[0].Tests == nil && b[0].Tests == nil && a[0].Action == b[0].Action
}

// assembler writes a filter from its end to its start. Jumps only go forward, so each target is in place before the
// jump to it. The kernel compiles the filter at every launch, in time that grows with its length.
type assembler struct {
	reversed []unix.SockFilter
	endings  map[Action]label // the nearest instruction that returns each action
}

// label is an instruction's place, counted from the end.
type label int

// search bisects the spans. A call that is always allowed depends on its
// number alone, so the kernel caches the result and skips the filter for it.
func (a *assembler) search(spans []span) label {
	if len(spans) == 1 {
		return a.rule(spans[0].rule)
	}
	half := len(spans) / 2
	return a.branch(unix.BPF_JGE, spans[half].first, a.search(spans[half:]), a.search(spans[:half]))
}

func (a *assembler) rule(rule Rule) label {
	nextCase := a.finish(Allow)
	for _, c := range slices.Backward(rule) {
		rest := a.finish(c.Action)
		for _, t := range slices.Backward(c.Tests) {
			rest = a.test(t, rest, nextCase)
		}
		nextCase = rest
	}
	return nextCase
}

func (a *assembler) test(t Test, passes, fails label) label {
	if t.negate {
		passes, fails = fails, passes
	}
	start := a.branch(unix.BPF_JEQ, t.value, passes, fails)
	if t.mask != math.MaxUint32 {
		start = a.emit(unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask})
	}
	offset := argsOffset + 8*t.arg
	if t.upper {
		offset += 4
	}
	return a.load(offset, start)
}

func (a *assembler) load(offset uint32, then label) label {
	if a.distance(then) > 0 {
		a.jump(then)
	}
	return a.emit(unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (a *assembler) branch(condition uint16, k uint32, ifTrue, ifFalse label) label {
	ifTrue, ifFalse = a.withinReach(ifTrue), a.withinReach(ifFalse)
	return a.emit(unix.SockFilter{
		Code: unix.BPF_JMP | condition | unix.BPF_K, K: k,
		Jt: uint8(a.distance(ifTrue)), Jf: uint8(a.distance(ifFalse)),
	})
}

// reach is how far a branch may jump, less room for a hop to its other target.
const reach = math.MaxUint8 - 1

func (a *assembler) withinReach(target label) label {
	if a.distance(target) > reach {
		return a.jump(target)
	}
	return target
}

func (a *assembler) jump(target label) label {
	return a.emit(unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(a.distance(target))})
}

func (a *assembler) finish(action Action) label {
	if ending, ok := a.endings[action]; !ok || a.distance(ending) > reach/2 {
		a.endings[action] = a.emit(unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(action)})
	}
	return a.endings[action]
}

func (a *assembler) emit(instruction unix.SockFilter) label {
	a.reversed = append(a.reversed, instruction)
	return label(len(a.reversed) - 1)
}

// distance is how many instructions the next one must skip to get to target.
func (a *assembler) distance(target label) int { return len(a.reversed) - 1 - int(target) }
