// Package mountns builds the view's mount namespace, and changes its mounts.
package mountns

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
	"github.com/contain/contain/internal/linux/script"
	"github.com/contain/contain/internal/linux/waitid"
)

// The keeper fails a request that has been read but not answered, after one to two times rescueAfter.
const rescueAfter = 3 * time.Second

// Skeleton is the FUSE filesystem on which a Root is built.
type Skeleton interface {
	// Serve takes the device over, and returns when the filesystem is gone.
	Serve(device *os.File)
	// Rescue returns the start of a reply that fails a request, and the address of the latest request's id.
	// The id completes the reply.
	Rescue() (reply []byte, latest *[8]byte)
}

// Root is a mount namespace whose root is a skeleton with mounts on it. Its keeper is
// a process that builds it, and then stays to rescue requests that this process has left unanswered.
type Root struct {
	// Top is the root directory.
	Top int

	bare, host  int // the root without its mounts, and the host's root in the namespace
	namespaces  uintptr
	keeper, pid int // a pidfd, and its number
	channel     int // a socket to the keeper, which exits when it closes
	script      *script.Script
}

// The keeper opens these descriptors in this order, so their numbers are known beforehand.
const (
	channelFD = iota
	bareFD
	topFD
	hostFD
	spareFD
	deviceFD = spareFD // once the mounts are made
)

// NewRoot builds a Root. A caller that may not mount needs inUserNamespace, which maps only the caller's own ids.
func NewRoot(skeleton Skeleton, mounts []*Mount, inUserNamespace bool) (*Root, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	r := &Root{Top: -1, bare: -1, host: -1, namespaces: unix.CLONE_NEWNS, keeper: -1, channel: ends[0]}
	s := new(script.Script)
	r.script = s
	s.Try(unix.SYS_SETSID) // so that the keeper is not stopped with this process
	s.Try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.Text("(keeper)"))
	s.Must("arrange descriptors", unix.SYS_DUP3, uintptr(ends[1]), channelFD, 0)
	s.Must("close descriptors", unix.SYS_CLOSE_RANGE, channelFD+1, script.LastDescriptor, 0)
	if inUserNamespace {
		r.namespaces |= unix.CLONE_NEWUSER
		mapOwnIDs(s)
	}
	mountSkeleton(s, !inUserNamespace)
	for _, m := range mounts {
		copyTree(s, m, bareFD, hostFD)
		if !m.OfSkeleton {
			s.Must("mount "+m.At, unix.SYS_FSTAT, spareFD, script.Pointer(s, &m.found))
		}
		attach(s, m, spareFD, topFD)
		s.Try(unix.SYS_CLOSE, spareFD)
	}
	// The kernel caches the skeleton's answer to this step. So a command that enters later does not wait for the
	// skeleton while it still shares this process's descriptors.
	s.Must("enter the mount view", unix.SYS_FCHDIR, topFD)
	s.Must("report", unix.SYS_WRITE, channelFD, s.Text("."), 1)
	s.Try(unix.SYS_RECVMSG, channelFD, script.Pointer(s, messageWith(0)), 0)
	end := keepWatch(s, skeleton)

	// With no exit signal, the keeper is hidden from a wait for ordinary children.
	r.pid, err = s.Start(r.namespaces, end)
	_ = unix.Close(ends[1])
	if err != nil {
		_ = unix.Close(r.channel)
		return nil, fmt.Errorf("cannot make a namespace: %w", err)
	}
	if r.keeper, err = unix.PidfdOpen(r.pid, 0); err == nil {
		err = r.await(skeleton)
	}
	err = cmp.Or(s.Failure(), err)
	if err == nil {
		err = checkFound(mounts)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// await receives the skeleton's device, and serves it while the keeper makes the mounts. Only then does the keeper
// get the device back. If this process were killed while the keeper had the device open, the keeper's own request
// would wait for ever.
func (r *Root) await(skeleton Skeleton) error {
	rights, size := make([]byte, unix.CmsgSpace(4*4)), 0
	_, err := blocking.Call(func() (n int, err error) {
		n, size, _, _, err = unix.Recvmsg(r.channel, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		return n, err
	})
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 4 {
		r.Top, r.bare, r.host = fds[0], fds[1], fds[2]
		go skeleton.Serve(os.NewFile(uintptr(fds[3]), "skeleton"))
		if n, _ := blocking.Call(func() (int, error) { return unix.Read(r.channel, make([]byte, 1)) }); n == 1 {
			return unix.Sendmsg(r.channel, make([]byte, 1), unix.UnixRights(fds[3]), nil, unix.MSG_NOSIGNAL)
		}
	}
	return cmp.Or(err, errors.New("the process that makes the mounts was killed"))
}

func mapOwnIDs(s *script.Script) {
	const what, file = "map the user's id into a namespace", channelFD + 1
	same := func(id int) string { return fmt.Sprintf("%d %[1]d 1", id) }
	settings := [][2]string{{"setgroups", "deny"}, {"uid_map", same(os.Geteuid())}, {"gid_map", same(os.Getegid())}}
	for _, setting := range settings {
		s.Must(what, unix.SYS_OPENAT, script.AtCwd, s.Text("/proc/self/"+setting[0]), unix.O_WRONLY)
		s.Must(what, unix.SYS_WRITE, file, s.Text(setting[1]), uintptr(len(setting[1])))
		s.Try(unix.SYS_CLOSE, file)
	}
}

// mountSkeleton mounts the skeleton twice over the host's root, which stays the keeper's root directory. The keeper
// then sends handles on the two mounts and on the host's root, and the FUSE device.
func mountSkeleton(s *script.Script, checksModes bool) {
	const what, context, device, empty = "mount a FUSE filesystem", bareFD, spareFD, unix.MOVE_MOUNT_F_EMPTY_PATH
	s.Must("mount in a namespace", unix.SYS_MOUNT, 0, s.Text("/"), 0, unix.MS_REC|unix.MS_SLAVE)
	s.Must(what, unix.SYS_FSOPEN, s.Text("fuse"), 0)
	s.Must("open /dev/fuse", unix.SYS_OPENAT, script.AtCwd, s.Text("/dev/fuse"), unix.O_RDWR)
	s.Must(what, unix.SYS_DUP3, topFD, device, 0)
	s.Try(unix.SYS_CLOSE, topFD)
	for _, option := range [][2]string{
		{"source", "contain"}, {"fd", strconv.Itoa(device)}, {"rootmode", "40000"},
		{"user_id", strconv.Itoa(os.Geteuid())}, {"group_id", strconv.Itoa(os.Getegid())},
	} {
		s.Must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_STRING, s.Text(option[0]), s.Text(option[1]), 0)
	}
	if checksModes {
		s.Must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_FLAG, s.Text("default_permissions"), 0, 0)
	}
	s.Must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_CMD_CREATE, 0, 0, 0)
	const attributes = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOATIME
	s.Must(what, unix.SYS_FSMOUNT, context, 0, attributes)
	s.Must(what, unix.SYS_DUP3, topFD, bareFD, 0)
	s.Try(unix.SYS_CLOSE, topFD)
	s.Must(what, unix.SYS_MOVE_MOUNT, bareFD, s.Text(""), script.AtCwd, s.Text("/"), empty)
	s.Must(what, unix.SYS_OPEN_TREE, bareFD, s.Text(""), unix.OPEN_TREE_CLONE|unix.AT_EMPTY_PATH)
	s.Must(what, unix.SYS_MOVE_MOUNT, topFD, s.Text(""), bareFD, s.Text(""), empty|unix.MOVE_MOUNT_T_EMPTY_PATH)
	s.Must(what, unix.SYS_OPENAT, script.AtCwd, s.Text("/"), unix.O_PATH)
	s.Must(what, unix.SYS_SENDMSG, channelFD, script.Pointer(s, messageWith(topFD, bareFD, hostFD, device)), 0)
	s.Try(unix.SYS_CLOSE, device)
}

// messageWith returns a message of one byte that carries some descriptors, or has room for as many.
func messageWith(fds ...int) *unix.Msghdr {
	rights := unix.UnixRights(fds...)
	data := &unix.Iovec{Base: new(byte), Len: 1}
	return &unix.Msghdr{Iov: data, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))}
}

// keepWatch writes the keeper's loop, and returns its last step. Each round fails the request that was the latest
// a round ago. The kernel ignores the reply if that request has been answered since.
func keepWatch(s *script.Script, skeleton Skeleton) (end *script.Step) {
	reply, latest := skeleton.Rescue()
	const pipeOut, pipeIn = deviceFD + 1, deviceFD + 2 // the keeper copies the id through this pipe
	reply = append(reply, make([]byte, len(latest))...)
	timeout := unix.NsecToTimeval(rescueAfter.Nanoseconds())
	s.Try(unix.SYS_SETSOCKOPT, channelFD, unix.SOL_SOCKET, unix.SO_RCVTIMEO, script.Pointer(s, &timeout), 16)
	s.Try(unix.SYS_PIPE2, script.Pointer(s, new([2]int32)), unix.O_NONBLOCK)
	wait := s.Try(unix.SYS_READ, channelFD, script.Pointer(s, new(byte)), 1)
	s.Try(unix.SYS_WRITE, deviceFD, script.Pointer(s, &reply[0]), uintptr(len(reply)))
	s.Try(unix.SYS_WRITE, pipeIn, script.Pointer(s, latest), uintptr(len(latest)))
	last := s.Try(unix.SYS_READ, pipeOut, script.Pointer(s, &reply[len(reply)-len(latest)]), uintptr(len(latest)))
	last.IfPositive, last.IfZero, last.IfError = wait, wait, wait
	wait.IfZero = s.Exit(0)
	return wait.IfZero
}

// Enter implements spawn.Root.
func (r *Root) Enter(s *script.Script) {
	const what = "enter the mount view"
	s.Must(what, unix.SYS_SETNS, uintptr(r.keeper), r.namespaces)
	s.Must(what, unix.SYS_FCHDIR, uintptr(r.Top))
	s.Must(what, unix.SYS_CHROOT, s.Text("."))
}

// Close ends the keeper. The mounts last until their last process exits, and the skeleton is served until then.
func (r *Root) Close() {
	for _, fd := range []int{r.Top, r.bare, r.host, r.keeper, r.channel} {
		_ = unix.Close(fd)
	}
	_ = unix.Kill(r.pid, unix.SIGKILL) // an unreaped child: the pid is still its own
	_, _ = waitid.Wait(unix.P_PID, r.pid, unix.WEXITED|unix.WALL)
	runtime.KeepAlive(r.script)
}
