package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// addLegacy adds nothing: arm64 has only the calls that take a directory.
func (table) addLegacy() {}

var untrappedLegacy []int
