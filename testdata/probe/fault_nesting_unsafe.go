//go:build linux

package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These do what a nested launcher can with what it is sent, and with what it may send.
func init() {
	register("nest-hoard BODY COUNT SIZE", nestHoard)
	register("nest-streams FD STREAM", nestStreams)
	register("nest-widen FD DIR", nestWiden)
}

func frame(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// nestHoard sends COUNT requests, padded to SIZE bytes, and returns how many sessions it then holds.
func nestHoard(a []string) (any, error) {
	request, held := frame(a[0]+strings.Repeat(" ", number(a[2])-len(a[0]))), 0
	for range number(a[1]) {
		fd, err := nestConnect()
		for rest := request; err == nil && len(rest) > 0; {
			var n int
			n, err = unix.Write(fd, rest)
			rest = rest[max(n, 0):]
		}
		if err != nil {
			return nil, err
		}
		reply, err := nestReply([]string{strconv.Itoa(fd)})
		if err != nil {
			return nil, err
		}
		if _, isLabel := reply.(uint64); isLabel {
			held++
		} else {
			_ = unix.Close(fd)
		}
	}
	return held, nil
}

// nestStreams names one descriptor as all three standard streams of the child session.
func nestStreams(a []string) (any, error) {
	fd, stream := number(a[0]), number(a[1])
	err := unix.Sendmsg(fd, frame(`{"Streams":true}`), unix.UnixRights(stream, stream, stream), nil, 0)
	for ready := false; err == nil && !ready; {
		var reply nestMessage
		reply, _, err = nestReceive(fd)
		ready = reply.Ready
	}
	return nil, err
}

// nestWiden is nest-reply, but adds a rule to the session's Landlock layer that lets sockets be made in DIR.
func nestWiden(a []string) (any, error) {
	dir, err := unix.Open(a[1], unix.O_PATH, 0)
	var reply nestMessage
	var fds []int
	for err == nil && reply.Granted == nil {
		reply, fds, err = nestReceive(number(a[0]))
	}
	if err != nil {
		return nil, err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_MAKE_SOCK, Parent_fd: int32(dir)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(fds[0]), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return nil, errno
	}
	return reply.Granted.Join[2], nil
}

type nestMessage struct {
	Granted *struct{ Join [3]uint64 }
	Ready   bool
}

func nestReceive(fd int) (m nestMessage, fds []int, err error) {
	header, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4))
	_, controlSize, _, _, err := unix.Recvmsg(fd, header, control, 0)
	if err != nil {
		return m, nil, err
	}
	if parts, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(parts) > 0 {
		fds, _ = unix.ParseUnixRights(&parts[0])
	}
	body := make([]byte, binary.BigEndian.Uint32(header))
	if _, err = io.ReadFull(descriptor(fd), body); err == nil {
		err = json.Unmarshal(body, &m)
	}
	return m, fds, err
}
