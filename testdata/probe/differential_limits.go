//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"
)

// These are the calls whose result turns on more than their path and the file's mode.

// hasOpenat2 is told by the test, since on older kernels the call exists only outside.
var hasOpenat2 = os.Getenv("PROBE_OPENAT2") != ""

// openEitherWay opens with openat, or with openat2 and some of its resolve flags.
func (s *fileSequence) openEitherWay(l location, flags int, mode uint32) (fd int, call string, err error) {
	resolve := s.flags(4, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS, unix.RESOLVE_NO_XDEV)
	resolve |= pick(s.sequence, 0, 0, unix.RESOLVE_BENEATH, unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT) | s.badFlag()
	if !s.oneIn(3) || !hasOpenat2 {
		fd, err = unix.Openat(l.dir, l.path, flags, mode)
		return fd, "open", err
	}
	if flags&unix.O_CREAT == 0 && flags&unix.O_TMPFILE != unix.O_TMPFILE && !s.oneIn(10) {
		mode = 0
	}
	if strings.HasPrefix(l.path, "/") {
		resolve &^= unix.RESOLVE_IN_ROOT // which would make it another path, perhaps out of the arena
	}
	how := unix.OpenHow{Flags: uint64(flags), Mode: uint64(mode), Resolve: uint64(resolve)}
	for err = unix.EAGAIN; err == unix.EAGAIN; { // a rename anywhere on the machine can cause it
		fd, err = unix.Openat2(l.dir, l.path, &how)
	}
	return fd, "openat2 " + hex(resolve), err
}

func (s *fileSequence) setDefaultACL() {
	const version, owner, group, others = 2, 0x01, 0x04, 0x20
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, tag := range []uint16{owner, group, others} {
		acl = binary.LittleEndian.AppendUint16(acl, tag)
		acl = binary.LittleEndian.AppendUint16(acl, pick[uint16](s.sequence, 7, 7, 7, 5))
		acl = binary.LittleEndian.AppendUint32(acl, ^uint32(0))
	}
	l := location{unix.AT_FDCWD, pick(s.sequence, ".", s.path())}
	s.note(unix.Setxattr(l.path, "system.posix_acl_default", acl, 0), "ok", "default ACL", l, fmt.Sprintf("%x", acl))
}

// truncateUnderLimit also notes whether SIGXFSZ came.
func (s *fileSequence) truncateUnderLimit() {
	path, size := s.path(), s.Int64N(12)
	var usual unix.Rlimit
	set, mask := unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGXFSZ - 1)}}, unix.Sigset_t{}
	signal.Ignore(unix.SIGXFSZ) // blocked, it is kept pending all the same
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &set, &mask)
	_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &usual)
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 5, Max: usual.Max})
	err := unix.Truncate(path, size)
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)
	status, _ := os.ReadFile("/proc/thread-self/status")
	_, pending, _ := strings.Cut(string(status), "SigPnd:\t")
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
	s.note(err, "ok", "truncate under a limit", location{unix.AT_FDCWD, path}, size, "signalled:",
		number("0x"+pending[:16])&int(set.Val[0]) != 0)
}
