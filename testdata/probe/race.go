//go:build linux

package main

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

func init() {
	register("race-path GRANTED DECOY FLIPS ROUNDS", racePath)
	register("race-symlink GRANTED DECOY FLIPS ROUNDS", raceSymlink)
}

func racePath(a []string) (any, error) {
	path, flip, err := flippable(a[0], a[1])
	if err != nil {
		return nil, err
	}
	return race(path, number(a[2]), number(a[3]), flip)
}

// flippable returns a path in memory, and what flips it. The two differ in one byte, so the kernel never sees a
// mixture.
func flippable(granted, decoy string) (path []byte, flip func() error, err error) {
	for i := range min(len(granted), len(decoy)) {
		if granted[i] != decoy[i] && granted[:i] == decoy[:i] && granted[i+1:] == decoy[i+1:] {
			path = []byte(granted + "\x00")
			return path, func() error {
				path[i] ^= granted[i] ^ decoy[i]
				return nil
			}, nil
		}
	}
	return nil, nil, errors.New("the paths must differ in exactly one byte")
}

// raceSymlink flips a symlink in the working directory.
func raceSymlink(a []string) (any, error) {
	if err := errors.Join(unix.Symlink(a[0], "flip"), unix.Symlink(a[1], "flop")); err != nil {
		return nil, err
	}
	return race([]byte("flip\x00"), number(a[2]), number(a[3]), func() error { return exchange("flip", "flop") })
}

// race reads, writes and chmods path while another thread flips it, for at least that many flips and rounds.
// The path starts at the granted file. A read that finds another first byte there counts as leaked.
func race(path []byte, minFlips, minRounds int, flip func() error) (any, error) {
	granted, err := readFirstByte(path)
	if err != nil {
		return nil, err
	}
	runtime.GOMAXPROCS(4)
	var flips atomic.Int64
	go func() {
		for {
			if err := flip(); err != nil {
				fatal(fmt.Errorf("flip: %w", err))
			}
			flips.Add(1)
		}
	}()

	var reads, writes, chmods tally
	leaked := 0
	for round := 0; round < minRounds || flips.Load() < int64(minFlips); round++ {
		first, err := readFirstByte(path)
		if err == nil && first != granted {
			leaked++
		}
		reads.add(err)
		writes.add(writeSecondByte(path))
		_, err = syscallOnPath(unix.SYS_FCHMODAT, path, 0o660)
		chmods.add(err)
	}
	return fmt.Sprintf("leaked=%d read=%v write=%v chmod=%v", leaked, reads, writes, chmods), nil
}

// A tally shows whether a race met both of its sides.
type tally struct{ done, refused int }

func (t *tally) add(err error) {
	if err == nil {
		t.done++
	} else {
		t.refused++
	}
}

func (t tally) String() string { return fmt.Sprintf("%d/%d", t.done, t.refused) }

func readFirstByte(path []byte) (byte, error) {
	fd, err := syscallOnPath(unix.SYS_OPENAT, path, unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var first [1]byte
	_, err = unix.Read(fd, first[:])
	return first[0], err
}

func writeSecondByte(path []byte) error {
	fd, err := syscallOnPath(unix.SYS_OPENAT, path, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Pwrite(fd, []byte("!"), 1)
	return err
}
