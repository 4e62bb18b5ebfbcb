//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("manners OPEN CLOSED STALLED", manners)
	register("connect-aside ADDRESS", connectAside)
	register("abandon-connects ADDRESS COUNT", abandonConnects)
}

func mustStream(to unix.Sockaddr, flags int) int {
	fd, err := streamFor(to, flags)
	if err != nil {
		fatal(err)
	}
	return fd
}

func awaitWritable(fd int) {
	for n := 0; n <= 0; {
		n, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
	}
}

// connectUnpreempted is for a socket that may have a timeout. Any signal ends such a
// connect with EINTR, and the runtime sends SIGURG when a busy machine holds it up.
func connectUnpreempted(fd int, to unix.Sockaddr) error {
	var preemption, before unix.Sigset_t
	preemption.Val[0] = 1 << (unix.SIGURG - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &preemption, &before); err != nil {
		fatal(err)
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // it has just worked
	return unix.Connect(fd, to)
}

// manners describes what connects do, with a server that greets, a port with no
// server, and a server whose backlog is full.
func manners(a []string) (any, error) {
	open, closed, stalled := sockaddr(a[0]), sockaddr(a[1]), sockaddr(a[2])
	var text strings.Builder
	note := func(what string, values ...any) { fmt.Fprintln(&text, what+":", values) }
	option := func(fd, level, name int) string { return fmt.Sprint(unix.GetsockoptInt(fd, level, name)) }
	flags := func(fd int) string { return fmt.Sprint(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)) }

	fd := mustStream(open, 0)
	twin, _ := unix.Dup(fd)
	note("set options", unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 12345))
	note("choose a source", unix.Bind(fd, sockaddr("127.0.0.9:0")))
	note("refused, accepted, repeated", unix.Connect(fd, closed), unix.Connect(fd, open), unix.Connect(fd, open))
	note("options", option(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY),
		option(fd, unix.SOL_SOCKET, unix.SO_RCVBUF), flags(fd))
	source, _ := unix.Getsockname(fd)
	note("source", source.(*unix.SockaddrInet4).Addr)
	note("copy", fmt.Sprint(receiveText(twin)))
	note("listen when connected", unix.Listen(fd, 1) != nil)

	fd = mustStream(open, unix.SOCK_NONBLOCK)
	note("in progress", unix.Connect(fd, open))
	awaitWritable(fd)
	note("collected, repeated", option(fd, unix.SOL_SOCKET, unix.SO_ERROR), unix.Connect(fd, open),
		unix.Connect(fd, open), flags(fd))

	fd = mustStream(open, unix.SOCK_NONBLOCK)
	note("will be refused", unix.Connect(fd, closed))
	awaitWritable(fd)
	note("refusal, retry", unix.Connect(fd, closed), unix.Connect(fd, open))

	fd = mustStream(open, unix.SOCK_NONBLOCK)
	note("stalled, repeated", unix.Connect(fd, stalled), unix.Connect(fd, stalled))

	fd = mustStream(open, 0)
	limit := unix.NsecToTimeval(int64(30 * time.Millisecond))
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
	note("timed out, repeated", connectUnpreempted(fd, stalled), connectUnpreempted(fd, stalled))

	// With a timeout, even a handler that asks for restarts interrupts the call.
	fd, limit = mustStream(open, 0), unix.Timeval{Sec: 3600}
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
	signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
	ticks, thread := time.NewTicker(10*time.Millisecond), unix.Gettid()
	go func() {
		for range ticks.C {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1)
		}
	}()
	note("interrupted", connectUnpreempted(fd, stalled))
	ticks.Stop()

	note("wrong family", unix.Connect(mustStream(open, 0), sockaddr("[::1]:1")))
	note("no socket", unix.Connect(1, open), unix.Connect(999, open))
	return text.String(), nil
}

// connectAside starts a blocking connect, and returns once its thread is waiting in it.
func connectAside(a []string) (any, error) {
	to := sockaddr(a[0])
	fd := mustStream(to, 0)
	go func() { fatal(fmt.Sprint("the connect ended: ", unix.Connect(fd, to))) }()
	for ; ; time.Sleep(time.Millisecond) {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return nil, err
		}
		for _, thread := range threads {
			call, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/syscall")
			if strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_CONNECT, " ")) {
				return nil, nil
			}
		}
	}
}

// abandonConnects starts connects and closes them, says so, and waits for the end of its input.
func abandonConnects(a []string) (any, error) {
	to := sockaddr(a[0])
	for range number(a[1]) {
		fd := mustStream(to, unix.SOCK_NONBLOCK)
		if err := unix.Connect(fd, to); err != unix.EINPROGRESS {
			return nil, err
		}
		unix.Close(fd)
	}
	fmt.Println("abandoned")
	_, err := io.Copy(io.Discard, os.Stdin)
	return nil, err
}
