// Package loopback lets a session talk to itself, and to nothing else on the network.
//
// The session may listen on any port, and its listeners accept only connections from this machine. Its UDP sockets
// are made in a network namespace of its own, where they reach only each other. On a host that allows no such
// namespace the session gets mute UDP sockets, since Java needs a UDP socket to list the interfaces.
package loopback
