package sockets

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"
)

// address is a copy of a socket address.
type address struct {
	raw    []byte
	family int

	ip    netip.AddrPort // an IPv4-mapped address is unmapped
	scope uint32

	path     string
	abstract string // with its leading NUL
}

const (
	maxAddress  = 128 // the kernel's sockaddr_storage
	familyBytes = 2
	// minInet6 is a sockaddr_in6 from before it had a scope.
	minInet6 = 24
)

// address copies the address that is the call's second argument.
func (c call) address() (address, error) { return c.addressAt(1) }

// addressAt copies the address in an argument that is followed by its size.
func (c call) addressAt(arg int) (address, error) {
	size := c.Int(arg + 1)
	if size < 0 || size > maxAddress {
		return address{}, unix.EINVAL
	}
	raw := make([]byte, size)
	if err := c.Read(arg, raw); err != nil {
		return address{}, err
	}
	return parseAddress(raw)
}

func parseAddress(raw []byte) (address, error) {
	if len(raw) < familyBytes {
		return address{}, unix.EINVAL
	}
	a := address{raw: raw, family: int(binary.NativeEndian.Uint16(raw))}
	switch size := len(raw); a.family {
	case unix.AF_INET:
		if size < unix.SizeofSockaddrInet4 {
			return a, unix.EINVAL
		}
		a.ip = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), binary.BigEndian.Uint16(raw[2:]))
	case unix.AF_INET6:
		if size < minInet6 {
			return a, unix.EINVAL
		}
		a.ip = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])).Unmap(), binary.BigEndian.Uint16(raw[2:]))
		if size >= unix.SizeofSockaddrInet6 {
			a.scope = binary.NativeEndian.Uint32(raw[minInet6:])
		}
	case unix.AF_UNIX:
		if size > unix.SizeofSockaddrUnix {
			return a, unix.EINVAL
		}
		name := string(raw[familyBytes:])
		a.path, _, _ = strings.Cut(name, "\x00")
		if a.path == "" {
			a.abstract = name
		}
	}
	return a, nil
}

// internetAddress spells an address for a socket of the given family, and reports whether the family has it.
func internetAddress(family int, to netip.AddrPort, scope uint32) ([]byte, bool) {
	raw := binary.NativeEndian.AppendUint16(make([]byte, 0, unix.SizeofSockaddrInet6), uint16(family))
	raw = binary.BigEndian.AppendUint16(raw, to.Port())
	if family == unix.AF_INET {
		return append(raw, to.Addr().AsSlice()...)[:unix.SizeofSockaddrInet4], to.Addr().Is4()
	}
	ip := to.Addr().As16()
	return binary.NativeEndian.AppendUint32(append(raw[:8], ip[:]...), scope), true
}

func unixAddress(path string) []byte {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}
