// Package landlock makes the kernel floor on Linux.
package landlock

// ABI is the version of Landlock that a kernel offers; 0 means none.
type ABI int

// The first version with each ability.
const (
	// Refer lets files move between directories. Without it no real build
	// works, so it is the oldest that is supported.
	Refer       ABI = 2 // Linux 5.19
	Truncate    ABI = 3 // 6.2
	TCP         ABI = 4 // 6.7
	DeviceIoctl ABI = 5 // 6.10
	Scopes      ABI = 6 // 6.12: signals and abstract sockets
	UnixSockets ABI = 9 // 7.1
)
