package main

import (
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("allocate MEBIBYTES [private|shared|memfd|PATH]", allocate)
	register("storm COUNT", storm)
	register("burn THREADS MILLISECONDS", burn)
	register("sleep MILLISECONDS", func(a []string) (any, error) {
		time.Sleep(time.Duration(number(a[0])) * time.Millisecond)
		return nil, nil
	})
}

// allocate fills some memory, and keeps it.
func allocate(a []string) (_ any, err error) {
	kind, size := append(a, "private")[1], number(a[0])<<20
	if flags, isMapped := map[string]int{"private": unix.MAP_PRIVATE, "shared": unix.MAP_SHARED}[kind]; isMapped {
		// In pieces, which even a small machine lets a process ask for.
		for ; size > 0 && err == nil; size -= 1 << 20 {
			var memory []byte
			memory, err = unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_ANONYMOUS)
			for i := 0; i < len(memory); i += 4096 {
				memory[i] = 1
			}
		}
		return nil, err
	}
	var fd int
	if kind == "memfd" {
		fd, err = unix.MemfdCreate("hog", 0)
	} else {
		fd, err = unix.Open(kind, unix.O_CREAT|unix.O_WRONLY, 0o600)
	}
	for block := make([]byte, 1<<20); err == nil && size > 0; size -= len(block) {
		_, err = unix.Write(fd, block)
	}
	return nil, err
}

// storm starts processes that only wait, and returns how many there are.
func storm(a []string) (any, error) {
	for i := range number(a[0]) {
		pid, _, errno := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
		if errno != 0 {
			return i, errno
		}
		for pid == 0 {
			_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		}
	}
	return number(a[0]), nil
}

// burn keeps some threads busy, each after it has asked for every processor.
func burn(a []string) (any, error) {
	runtime.GOMAXPROCS(number(a[0]) + 1)
	var all unix.CPUSet
	all.Fill()
	var threads sync.WaitGroup
	for range number(a[0]) {
		threads.Go(func() {
			runtime.LockOSThread()
			_ = unix.SchedSetaffinity(0, &all)
			for start := time.Now(); time.Since(start) < time.Duration(number(a[1]))*time.Millisecond; {
			}
		})
	}
	threads.Wait()
	return nil, nil
}
