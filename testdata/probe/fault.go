//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("refused-creates DIR COUNT", refusedCreates)
	register("use-up-descriptors", useUpDescriptors)
	register("race-last-descriptor ROUNDS", raceLastDescriptor)
	register("hold-many FILE|pty|socket COUNT", holdMany)
	register("descend NAME DEPTH", descend)
	register("exec-long PATH COUNT SIZE", execLong)
	register("mount-hung DIR", mountHung)
	register("change-under-signals DIR ROUNDS", changeUnderSignals)
	register("race-bind GRANTED DECOY ROUNDS", raceBind)
	register("terminal-device FD", func(a []string) (any, error) {
		device, err := unix.IoctlGetUint32(number(a[0]), unix.TIOCGDEV)
		return fmt.Sprint("device ", device), err
	})
}

// refusedCreates tries to create that many different files, and returns how many were refused.
func refusedCreates(a []string) (any, error) {
	refused := 0
	for i := range number(a[1]) {
		if _, err := unix.Open(a[0]+"/"+strconv.Itoa(i), unix.O_WRONLY|unix.O_CREAT, 0o644); err == unix.EACCES {
			refused++
		}
	}
	return refused, nil
}

func useUpDescriptors([]string) (any, error) {
	err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 32, Max: 32})
	for err == nil {
		_, err = unix.Dup(0)
	}
	if err == unix.EMFILE {
		err = nil
	}
	return nil, err
}

// raceLastDescriptor empties and makes files while another thread keeps taking the one free descriptor.
// It returns how many opens failed and made their change, or succeeded and did not.
func raceLastDescriptor(a []string) (any, error) {
	old, err := unix.Open("old", unix.O_RDWR|unix.O_CREAT, 0o644)
	if _, usedUp := useUpDescriptors(nil); err != nil || usedUp != nil {
		return nil, errors.Join(err, usedUp)
	}
	_ = unix.Close(31)
	go func() {
		for {
			fd, _ := unix.Dup(0)
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
			_ = unix.Close(fd)
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
		}
	}()
	opens := func(name string, flags int) bool {
		fd, err := unix.Open(name, unix.O_WRONLY|flags, 0o644)
		_ = unix.Close(fd)
		return err == nil
	}
	wrong, first := 0, []byte{1}
	for range number(a[0]) {
		_, _ = unix.Pwrite(old, first, 0)
		hasOpened := opens("old", unix.O_TRUNC)
		if n, _ := unix.Pread(old, first, 0); hasOpened != (n == 0) {
			wrong++
		}
		if opens("new", unix.O_CREAT) != (unix.Unlink("new") == nil) {
			wrong++
		}
	}
	return wrong, nil
}

// holdMany makes things for which the supervisor may hold a descriptor, and returns how many it got. Files are closed,
// and then read.
func holdMany(a []string) (any, error) {
	for i := range number(a[1]) {
		var err error
		switch a[0] {
		case "pty":
			_, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		case "socket":
			_, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		default:
			if err = os.WriteFile(a[0]+strconv.Itoa(i), nil, 0o644); err == nil {
				_, err = os.ReadFile(a[0] + strconv.Itoa(i))
			}
		}
		if err != nil {
			return i, nil
		}
	}
	return number(a[1]), nil
}

// descend makes a directory and enters it, again and again.
func descend(a []string) (any, error) {
	for range number(a[1]) {
		if err := errors.Join(unix.Mkdir(a[0], 0o755), unix.Chdir(a[0])); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// execLong starts another probe, which ignores COUNT arguments of SIZE bytes.
func execLong(a []string) (any, error) {
	padding := slices.Repeat([]string{strings.Repeat("x", number(a[2]))}, number(a[1]))
	return nil, unix.Exec(a[0], append([]string{a[0], "getenv"}, padding...), nil)
}

// mountHung mounts a filesystem that never answers. It fails every call once this process is gone.
func mountHung(a []string) (any, error) {
	own, _ := os.Readlink("/proc/self/ns/mnt")
	if parents, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid())); err != nil || own == parents {
		fatal("mount-hung needs a mount namespace of its own")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d", device, os.Getuid(), os.Getgid())
	return nil, unix.Mount("hung", a[0], "fuse", unix.MS_NOSUID|unix.MS_NODEV, options)
}

// changeUnderSignals makes calls that would fail if they were made twice, while a timer interrupts it.
func changeUnderSignals(a []string) (any, error) {
	signal.Notify(make(chan os.Signal, 1), unix.SIGALRM)
	tick := unix.NsecToTimeval(int64(500 * time.Microsecond))
	if _, err := unix.Setitimer(unix.ItimerReal, unix.Itimerval{Interval: tick, Value: tick}); err != nil {
		return nil, err
	}
	first, second := a[0]+"/first", a[0]+"/second"
	for range number(a[1]) {
		err := errors.Join(unix.Mkdir(first, 0o755), unix.Rename(first, second), unix.Rmdir(second), bindOnce(""))
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// bindOnce binds a new Unix socket, to a name of the kernel's choosing if there is none.
func bindOnce(name string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Bind(fd, &unix.SockaddrUnix{Name: name})
}

// raceBind binds sockets beneath a symlink that another thread flips, until both sides have been met that often.
func raceBind(a []string) (any, error) {
	if err := errors.Join(unix.Symlink(a[0], "flip"), unix.Symlink(a[1], "flop")); err != nil {
		return nil, err
	}
	go func() {
		for {
			if err := exchange("flip", "flop"); err != nil {
				fatal(fmt.Errorf("flip: %w", err))
			}
		}
	}()
	var binds tally
	for i := 0; min(binds.done, binds.refused) < number(a[2]); i++ {
		binds.add(bindOnce("flip/" + strconv.Itoa(i)))
	}
	return nil, nil
}
