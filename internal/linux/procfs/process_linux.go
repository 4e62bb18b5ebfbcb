// Package procfs reads what Linux publishes about other processes.
package procfs

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Fields is a file of "name: value" lines, such as status or fdinfo.
type Fields string

// Get returns a field's value, or "".
func (f Fields) Get(name string) string {
	for line := range strings.Lines(string(f)) {
		if key, value, _ := strings.Cut(line, ":"); key == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Int returns a decimal field, or -1.
func (f Fields) Int(name string) int {
	n, err := strconv.Atoi(f.Get(name))
	if err != nil {
		return -1
	}
	return n
}

// Bits returns a field written in the given base, or 0.
func (f Fields) Bits(name string, base int) uint64 {
	n, _ := strconv.ParseUint(f.Get(name), base, 64)
	return n
}

// IgnoredSignals returns, from a status, the set of signals that do nothing.
// Unless blocked, such signals are pending only in a process that is traced.
func (f Fields) IgnoredSignals() uint64 {
	const byDefault = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGCONT-1) | 1<<(unix.SIGURG-1) | 1<<(unix.SIGWINCH-1)
	return f.Bits("SigIgn", 16) | byDefault&^f.Bits("SigCgt", 16)
}

// Read returns one of a process's files. It bypasses package os, whose poller registration costs more than the read.
func Read(pid int, name string) (string, error) {
	fd, err := unix.Openat(root(), strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	text := make([]byte, 0, 2048)
	for {
		n, err := unix.Read(fd, text[len(text):cap(text)])
		if err != nil || n == 0 {
			return string(text), err
		}
		text = slices.Grow(text[:len(text)+n], 256)
	}
}

// Status returns a thread's status, which is empty if the thread is gone.
func Status(tid int) Fields {
	text, _ := Read(tid, "status")
	return Fields(text)
}

// Umask returns a thread's file creation mask. It reads only the start of the status, where the mask follows the name.
func Umask(tid int) (uint32, error) {
	fd, err := unix.Openat(root(), strconv.Itoa(tid)+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var start [256]byte
	n, err := unix.Read(fd, start[:])
	if err != nil {
		return 0, err
	}
	mask, err := strconv.ParseUint(Fields(start[:n]).Get("Umask"), 8, 32)
	return uint32(mask), err
}

// Leader returns the process that a thread belongs to.
func Leader(tid int) int {
	// Signal 0 sends nothing, and is far cheaper than reading the status.
	if unix.Tgkill(tid, tid, 0) == nil {
		return tid
	}
	return Status(tid).Int("Tgid")
}

// Terminal returns the device number of a thread's controlling terminal, or zero.
func Terminal(tid int) uint64 {
	text, _ := Read(tid, "stat")
	const terminalField = 4 // after the name, which may contain anything
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= terminalField {
		return 0
	}
	device, _ := strconv.ParseInt(fields[terminalField], 10, 32)
	return uint64(uint32(device))
}

// Executable returns the path of the program that a process runs, or "".
func Executable(pid int) string {
	name, _ := Readlink(root(), strconv.Itoa(pid)+"/exe")
	return name
}

func StatExecutable(pid int, st *unix.Stat_t) error {
	return unix.Fstatat(root(), strconv.Itoa(pid)+"/exe", st, 0)
}

// listing guards the file offset of root.
var listing sync.Mutex

// Processes lists every process that /proc shows. It opens nothing, so that a
// session which has used up this process's descriptors can still be ended.
func Processes() ([]int, error) {
	listing.Lock()
	defer listing.Unlock()
	var names []string
	_, err := unix.Seek(root(), 0, io.SeekStart)
	for entries, n := make([]byte, 8192), 1; err == nil && n > 0; {
		n, err = unix.ReadDirent(root(), entries)
		_, _, names = unix.ParseDirent(entries[:max(n, 0)], -1, names)
	}
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// Capabilities returns a thread's capabilities. Zero means the calling thread.
func Capabilities(tid int) (sets [2]unix.CapUserData, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(tid)}, &sets[0])
	return sets, err
}
