//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("interrupting-handler", func([]string) (any, error) { return nil, installInterruptingHandler() })
	register("alarms", repeatAlarm)
	register("calls-under-alarms first|older|newer|fork COUNT", callsUnderAlarms)
	register("is-traced", isTraced)
	register("wait-through-ignored-signals", waitThroughIgnoredSignals)
}

// installInterruptingHandler takes SA_RESTART from Go's handler for SIGALRM, which does nothing.
func installInterruptingHandler() error {
	const restartFlag = 0x10000000
	var action struct{ handler, flags, restorer, mask uint64 }
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGALRM), 0,
		uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	action.flags &^= restartFlag
	_, _, errno := unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGALRM), uintptr(unsafe.Pointer(&action)), 0,
		8, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// newTimer returns a timer that signals the calling thread.
//
//go:nosplit
func newTimer(sig unix.Signal) (timer uintptr) {
	const toThread = 4 // SIGEV_THREAD_ID
	event := struct {
		_                      uint64
		signal, notify, thread int32
		_                      [44]byte
	}{signal: int32(sig), notify: toThread, thread: int32(unix.Gettid())}
	_, _, _ = unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)),
		uintptr(unsafe.Pointer(&timer)))
	return timer
}

// arm takes times under a second.
//
//go:nosplit
func arm(timer uintptr, first, interval time.Duration) {
	times := unix.ItimerSpec{Value: unix.Timespec{Nsec: int64(first)}, Interval: unix.Timespec{Nsec: int64(interval)}}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, timer, 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
}

const alarmInterval = 50 * time.Millisecond

func repeatAlarm([]string) (any, error) {
	arm(newTimer(unix.SIGALRM), alarmInterval, alarmInterval)
	return nil, nil
}

// countInterruptions makes calls that are trapped in every mode, each with a signal due about
// then. A forked copy of this process runs it, so neither it nor what it calls may enter Go's scheduler.
//
//go:nosplit
func countInterruptions(count int) (interrupted int) {
	timer, here, cwd := newTimer(unix.SIGALRM), [2]byte{'.'}, unix.AT_FDCWD
	for i := range count {
		arm(timer, time.Duration(1+i%100)*300*time.Nanosecond, 0)
		_, _, errno := unix.RawSyscall(unix.SYS_FACCESSAT, uintptr(cwd), uintptr(unsafe.Pointer(&here)), unix.F_OK)
		if errno != 0 {
			interrupted++
		}
	}
	return interrupted
}

// callsUnderAlarms returns how many calls failed: on the thread that installed the handler,
// on one that is older or newer than the handler, or in a fork.
func callsUnderAlarms(a []string) (any, error) {
	where, count := a[0], number(a[1])
	started, installed, result := make(chan int), make(chan struct{}), make(chan int)
	thread := func() {
		runtime.LockOSThread()
		started <- unix.Gettid()
		<-installed
		result <- countInterruptions(count)
	}
	if where == "older" {
		go thread()
		<-started
	}
	if err := installInterruptingHandler(); err != nil {
		return nil, err
	}
	switch where {
	case "first":
		return countInterruptions(count), nil
	case "fork":
		return inFork(count)
	case "newer":
		useUpIdleThreads()
		go thread()
		<-started
	}
	close(installed)
	return <-result, nil
}

// useUpIdleThreads makes the next locked goroutine start a thread.
func useUpIdleThreads() {
	threads, _ := os.ReadDir("/proc/self/task")
	for range threads {
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			close(locked)
			select {}
		}()
		<-locked
	}
}

func inFork(count int) (any, error) {
	pid, _, errno := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if errno != 0 {
		return nil, errno
	}
	if pid == 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_EXIT_GROUP, uintptr(min(countInterruptions(count), 255)), 0, 0)
	}
	var status unix.WaitStatus
	_, err := unix.Wait4(int(pid), &status, 0, nil)
	return status.ExitStatus(), err
}

func isTraced([]string) (any, error) {
	status, err := os.ReadFile("/proc/thread-self/status")
	return !strings.Contains(string(status), "TracerPid:\t0\n"), err
}

// waitThroughIgnoredSignals waits in epoll for a timer, while signals arrive that it ignores.
func waitThroughIgnoredSignals([]string) (any, error) {
	ignoreUSR2()
	epoll, _ := unix.EpollCreate1(0)
	expiry, _ := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0)
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, expiry, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		return nil, fmt.Errorf("set up: %v", err) //nolint:errorlint // not to pass for the wait's errno
	}
	_ = unix.TimerfdSettime(expiry, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(4 * alarmInterval))}, nil)
	arm(newTimer(unix.SIGUSR2), alarmInterval, alarmInterval)
	return unix.EpollWait(epoll, make([]unix.EpollEvent, 1), -1)
}
