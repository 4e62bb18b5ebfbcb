// Package filelimit remembers the limit on open files from before package syscall raises it. The command must get the
// original back, because programs that use select fail on descriptors past 1024.
package filelimit

import "unsafe"

// Original is the soft and hard limit on open files that this process was
// started with, or zero if they could not be read.
var Original [2]uint64

//go:linkname rawSyscall6 syscall.RawSyscall6
func rawSyscall6(trap, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2, errno uintptr)

// Packages are initialised in order of import path, as soon as their imports
// are. This one has none, so it comes before syscall.
func init() {
	const openFiles = 7
	rawSyscall6(sysPrlimit, 0, openFiles, 0, uintptr(unsafe.Pointer(&Original)), 0, 0)
}
