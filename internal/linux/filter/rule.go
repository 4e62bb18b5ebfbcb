// Package filter compiles system call rules to a filter, and speaks the
// kernel's notification protocol. It has no policy of its own.
package filter

import (
	"slices"
	"syscall"
)

// Action is what the filter does with a call.
type Action uint32

// The actions that need no argument.
const (
	Allow  Action = 0x7fff0000
	Notify Action = 0x7fc00000
)

// Fail makes the call return errno. With zero it succeeds and does nothing.
func Fail(errno syscall.Errno) Action { return Action(0x00050000 | uint32(errno)) }

// Test looks at 32 bits of an argument. The kernel truncates most arguments to
// that, so comparing all 64 would let junk in the upper half slip by.
type Test struct {
	arg    uint32
	upper  bool
	mask   uint32
	value  uint32
	negate bool
}

func Is(arg int, value uint32) Test { return Masked(arg, ^uint32(0), value) }

// Masked tests that an argument's bits under mask equal value.
func Masked(arg int, mask, value uint32) Test {
	return Test{arg: uint32(arg), mask: mask, value: value}
}

func HasAny(arg int, bits uint32) Test { return Not(Masked(arg, bits, 0)) }

func Not(t Test) Test {
	t.negate = !t.negate
	return t
}

// Upper applies a test to the upper half of the argument.
func Upper(t Test) Test {
	t.upper = true
	return t
}

type Case struct {
	Action Action
	Tests  []Test
}

func When(action Action, tests ...Test) Case { return Case{action, tests} }

// Rule is the cases of one system call, tried in order. If no case applies, the call is allowed.
type Rule []Case

func Always(action Action) Rule { return Rule{{Action: action}} }

// Decide returns what the filter does with a call that has these arguments.
func (r Rule) Decide(args [6]uint64) Action {
	for _, c := range r {
		if !slices.ContainsFunc(c.Tests, func(t Test) bool { return !t.passes(args) }) {
			return c.Action
		}
	}
	return Allow
}

func (t Test) passes(args [6]uint64) bool {
	arg := args[t.arg]
	if t.upper {
		arg >>= 32
	}
	return (uint32(arg)&t.mask == t.value) != t.negate
}
