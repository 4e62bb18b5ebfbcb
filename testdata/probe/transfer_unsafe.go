//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("transfer CALL/CHANNEL ignored|handled|closed", transfer)
	register("fill-under-ignored-signals", fillUnderIgnoredSignals)
}

const transferSize = 256 << 10

// ignoreUSR2 has the process ignore SIGUSR2, and keeps Go's own signal from the calling thread.
func ignoreUSR2() {
	ignore := struct{ handler, flags, restorer, mask uint64 }{handler: 1}
	_, _, _ = unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR2), uintptr(unsafe.Pointer(&ignore)), 0, 8, 0, 0)
	var preemption unix.Sigset_t
	preemption.Val[0] = 1 << (unix.SIGURG - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &preemption, nil)
}

// transfer makes one blocking call on a new thread, which gets ignored signals whenever it waits. The peer then takes
// or gives all the data, or the thread gets a signal that it handles, or the peer closes. The value says whether the
// whole or a part arrived intact.
func transfer(a []string) (any, error) {
	name, channel, _ := strings.Cut(a[0], "/")
	near, far, err := openChannel(channel)
	if err != nil {
		return nil, err
	}
	data, got := make([]byte, transferSize), make([]byte, transferSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	isRead, moved := strings.HasPrefix(name, "recv"), 0
	buffer, step := data, func() (int, error) {
		return unix.Read(far, got[moved:min(moved+transferSize/4, transferSize)])
	}
	if isRead {
		buffer, step = got, func() (int, error) {
			return unix.Write(far, data[moved:min(moved+transferSize/4, transferSize)])
		}
	}
	var count int
	var failure error
	started, returned := make(chan int), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		ignoreUSR2()
		call := prepareCall(name, near, buffer)
		started <- unix.Gettid()
		count, failure = call()
		_ = unix.Close(near)
		close(returned)
	}()
	tid := <-started
	for round := 0; moved < transferSize; round++ {
		if round < 3 {
			awaitSleepInCall(tid, returned)
			_ = unix.Tgkill(os.Getpid(), tid, unix.SIGUSR2)
			awaitSleepInCall(tid, returned)
		}
		if round == 1 && a[1] == "closed" {
			break
		} else if round == 1 && a[1] == "handled" {
			_ = unix.Tgkill(os.Getpid(), tid, unix.SIGALRM)
			<-returned
		}
		n, _ := step()
		if n <= 0 {
			break
		}
		moved += n
	}
	_ = unix.Close(far)
	<-returned
	switch arrived := min(count, moved); {
	case failure != nil:
		return nil, failure
	case !bytes.Equal(got[:arrived], data[:arrived]) || count != moved && (isRead || a[1] != "closed"):
		return fmt.Sprintf("corrupt: the call says %d bytes, and the peer %d", count, moved), nil
	case count < transferSize:
		return "part", nil
	}
	return "whole", nil
}

// awaitSleepInCall returns once a thread has no signal to take, and sleeps in its call or has returned from it.
func awaitSleepInCall(tid int, returned <-chan struct{}) {
	for task := fmt.Sprintf("/proc/self/task/%d/", tid); ; {
		text, _ := os.ReadFile(task + "status")
		var pending uint64
		_, rest, _ := strings.Cut(string(text), "SigPnd:")
		_, _ = fmt.Sscanf(rest, "%x", &pending)
		// Go's own signal is blocked there, and so stays pending.
		if strings.Contains(string(text), "State:\tS") && pending&^(1<<(unix.SIGURG-1)) == 0 {
			// Go's scheduler sleeps in futex, and the thread makes no other call that waits.
			if wait, _ := os.ReadFile(task + "wchan"); !strings.Contains(string(wait), "futex") {
				return
			}
		}
		select {
		case <-returned:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// openChannel returns two ends that hold much less than transferSize between them.
func openChannel(kind string) (near, far int, err error) {
	var ends [2]int
	switch kind {
	case "pipe":
		err = unix.Pipe(ends[:])
		return ends[1], ends[0], err
	case "terminal":
		if far, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0); err != nil {
			return 0, 0, err
		}
		err = unix.IoctlSetPointerInt(far, unix.TIOCSPTLCK, 0)
		slave, _, _ := unix.Syscall(unix.SYS_IOCTL, uintptr(far), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
		return int(slave), far,
			cmp.Or(err, unix.IoctlSetTermios(int(slave), unix.TCSETS, &unix.Termios{Cflag: unix.CS8 | unix.B38400}))
	case "unix":
		ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	case "tcp":
		listener, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		defer unix.Close(listener)
		ends[0], _ = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		err = cmp.Or(unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_RCVBUF, 32<<10),
			unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}),
			unix.Listen(listener, 1))
		if err != nil {
			return 0, 0, err
		}
		address, _ := unix.Getsockname(listener)
		if err = unix.Connect(ends[0], address); err == nil {
			ends[1], _, err = unix.Accept(listener)
		}
	}
	return ends[0], ends[1], cmp.Or(err, unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 16<<10))
}

// prepareCall returns a function that makes one system call for all of a buffer, and gives the bytes that it
// transferred.
func prepareCall(name string, fd int, buffer []byte) func() (int, error) {
	pieces, size := [][]byte{buffer[:7], {}, buffer[7:100_000], buffer[100_000:]}, len(buffer)
	source := -1
	switch name {
	case "sendfile":
		source, _ = unix.MemfdCreate("source", 0)
		_, _ = unix.Pwrite(source, buffer, 0)
	case "splice":
		var far int
		far, source, _ = openChannel("pipe")
		_, _ = unix.FcntlInt(uintptr(far), unix.F_SETPIPE_SZ, size)
		_, _ = unix.Write(far, buffer) // and it stays open, so that a call which asked for more would wait for ever
	}
	return map[string]func() (int, error){
		"write":    func() (int, error) { return unix.Write(fd, buffer) },
		"writev":   func() (int, error) { return unix.Writev(fd, pieces) },
		"pwritev2": func() (int, error) { return unix.Pwritev2(fd, pieces, -1, 0) },
		"sendmsg":  func() (int, error) { return unix.SendmsgBuffers(fd, pieces, nil, nil, 0) },
		"sendmmsg": func() (int, error) { return sendMessages(fd, pieces) },
		"sendfile": func() (int, error) { return unix.Sendfile(fd, source, nil, size) },
		"sendto": func() (int, error) {
			return counted(unix.Syscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])),
				uintptr(size), 0, 0, 0))
		},
		"splice": func() (int, error) {
			n, err := unix.Splice(source, nil, fd, nil, 2*size, 0)
			return int(n), err
		},
		"recvfrom": func() (int, error) {
			n, _, err := unix.Recvfrom(fd, buffer, unix.MSG_WAITALL)
			return n, err
		},
		"recvmsg": func() (int, error) {
			n, _, _, _, err := unix.RecvmsgBuffers(fd, pieces, nil, unix.MSG_WAITALL)
			return n, err
		},
	}[name]
}

func counted(result, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

// sendMessages sends each piece as a message, and adds up the lengths that the kernel reports.
func sendMessages(fd int, pieces [][]byte) (total int, err error) {
	messages := make([]struct {
		unix.Msghdr
		sent uint32
	}, len(pieces))
	for i, piece := range pieces {
		messages[i].Iov, messages[i].Iovlen = &unix.Iovec{Base: unsafe.SliceData(piece), Len: uint64(len(piece))}, 1
	}
	count, err := counted(unix.Syscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(&messages[0])),
		uintptr(len(messages)), 0, 0, 0))
	for _, m := range messages[:count] {
		total += int(m.sent)
	}
	return total, err
}

// fillUnderIgnoredSignals makes the long reads that never wait, but that look for a signal after each page.
func fillUnderIgnoredSignals([]string) (any, error) {
	ignoreUSR2()
	zero, err := unix.Open("/dev/zero", unix.O_RDONLY, 0)
	buffer, timer := make([]byte, 4<<20), newTimer(unix.SIGUSR2)
	for _, fill := range []func() (int, error){
		func() (int, error) { return unix.Read(zero, buffer) },
		func() (int, error) { return unix.Readv(zero, [][]byte{buffer[:9], buffer[9:]}) },
		func() (int, error) {
			return counted(unix.Syscall(unix.SYS_GETRANDOM, uintptr(unsafe.Pointer(&buffer[0])),
				uintptr(len(buffer)), 0))
		},
	} {
		arm(timer, 50*time.Microsecond, 5*time.Millisecond)
		if n, failure := fill(); n != len(buffer) {
			return "part", errors.Join(err, failure)
		}
	}
	arm(timer, 0, 0)
	return "whole", nil
}
