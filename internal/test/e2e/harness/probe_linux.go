package harness

import (
	"fmt"
	"slices"
)

// ProbeWords converts the probe's arguments to strings, as Runner.Probe does.
func ProbeWords(args []any) (words []string) {
	for _, arg := range args {
		words = append(words, fmt.Sprint(arg))
	}
	return words
}

// Call is the probe's step that makes a raw system call.
func Call(number int, args ...any) []any { return append([]any{"syscall", number}, args...) }

// Steps joins probe commands into one run.
func Steps(first []any, rest ...[]any) []any {
	for _, step := range rest {
		first = slices.Concat(first, []any{"then"}, step)
	}
	return first
}
