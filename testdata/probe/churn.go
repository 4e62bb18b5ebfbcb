//go:build linux

package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() {
	register("churn SEED STEPS [SCRATCH]", churn)
	register("delete-under-failing-renames DIR COUNT", deleteUnderFailingRenames)
}

// deleteUnderFailingRenames removes the files 0, 1 and so on, while another thread tries to rename a directory over
// each.
func deleteUnderFailingRenames(args []string) (any, error) {
	for i := range number(args[1]) {
		name, renamed := strconv.Itoa(i), make(chan struct{})
		go func() {
			if unix.Rename(args[0], name) == nil {
				_ = unix.Rename(name, args[0]) // the file had gone
			}
			close(renamed)
		}()
		runtime.Gosched()
		err := unix.Unlink(name)
		if <-renamed; err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// churn changes the working directory's tree at random, and counts the steps that succeeded. Its names are few, so that
// they collide.
func churn(args []string) (any, error) {
	random := rand.New(rand.NewPCG(uint64(number(args[0])), 0))
	names := []string{"a", "b", "c", "sp ace", "not\xff\xfeutf8", "new\nline"}
	pick := func() (path string) {
		for range 1 + random.IntN(3) {
			path = filepath.Join(path, names[random.IntN(len(names))])
		}
		return path
	}
	text := func() []byte { return []byte(strconv.FormatUint(random.Uint64(), 36)) }
	withFile := func(flags int, act func(fd int) error) error {
		fd, err := unix.Open(pick(), flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return act(fd)
	}
	write := func(fd int) error { _, err := unix.Write(fd, text()); return err }
	own := func(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
	steps := []func() error{
		func() error { return unix.Mkdir(pick(), 0o755) },
		func() error { return os.MkdirAll(pick(), 0o750) },
		func() error { return withFile(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, write) },
		func() error { return withFile(unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, write) },
		func() error { return withFile(unix.O_WRONLY|unix.O_APPEND, write) },
		func() error { return withFile(unix.O_RDONLY|unix.O_TRUNC, func(int) error { return nil }) },
		func() error { return withFile(unix.O_RDWR, func(fd int) error { return writeThroughMap(fd, text()) }) },
		func() error {
			return withFile(unix.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, 0o700|random.Uint32N(0o100)) })
		},
		func() error {
			return withFile(unix.O_RDONLY, func(fd int) error { return unix.Fsetxattr(fd, "user.b", text(), 0) })
		},
		func() error { // a file that may have lost its name is opened again, or given another
			return withFile(unix.O_RDONLY, func(fd int) error {
				name, _ := os.Readlink(own(fd))
				_ = unix.Unlink(name)
				_ = unix.Linkat(unix.AT_FDCWD, own(fd), unix.AT_FDCWD, pick(), unix.AT_SYMLINK_FOLLOW)
				again, err := unix.Open(own(fd), unix.O_WRONLY|unix.O_NONBLOCK, 0)
				if err != nil {
					return err
				}
				defer unix.Close(again)
				return write(again)
			})
		},
		func() error {
			return withFile(unix.O_WRONLY|unix.O_TMPFILE, func(fd int) error {
				_ = write(fd)
				return unix.Linkat(unix.AT_FDCWD, own(fd), unix.AT_FDCWD, pick(), unix.AT_SYMLINK_FOLLOW)
			})
		},
		func() error { return unix.Mkfifo(pick(), 0o644) },
		func() error {
			fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
			defer unix.Close(fd)
			return unix.Bind(fd, &unix.SockaddrUnix{Name: pick()})
		},
		func() error { return unix.Truncate(pick(), random.Int64N(1<<16)) },
		func() error { return unix.Unlink(pick()) },
		func() error { return unix.Rmdir(pick()) },
		func() error { return unix.Rename(pick(), pick()) },
		func() error {
			return unix.Renameat2(unix.AT_FDCWD, pick(), unix.AT_FDCWD, pick(), unix.RENAME_EXCHANGE)
		},
		func() error { return unix.Link(pick(), pick()) },
		func() error { return unix.Symlink(pick(), pick()) },
		func() error { return unix.Chmod(pick(), 0o700|random.Uint32N(0o100)) },
		func() error { return unix.Setxattr(pick(), "user.a", text(), 0) },
		func() error { return unix.Removexattr(pick(), "user.a") },
		func() error {
			then := unix.NsecToTimespec(random.Int64N(1e18))
			return unix.UtimesNanoAt(unix.AT_FDCWD, pick(), []unix.Timespec{then, then}, unix.AT_SYMLINK_NOFOLLOW)
		},
	}
	if len(args) > 2 { // out of the journal's sight, and back
		outside := func() string { return filepath.Join(args[2], names[random.IntN(2)]) }
		steps = append(steps,
			func() error { return unix.Rename(pick(), outside()) },
			func() error { return unix.Rename(outside(), pick()) },
			func() error { return unix.Link(pick(), outside()) },
			func() error { return unix.Truncate(outside(), 1) },
			func() error { return unix.Chmod(outside(), 0o711) },
		)
	}
	succeeded := 0
	for range number(args[1]) {
		if steps[random.IntN(len(steps))]() == nil {
			succeeded++
		}
	}
	return succeeded, nil
}

// writeThroughMap has the kernel do the copying, which fails where a store would raise SIGBUS because another process
// has truncated the file.
func writeThroughMap(fd int, text []byte) error {
	memory, err := unix.Mmap(fd, 0, len(text), unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(memory) }()
	var ends [2]int
	if err := unix.Pipe(ends[:]); err != nil {
		return err
	}
	defer unix.Close(ends[0])
	_, _ = unix.Write(ends[1], text)
	_ = unix.Close(ends[1])
	_, err = unix.Read(ends[0], memory)
	return err
}
