package sockets

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// steeringOptions make even a TCP socket send packets elsewhere than to the address that was checked, so they take a
// grant of the whole network. They can be set at any time, which rules out a check at connect.
var steeringOptions = [...]struct {
	level, name uint32
	target      string
}{
	// Even a packet for 127.0.0.1 then leaves by that interface.
	{unix.SOL_SOCKET, unix.SO_BINDTODEVICE, interfaceChoice},
	{unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, interfaceChoice},
	// These can send packets by way of another host.
	{unix.IPPROTO_IP, unix.IP_OPTIONS, "IP options"},
	{unix.IPPROTO_IPV6, unix.IPV6_RTHDR, "IP options"},
	{unix.IPPROTO_IPV6, unix.IPV6_2292PKTOPTIONS, "IP options"},
	// Over IPv6 the server then answers to an address of the caller's choice.
	{unix.IPPROTO_IP, unix.IP_FREEBIND, "foreign source address"},
	{unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, "foreign source address"},
	// The kernel tells the local network. Only the last two are refused to TCP anyway.
	{unix.IPPROTO_IP, unix.IP_ADD_SOURCE_MEMBERSHIP, "multicast group"},
	{unix.IPPROTO_IP, unix.MCAST_JOIN_GROUP, "multicast group"},
	{unix.IPPROTO_IP, unix.MCAST_JOIN_SOURCE_GROUP, "multicast group"},
	{unix.IPPROTO_IPV6, unix.MCAST_JOIN_GROUP, "multicast group"},
	{unix.IPPROTO_IPV6, unix.MCAST_JOIN_SOURCE_GROUP, "multicast group"},
	{unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, "multicast group"},
	{unix.IPPROTO_IPV6, unix.IPV6_ADD_MEMBERSHIP, "multicast group"},
}

const interfaceChoice = "choice of interface"

func steeringRule() filter.Rule {
	// An empty value can only clear an option, as servers do on a socket that they accept.
	rule := filter.Rule{filter.When(filter.Allow, filter.Is(4, 0))}
	for _, option := range steeringOptions {
		rule = append(rule, trap.If(filter.Is(1, option.level), filter.Is(2, option.name)))
	}
	return rule
}

func setSteeringOption(c call) error {
	for _, option := range steeringOptions {
		if uint32(c.Args[1]) == option.level && uint32(c.Args[2]) == option.name {
			c.describeAnyHost(option.target)
		}
	}
	return c.Authorize(esauth.Connect, nil) // all that was judged is in registers
}
