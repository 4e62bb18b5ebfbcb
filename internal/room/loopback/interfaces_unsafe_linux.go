package loopback

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// A socket in the session's namespace would describe that namespace's interfaces, where /proc and netlink describe
// the host's. So these requests are answered from a socket on the host's network.

// interfaceQueries fill in one ifreq, which holds no pointer.
var interfaceQueries = []uint32{
	unix.SIOCGIFNAME, unix.SIOCGIFFLAGS, unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR, unix.SIOCGIFBRDADDR,
	unix.SIOCGIFNETMASK, unix.SIOCGIFMETRIC, unix.SIOCGIFMTU, unix.SIOCGIFHWADDR, unix.SIOCGIFINDEX,
	unix.SIOCGIFTXQLEN, unix.SIOCGIFMAP,
}

const (
	ifreqSize    = 40
	maxAddresses = 4096
)

// addInterfaceRequests traps the ioctls that describe interfaces, and refuses the ioctls that administer them.
func addInterfaceRequests(ioctl *trap.Entry) {
	requests := append([]uint32{unix.SIOCGIFCONF}, interfaceQueries...)
	for _, request := range requests {
		ioctl.Rule = append(ioctl.Rule, trap.If(filter.Is(1, request)))
	}
	const socketGroup, wirelessGroup = 0x8900, 0x8b00
	ioctl.Rule = append(ioctl.Rule,
		// The first eight requests of the group concern only the socket itself.
		filter.When(filter.Allow, filter.Masked(1, ^uint32(7), socketGroup)),
		filter.When(filter.Allow, filter.Is(1, unix.SIOCOUTQNSD)),
		filter.When(filter.Fail(unix.EOPNOTSUPP), filter.Masked(1, ^uint32(0xff), socketGroup)),
		filter.When(filter.Fail(unix.EOPNOTSUPP), filter.Masked(1, ^uint32(0xff), wirelessGroup)))

	handleOthers := ioctl.Handle
	ioctl.Handle = func(c *trap.Call) error {
		request := uint32(c.Args[1])
		if !slices.Contains(requests, request) {
			return handleOthers(c)
		}
		c.Repeatable = true
		return c.Reply(c.AsCaller(func() trap.Reply { return trap.Done(askHost(c, request)) }))
	}
}

func askHost(c *trap.Call, request uint32) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if request == unix.SIOCGIFCONF {
		return listAddresses(c, fd)
	}
	return queryInterface(c, fd, request)
}

func queryInterface(c *trap.Call, fd int, request uint32) error {
	var query [ifreqSize]byte
	if err := c.Read(2, query[:]); err != nil {
		return err
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(&query)))
	if errno != 0 {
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
	if theirs.buffer != 0 { // with no buffer, the caller asks how much room it needs
		ours.size = max(0, min(ours.size, theirs.size))
	}
	var pinner runtime.Pinner
	pinner.Pin(ours.buffer)
	defer pinner.Unpin()
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCGIFCONF, uintptr(unsafe.Pointer(&ours)))
	if errno != 0 {
		return errno
	}
	theirs.size = ours.size
	if theirs.buffer != 0 {
		if err := c.Memory().Write(theirs.buffer, list[:ours.size]); err != nil {
			return err
		}
	}
	return c.Write(2, filter.Bytes(&theirs))
}
