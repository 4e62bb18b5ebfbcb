//go:build linux

package main

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

func init() { register("mount-forgetful DIR", mountForgetful) }

// mountForgetful mounts a filesystem in which every name is an empty directory, with a new
// inode at each lookup. No Landlock rule holds there. It is served until the probe ends.
func mountForgetful(a []string) (any, error) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.Mount("probe", a[0], "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device))
	if err != nil {
		return nil, err
	}
	go serveForgetful(device)
	return nil, nil
}

func serveForgetful(device int) {
	const lookup, forget, getattr, initialise, opendir, readdir, releasedir, batchForget = 1, 2, 3, 26, 27, 28, 29, 42
	order := binary.NativeEndian
	attributes := make([]byte, 88)
	order.PutUint64(attributes, 2)                       // the inode number that stat shows
	order.PutUint32(attributes[60:], unix.S_IFDIR|0o755) // mode
	order.PutUint32(attributes[64:], 2)                  // links
	request := make([]byte, 1<<20)
	for node := uint64(2); ; node++ {
		if _, err := unix.Read(device, request); err == unix.ENODEV {
			return
		} else if err != nil {
			continue
		}
		var body []byte
		var errno unix.Errno
		switch order.Uint32(request[4:]) {
		case forget, batchForget:
			continue
		case initialise:
			body = append(order.AppendUint32(order.AppendUint32(nil, 7), 22), make([]byte, 16)...)
		case lookup:
			body = append(append(order.AppendUint64(nil, node), make([]byte, 32)...), attributes...)
		case getattr:
			body = append(make([]byte, 16), attributes...)
		case opendir:
			body = make([]byte, 16)
		case readdir, releasedir:
		default:
			errno = unix.ENOSYS
		}
		reply := order.AppendUint32(order.AppendUint32(nil, uint32(16+len(body))), uint32(-int32(errno)))
		_, _ = unix.Write(device, append(append(reply, request[8:16]...), body...))
	}
}
