// Package landlock owns the floor on Linux: it builds each session's layer, and is the only package to say what the
// kernel enforces.
package landlock

// ABI is the version of Landlock that a kernel offers; 0 means none.
type ABI int

// The first version with each ability.
const (
	// Refer lets files move between directories. No real build works without Refer, so it is the oldest version that is
	// supported.
	Refer       ABI = 2 // Linux 5.19
	Truncate    ABI = 3 // 6.2
	TCP         ABI = 4 // 6.7
	DeviceIoctl ABI = 5 // 6.10
	Scopes      ABI = 6 // 6.12: signals and abstract sockets
	// KeepsReplies is no part of Landlock, but only kernels from 6.17 have this version.
	// Older kernels drop a supervisor's reply that crosses a signal, and restart the call.
	KeepsReplies ABI = 8
	UnixSockets  ABI = 9 // 7.1
)

// Scope is what a floor governs, beyond opening files and changing their names.
type Scope struct {
	Truncation, TCP, DeviceIoctls, Signals, UnixSockets bool
}

// Scope returns all that this version can govern.
func (abi ABI) Scope() Scope {
	return Scope{
		Truncation: abi >= Truncate, TCP: abi >= TCP, DeviceIoctls: abi >= DeviceIoctl,
		Signals: abi >= Scopes, UnixSockets: abi >= UnixSockets,
	}
}

// newest steps down until a version works. RHEL 9.7 claims version 6, and refuses its scopes.
func (abi ABI) newest(works func(Scope) bool) ABI {
	for abi >= Refer && !works(abi.Scope()) {
		abi--
	}
	return abi
}
