//go:build linux

package main

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() {
	register("race-guard path|symlink|parent|link|reopen OPEN GUARDED TRIES", raceGuard)
	register("race-layer path|symlink|parent|link|reopen OPEN GUARDED SECRET TRIES", raceLayer)
	register("race-plant STAGE FINAL TRIES", racePlant)
	register("race-plant-by-name STAGE FINAL TRIES", racePlantByName)
}

// A course is one way to race from a file to its guarded twin.
type course struct {
	flip func() error
	// reach calls use with the path to try.
	reach func(use func(path []byte) error) error
}

// raceGuard reads, writes and chmods, in turn, the file called "file" in one of two directories. Their
// paths differ in their last byte. A read that finds another first byte than the open file's counts as leaked.
func raceGuard(a []string) (any, error) {
	open, guarded := a[1], a[2]
	granted, err := readFirstByte([]byte(open + "/file\x00"))
	if err != nil {
		return nil, err
	}
	c, err := newCourse(a[0], open, guarded)
	if err != nil {
		return nil, err
	}
	keepFlipping(c.flip)

	leaked := 0
	uses := []func(path []byte) error{
		func(path []byte) error {
			first, err := readFirstByte(path)
			if err == nil && first != granted {
				leaked++
			}
			return err
		},
		writeSecondByte,
		letGroupWrite,
	}
	var tallies [3]tally
	for try := range number(a[3]) {
		tallies[try%3].add(c.reach(uses[try%3]))
	}
	return fmt.Sprintf("leaked=%d read=%v write=%v chmod=%v", leaked, tallies[0], tallies[1], tallies[2]), nil
}

// raceLayer is raceGuard for a file that is held or masked, where no call need be refused. It counts the reads that
// find the open file's first byte, the secret's, and neither. The first third of the tries only read, since after a
// change the session finds a copy of its own.
func raceLayer(a []string) (any, error) {
	open, guarded, secret, tries := a[1], a[2], a[3], number(a[4])
	granted, err := readFirstByte([]byte(open + "/file\x00"))
	if err != nil {
		return nil, err
	}
	c, err := newCourse(a[0], open, guarded)
	if err != nil {
		return nil, err
	}
	keepFlipping(c.flip)

	found := map[byte]int{}
	reads := 0
	for try := range tries {
		// A call that is refused has changed nothing, and the caller looks at what the others did.
		switch {
		case try < tries/3 || try%3 == 0:
			reads++
			_ = c.reach(func(path []byte) error {
				first, err := readFirstByte(path)
				if err == nil {
					found[first]++
				}
				return err
			})
		case try%3 == 1:
			_ = c.reach(writeSecondByte)
		default:
			_ = c.reach(letGroupWrite)
		}
	}
	opened, leaked := found[granted], found[secret[0]]
	return fmt.Sprintf("open=%d secret=%d neither=%d", opened, leaked, reads-opened-leaked), nil
}

func letGroupWrite(path []byte) error {
	_, err := syscallOnPath(unix.SYS_FCHMODAT, path, 0o660)
	return err
}

func keepFlipping(flip func() error) {
	runtime.GOMAXPROCS(4)
	go func() {
		for {
			if err := flip(); err != nil {
				fatal(fmt.Errorf("flip: %w", err))
			}
		}
	}()
}

func newCourse(kind, open, guarded string) (course, error) {
	path, last := []byte(open+"/file\x00"), len(open)-1
	flipPath := func() error { path[last] ^= open[last] ^ guarded[last]; return nil }
	by := func(path []byte) func(func([]byte) error) error {
		return func(use func([]byte) error) error { return use(path) }
	}
	switch kind {
	case "path":
		return course{flipPath, by(path)}, nil
	case "symlink":
		err := errors.Join(unix.Symlink(open, "flip"), unix.Symlink(guarded, "flop"))
		return course{func() error { return exchange("flip", "flop") }, by([]byte("flip/file\x00"))}, err
	case "parent":
		from, to := open+"/mover", guarded+"/mover"
		err := errors.Join(unix.Mkdir(from, 0o755), unix.Chdir(from))
		return course{func() error {
			from, to = to, from
			return unix.Rename(to, from)
		}, by([]byte("../file\x00"))}, err
	case "link":
		return course{flipPath, func(use func([]byte) error) error {
			if err := linkInPlace(path, "linked"); err != nil {
				return err
			}
			return errors.Join(use([]byte("linked\x00")), unix.Unlink("linked"))
		}}, nil
	case "reopen":
		return course{flipPath, func(use func([]byte) error) error {
			fd, err := syscallOnPath(unix.SYS_OPENAT, path, unix.O_PATH)
			if err != nil {
				return err
			}
			defer unix.Close(fd)
			return use([]byte("/proc/self/fd/" + strconv.Itoa(fd) + "\x00"))
		}}, nil
	}
	return course{}, errors.New("there is no such race")
}

// racePlant makes a file called "hook" in a directory that another thread moves from STAGE to FINAL and back.
// It counts the times that the file is then found in FINAL.
func racePlant(a []string) (any, error) {
	at, other := a[0], a[1]
	if err := errors.Join(unix.Mkdir(at, 0o755), unix.Chdir(at)); err != nil {
		return nil, err
	}
	keepFlipping(func() error {
		err := unix.Rename(at, other)
		if err == nil {
			at, other = other, at
		} else if errors.Is(err, unix.EACCES) {
			return nil
		}
		return err
	})
	var made tally
	planted := 0
	for range number(a[2]) {
		err := unix.Mknod("hook", unix.S_IFREG|0o755, 0)
		if made.add(err); err != nil {
			continue
		}
		// The kernel answers this itself.
		if dir, _ := unix.Getwd(); dir == a[1] {
			planted++
		}
		_ = unix.Unlink("hook") // it fails only once the file is planted
	}
	return fmt.Sprintf("planted=%d made=%v", planted, made), nil
}

// racePlantByName makes and deletes STAGE/hook while another thread moves STAGE to FINAL and back. It counts the times
// that it then finds the file in FINAL. The directory need not keep its inode.
func racePlantByName(a []string) (any, error) {
	at, other := a[0], a[1]
	if err := unix.Mkdir(at, 0o755); err != nil {
		return nil, err
	}
	keepFlipping(func() error {
		at, other = other, at
		return unix.Rename(other, at)
	})
	seen := 0
	for range number(a[2]) {
		_ = unix.Mknod(a[0]+"/hook", unix.S_IFREG|0o755, 0) // the directory may be away
		if unix.Access(a[1]+"/hook", unix.F_OK) == nil {
			seen++
		}
		_ = unix.Unlink(a[0] + "/hook")
	}
	return seen, nil
}
