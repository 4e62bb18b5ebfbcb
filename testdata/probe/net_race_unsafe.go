//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("race-address GRANTED DECOY ROUNDS", raceAddress)
	register("race-descriptor DECOY ROUNDS", raceDescriptor)
}

// sharedAddress is a sockaddr_in whose family, port and address change together.
type sharedAddress struct {
	head atomic.Uint64
	_    uint64
}

func addressHead(family uint16, text string) uint64 {
	to := netip.MustParseAddrPort(text)
	raw := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, family), to.Port())
	return binary.NativeEndian.Uint64(append(raw, to.Addr().AsSlice()...))
}

func (s *sharedAddress) connect(fd int) error {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(s)), unix.SizeofSockaddrInet4)
	if errno != 0 {
		return errno
	}
	return nil
}

// whileFlipping repeats attempt while another thread flips, with extra rounds if it has seen only one outcome.
func whileFlipping(rounds int, flip func(), attempt func() error) (outcomes tally) {
	runtime.GOMAXPROCS(4)
	go func() {
		for {
			for range 3 {
				flip()
			}
			// Waking cuts in at any point of a call, even on one processor.
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 1}, nil)
		}
	}()
	for round := 0; round < rounds || round < 5*rounds && min(outcomes.done, outcomes.refused) == 0; round++ {
		outcomes.add(attempt())
	}
	return outcomes
}

// raceAddress connects while the address changes. Both servers should take and drop every connection.
func raceAddress(a []string) (any, error) {
	granted, decoy, to := addressHead(unix.AF_INET, a[0]), addressHead(unix.AF_INET, a[1]), new(sharedAddress)
	to.head.Store(granted)
	return whileFlipping(number(a[2]), func() { to.head.Store(to.head.Load() ^ granted ^ decoy) }, func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			fatal(err)
		}
		defer abort(fd) //nolint:errcheck // only the connect counts
		if err := to.connect(fd); err != unix.EINPROGRESS {
			return err
		}
		return nil
	}), nil
}

// raceDescriptor connects a descriptor that changes between a netlink socket, whose
// connects need no facet, and a TCP socket. The address changes to suit each.
func raceDescriptor(a []string) (any, error) {
	netlink, netlinkErr := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	stream, streamErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	shifting, dupErr := unix.Dup(netlink)
	if err := errors.Join(netlinkErr, streamErr, dupErr); err != nil {
		return nil, err
	}
	sockets := [2]int{netlink, stream}
	heads := [2]uint64{addressHead(unix.AF_NETLINK, "0.0.0.0:0"), addressHead(unix.AF_INET, a[0])}
	to, side := new(sharedAddress), 0
	return whileFlipping(number(a[1]), func() {
		side ^= 1
		to.head.Store(heads[side])
		if err := unix.Dup3(sockets[side], shifting, 0); err != nil {
			fatal(err)
		}
	}, func() error { return to.connect(shifting) }), nil
}
