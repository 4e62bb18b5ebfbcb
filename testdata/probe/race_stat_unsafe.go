//go:build linux

package main

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { register("race-stat GRANTED DECOY ROUNDS", raceStat) }

// raceStat flips a path in memory, and counts the stats that find another size than the granted file's.
func raceStat(a []string) (any, error) {
	path, flip, err := flippable(a[0], a[1])
	var granted unix.Stat_t
	if err = errors.Join(err, unix.Stat(a[0], &granted)); err != nil {
		return nil, err
	}
	runtime.GOMAXPROCS(4)
	go func() {
		for flip() == nil {
		}
	}()
	var stats tally
	dir, found, leaked := unix.AT_FDCWD, new(unix.Statx_t), 0
	for range number(a[2]) {
		_, _, errno := unix.Syscall6(unix.SYS_STATX, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), 0,
			unix.STATX_SIZE, uintptr(unsafe.Pointer(found)), 0)
		if errno != 0 {
			stats.add(errno)
		} else if stats.add(nil); int64(found.Size) != granted.Size {
			leaked++
		}
	}
	return fmt.Sprintf("leaked=%d stat=%v", leaked, stats), nil
}
