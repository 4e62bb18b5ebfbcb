//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("see-creation DIR NAME", seeCreation)
	register("enter-under-signals DIR PROGRAM ROUNDS", enterUnderSignals)
	register("count-leaked-pages PROGRAM ROUNDS", countLeakedPages)
	register("status FIELD", func(a []string) (any, error) { return statusField(a[0]) })
	register("local-address FD", localAddress)
	register("send-message FD [ADDRESS]", sendMessage)
	register("interfaces", interfaces)
}

// seeCreation watches a directory, makes a file in it and returns the name that the watch reports.
func seeCreation(a []string) (any, error) {
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if _, err := unix.InotifyAddWatch(watch, a[0], unix.IN_CREATE); err != nil {
		return nil, err
	}
	if err := os.WriteFile(a[0]+"/"+a[1], nil, 0o600); err != nil {
		return nil, err
	}
	event := make([]byte, 512)
	n, err := unix.Read(watch, event)
	return strings.TrimRight(string(event[unix.SizeofInotifyEvent:max(n, unix.SizeofInotifyEvent)]), "\x00"), err
}

// enterUnderSignals has several threads enter a directory and start a program, while signals arrive and the process is
// stopped and continued.
func enterUnderSignals(a []string) (any, error) {
	if err := installInterruptingHandler(); err != nil {
		return nil, err
	}
	stopper := exec.Command("/bin/sh", "-c",
		`while kill -STOP $PPID && kill -CONT $PPID; do read -r line || exit; done`)
	pace, err := stopper.StdinPipe()
	if err = errors.Join(err, stopper.Start()); err != nil {
		return nil, err
	}
	failures := make([]error, 3)
	var threads sync.WaitGroup
	for i := range failures {
		threads.Go(func() {
			runtime.LockOSThread()
			arm(newTimer(unix.SIGALRM), time.Millisecond, 2*time.Millisecond)
			var before, after unix.Sigset_t
			_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &before)
			for range number(a[2]) {
				_, _ = fmt.Fprintln(pace)
				failures[i] = errors.Join(failures[i], unix.Chdir(a[0]), exec.Command(a[1], "getpid").Run())
			}
			if _ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &after); before != after {
				failures[i] = errors.New("the signal mask has changed")
			}
		})
	}
	threads.Wait()
	if err := errors.Join(append(failures, pace.Close())...); err != nil {
		fatal(err)
	}
	_ = stopper.Wait()
	return nil, nil
}

// countLeakedPages starts a program of a private directory by vfork, and counts the buffers with the program's real
// path that the supervisor has left in this process.
func countLeakedPages(a []string) (any, error) {
	for range number(a[1]) {
		if err := exec.Command(a[0], "getpid").Run(); err != nil {
			return nil, err
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	memory, memoryErr := os.Open("/proc/self/mem")
	if err = errors.Join(err, memoryErr); err != nil {
		return nil, err
	}
	pages, head := 0, make([]byte, 512)
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x rw-p", &start, &end); err != nil || end-start > 16<<20 {
			continue
		}
		for ; start < end; start += int64(os.Getpagesize()) {
			if _, err := memory.ReadAt(head, start); err == nil && isPathBuffer(head, filepath.Base(a[0])) {
				pages++
			}
		}
	}
	return pages, nil
}

// isPathBuffer reports whether a page begins as the supervisor's buffer does: with a token, an empty command line and
// the real path of a program. Less would not do, since the heap has the private directory's path from the environment.
func isPathBuffer(page []byte, program string) bool {
	const word = 8
	path, _, _ := bytes.Cut(page[2*word:], []byte{0})
	return binary.NativeEndian.Uint64(page[word:]) == 0 &&
		bytes.Contains(path, []byte("/private/")) && bytes.HasSuffix(path, []byte("/"+program))
}

func statusField(name string) (any, error) {
	status, err := os.ReadFile("/proc/thread-self/status")
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value, err
}

// localAddress returns a socket's port on loopback, or its path.
func localAddress(a []string) (any, error) {
	switch own, err := unix.Getsockname(number(a[0])); own := own.(type) {
	case *unix.SockaddrInet4:
		return fmt.Sprint("127.0.0.1:", own.Port), nil
	case *unix.SockaddrUnix:
		return own.Name, nil
	default:
		return nil, err
	}
}

// sendMessage uses sendmsg, whose address no filter can see.
func sendMessage(a []string) (any, error) {
	var to unix.Sockaddr
	if len(a) > 1 {
		to = sockaddr(a[1])
	}
	return nil, unix.Sendmsg(number(a[0]), []byte("probe"), nil, to, 0)
}

// interfaces describes each one by a UDP socket, as Java does.
func interfaces([]string) (any, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	all, listErr := net.Interfaces()
	if err = errors.Join(err, listErr); err != nil {
		return nil, err
	}
	var described []string
	for _, each := range all {
		request, _ := unix.NewIfreq(each.Name)
		if err := unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request); err != nil {
			return nil, err
		}
		described = append(described, fmt.Sprint(each.Name, request.Uint32()))
	}
	return strings.Join(described, ","), nil
}
