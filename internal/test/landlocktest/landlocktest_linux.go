// Package landlocktest tells tests what this machine's Landlock can do.
package landlocktest

import "github.com/contain/contain/internal/linux/landlock"

// ABI returns the newest version that the kernel claims and accepts, or zero if it has no Landlock.
func ABI() landlock.ABI {
	claimed, _ := landlock.Claimed() // zero after an error
	return claimed.Tried()
}
