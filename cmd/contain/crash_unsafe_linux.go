package main

import (
	"os"
	"syscall"
	"unsafe"

	"github.com/contain/contain/internal/core/job"
)

// A panic or a failure of Go's runtime would print every stack and exit 2, which a caller takes for the command's own
// status. The runtime's output is the only place to catch every such failure. The functions in this file may run with
// no goroutine and no heap, so they neither allocate nor grow the stack.

//go:linkname runtimeWrite runtime.overrideWrite
var runtimeWrite = writeForRuntime

// wantsTraceback leaves the runtime's output as it is.
var wantsTraceback = os.Getenv("CONTAIN_TRACEBACK") != ""

const crashPrefix = prefix + "internal failure: "

// crashLine is the line that the runtime is printing, after room for crashPrefix.
var crashLine struct {
	text [512]byte
	end  int
}

//go:nosplit
func writeForRuntime(fd uintptr, data unsafe.Pointer, size int32) int32 {
	if fd != uintptr(syscall.Stderr) || wantsTraceback {
		return rawWrite(fd, data, int(size))
	}
	l := &crashLine
	for _, char := range unsafe.Slice((*byte)(data), size) {
		l.end = max(l.end, len(crashPrefix))
		if char == '\n' {
			endCrashLine()
		} else if l.end < len(l.text)-1 {
			if char < ' ' || char > '~' {
				char = '?' // it may quote the command
			}
			l.text[l.end] = char
			l.end++
		}
	}
	return size
}

// endCrashLine exits if the line begins a crash. Any other line, such as output for GODEBUG, is passed on.
//
//go:nosplit
func endCrashLine() {
	l := &crashLine
	l.text[l.end] = '\n'
	line := unsafe.String(&l.text[len(crashPrefix)], l.end+1-len(crashPrefix))
	for _, start := range crashStarts {
		if len(line) >= len(start) && line[:len(start)] == start {
			copy(l.text[:], crashPrefix)
			rawWrite(uintptr(syscall.Stderr), unsafe.Pointer(&l.text), l.end+1)
			_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, job.StatusFailure, 0, 0)
		}
	}
	rawWrite(uintptr(syscall.Stderr), unsafe.Pointer(unsafe.StringData(line)), len(line))
	l.end = 0
}

var crashStarts = [...]string{"panic: ", "fatal error: ", "runtime: ", "runtime/cgo: ", "unexpected fault", "SIG"}

//go:nosplit
func rawWrite(fd uintptr, data unsafe.Pointer, size int) int32 {
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(data), uintptr(size))
	if errno != 0 {
		return -int32(errno)
	}
	return int32(n)
}
