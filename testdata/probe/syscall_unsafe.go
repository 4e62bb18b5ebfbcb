//go:build linux

package main

import (
	"encoding/binary"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("syscall NUMBER [ARG...]", rawSyscall)
	register("peek PID", peek)
	register("disable SYSCALL ERRNO", disable)
}

// rawSyscall makes any system call. An argument is an integer, or one of these, passed by address:
// "str:TEXT", "words:N,N..." (64 bits each) or "buf" (zeros).
func rawSyscall(a []string) (any, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var r [6]uintptr
	for i, arg := range a[1:] {
		if memory := pointee(arg); memory != nil {
			pinner.Pin(&memory[0])
			r[i] = uintptr(unsafe.Pointer(&memory[0]))
		} else {
			r[i] = uintptr(number(arg))
		}
	}
	result, _, errno := unix.Syscall6(uintptr(number(a[0])), r[0], r[1], r[2], r[3], r[4], r[5])
	if errno != 0 {
		return nil, errno
	}
	return result, nil
}

// pointee returns the memory that arg describes, or nil for an integer.
func pointee(arg string) []byte {
	kind, rest, _ := strings.Cut(arg, ":")
	var memory []byte
	switch kind {
	case "buf":
	case "str":
		memory = []byte(rest)
	case "words":
		for word := range strings.SplitSeq(rest, ",") {
			memory = binary.NativeEndian.AppendUint64(memory, uint64(number(word)))
		}
	default:
		return nil
	}
	return append(memory, make([]byte, 4096)...)
}

// landmark has the same address in every probe, since the binary is not position-independent.
var landmark = [1]byte{1}

// peek reads a byte of another probe's memory.
func peek(a []string) (any, error) {
	local := []unix.Iovec{{Base: new(byte), Len: 1}}
	remote := []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(&landmark)), Len: 1}}
	return unix.ProcessVMReadv(number(a[0]), local, remote, 0)
}

// syscallOnPath makes an *at call on a path that the kernel reads in place, where another thread can change it.
func syscallOnPath(call uintptr, path []byte, arg uintptr) (int, error) {
	dir := unix.AT_FDCWD
	result, _, errno := unix.Syscall6(call, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), arg, 0, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// linkInPlace is link, with the old name read in place.
func linkInPlace(old []byte, name string) error {
	dir, to := unix.AT_FDCWD, []byte(name+"\x00")
	_, _, errno := unix.Syscall6(unix.SYS_LINKAT, uintptr(dir), uintptr(unsafe.Pointer(&old[0])), uintptr(dir),
		uintptr(unsafe.Pointer(&to[0])), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// disable makes a system call fail from now on, as on a kernel that lacks it.
func disable(a []string) (any, error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(number(a[0])), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(number(a[1]))},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, errno
	}
	return nil, nil
}
