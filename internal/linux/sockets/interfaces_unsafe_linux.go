package sockets

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// A socket in the session's own namespace would describe that one's interfaces, where /proc and netlink
// describe the host's. So under --loopback these requests are answered from a socket of the host's.

// interfaceQueries fill in one ifreq, which holds no pointer.
var interfaceQueries = []uint32{
	unix.SIOCGIFNAME, unix.SIOCGIFFLAGS, unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR, unix.SIOCGIFBRDADDR, unix.SIOCGIFNETMASK,
	unix.SIOCGIFMETRIC, unix.SIOCGIFMTU, unix.SIOCGIFHWADDR, unix.SIOCGIFINDEX, unix.SIOCGIFTXQLEN, unix.SIOCGIFMAP,
}

const (
	ifreqSize    = 40
	maxAddresses = 4096
)

// InterfaceRule is the cases of ioctl that go to [DescribeInterfaces], and those that would administer the namespace.
func InterfaceRule() (rule filter.Rule) {
	for _, request := range append([]uint32{unix.SIOCGIFCONF}, interfaceQueries...) {
		rule = append(rule, trap.If(filter.Is(1, request)))
	}
	const socketGroup, wirelessGroup = 0x8900, 0x8b00
	return append(rule,
		// The first eight concern only the socket itself.
		filter.When(filter.Allow, filter.Masked(1, ^uint32(7), socketGroup)), filter.When(filter.Allow, filter.Is(1, unix.SIOCOUTQNSD)),
		filter.When(filter.Fail(unix.EOPNOTSUPP), filter.Masked(1, ^uint32(0xff), socketGroup)),
		filter.When(filter.Fail(unix.EOPNOTSUPP), filter.Masked(1, ^uint32(0xff), wirelessGroup)))
}

// DescribeInterfaces answers an ioctl, and reports false if it is of another kind.
func DescribeInterfaces(c *trap.Call) bool {
	request := uint32(c.Args[1])
	if request != unix.SIOCGIFCONF && !slices.Contains(interfaceQueries, request) {
		return false
	}
	c.Repeatable = true
	c.Send(c.AsCaller(func() trap.Reply {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return trap.Failure(err)
		}
		defer unix.Close(fd)
		if request == unix.SIOCGIFCONF {
			return trap.Done(listAddresses(c, fd))
		}
		return trap.Done(queryInterface(c, fd, request))
	}))
	return true
}

func queryInterface(c *trap.Call, fd int, request uint32) error {
	var query [ifreqSize]byte
	if err := c.Read(2, query[:]); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(&query))); errno != 0 {
		return errno
	}
	return c.Write(2, query[:])
}

func listAddresses(c *trap.Call, fd int) error {
	var theirs struct {
		size   int32
		buffer uint64
	}
	if err := c.Read(2, filter.Bytes(&theirs)); err != nil {
		return err
	}
	list := make([]byte, maxAddresses*ifreqSize)
	ours := struct {
		size   int32
		buffer *byte
	}{int32(len(list)), &list[0]}
	if theirs.buffer != 0 { // without one, it asks how much room it needs
		ours.size = max(0, min(ours.size, theirs.size))
	}
	var pinner runtime.Pinner
	pinner.Pin(ours.buffer)
	defer pinner.Unpin()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCGIFCONF, uintptr(unsafe.Pointer(&ours))); errno != 0 {
		return errno
	}
	if theirs.size = ours.size; theirs.buffer != 0 {
		if err := c.Memory().Write(theirs.buffer, list[:ours.size]); err != nil {
			return err
		}
	}
	return c.Write(2, filter.Bytes(&theirs))
}
