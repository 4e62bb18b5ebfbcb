//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("exec-as PATH [ARGV...]", func(a []string) (any, error) {
		return nil, execAt(unix.AT_FDCWD, a[0], a[1:], 0)
	})
	register("exec-fd PATH [ARGV...]", execDescriptor)
	register("exec-memfd PATH [ARGV...]", execMemory)
	register("exec-failing ROUNDS PATH", execFailing)
	register("exec-threads THREADS PATH [ARG...]", execThreads)
	register("race-exec ROUNDS PATH OTHER-PATH ARG OTHER-ARG", raceExec)
	register("time-exec ROUNDS PATH", timeExec)
}

func execAt(dir int, path string, argv []string, flags uintptr) error {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return err
	}
	words, err := syscall.SlicePtrFromStrings(argv)
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_EXECVEAT, uintptr(dir), uintptr(unsafe.Pointer(name)),
		uintptr(unsafe.Pointer(&words[0])), 0, flags, 0)
	return errno
}

func execDescriptor(a []string) (any, error) {
	fd, err := unix.Open(a[0], unix.O_RDONLY, 0)
	if err != nil {
		fatal(err)
	}
	return nil, execAt(fd, "", a[1:], unix.AT_EMPTY_PATH)
}

// execMemory starts a copy of a program that no filesystem holds.
func execMemory(a []string) (any, error) {
	program, err := os.ReadFile(a[0])
	if err != nil {
		fatal(err)
	}
	fd, err := unix.MemfdCreate("copy", 0)
	if err == nil {
		_, err = unix.Write(fd, program)
	}
	if err != nil {
		fatal(err)
	}
	return nil, execAt(fd, "", a[1:], unix.AT_EMPTY_PATH)
}

// execFailing repeats an exec that the kernel refuses, with no pause, and counts the errors by name.
func execFailing(a []string) (any, error) {
	counts := map[string]int{}
	for range number(a[0]) {
		var errno unix.Errno
		errors.As(execAt(unix.AT_FDCWD, a[1], a[1:], 0), &errno)
		counts[unix.ErrnoName(errno)]++
	}
	return counts, nil
}

// execThreads has several threads, the first among them, make the same exec at once.
func execThreads(a []string) (any, error) {
	for range number(a[0]) - 1 {
		go func() { fatal(execAt(unix.AT_FDCWD, a[1], a[1:], 0)) }()
	}
	return nil, execAt(unix.AT_FDCWD, a[1], a[1:], 0)
}

const execRefused = 126

// forkExec starts a child that passes the kernel these very bytes, and waits for it.
func forkExec(path *byte, argv []*byte) (status unix.WaitStatus, err error) {
	pid, errno := forkAndExec(uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&argv[0])))
	if errno != 0 {
		return 0, errno
	}
	for err = unix.EINTR; err == unix.EINTR; {
		_, err = unix.Wait4(int(pid), &status, 0, nil)
	}
	return status, err
}

// The child has no runtime, so it must not grow its stack.
//
//go:nosplit
//go:uintptrescapes
func forkAndExec(path, argv uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if pid == 0 && errno == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXECVE, path, argv, 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, execRefused, 0, 0)
	}
	return pid, errno
}

// raceExec starts children with the command line "PATH ARG", while a thread that shares that memory with them
// swaps the file and the argument for the others. Argv[0] stays PATH. It counts how the children ended.
func raceExec(a []string) (any, error) {
	first, second := a[1]+"\x00"+a[3]+"\x00", a[2]+"\x00"+a[4]+"\x00"
	shared, err := unix.Mmap(-1, 0, len(first), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil || len(first) != len(second) {
		return nil, errors.Join(err, errors.New("the command lines must be of one length"))
	}
	copy(shared, first)
	runtime.GOMAXPROCS(4)
	go func() {
		for {
			for _, text := range []string{second, first} {
				copy(shared, text)
				_, _, _ = unix.Syscall(unix.SYS_GETPPID, 0, 0, 0) // gives both sides the same time
			}
		}
	}()
	argv := []*byte{&[]byte(a[1] + "\x00")[0], &shared[len(a[1])+1], nil}
	counts := map[string]int{}
	for range number(a[0]) {
		switch status, err := forkExec(&shared[0], argv); {
		case err != nil:
			return nil, err
		case status.Signaled():
			counts[unix.SignalName(status.Signal())]++
		default:
			counts[fmt.Sprint(status.ExitStatus())]++
		}
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(counts), "map[]"), ":", "="), nil
}

// timeExec returns the nanoseconds that each run of a program took, from fork to wait.
func timeExec(a []string) (any, error) {
	path := &[]byte(a[1] + "\x00")[0]
	var times []string
	for range number(a[0]) {
		start := time.Now()
		if status, err := forkExec(path, []*byte{path, nil}); err != nil || status != 0 {
			return nil, errors.Join(err, fmt.Errorf("wait status %#x", status))
		}
		times = append(times, fmt.Sprint(time.Since(start).Nanoseconds()))
	}
	return strings.Join(times, " "), nil
}
