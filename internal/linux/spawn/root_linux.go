package spawn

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
)

// rescueAfter is the least time, and half the most, that a request to the skeleton goes unanswered once it has been read.
const rescueAfter = 3 * time.Second

// Skeleton is the FUSE filesystem on which a Root is built.
type Skeleton interface {
	// Serve takes the device over, and returns when that is of no more use.
	Serve(device *os.File)
	// Rescue returns the start of a reply that fails a request, and where to find the request's id, which ends it.
	Rescue() (reply []byte, latest *[8]byte)
}

// Root is a mount namespace whose root is a skeleton with mounts on it. Its keeper is
// a process that builds it, and then stays to rescue requests that this one has left unanswered.
type Root struct {
	// Top is the root directory.
	Top int

	bare, host  int // the root without its mounts, and the host's root in the namespace
	namespaces  uintptr
	keeper, pid int // a pidfd, and its number
	lifeline    int
	script      *script
}

// The keeper opens these descriptors in this order, so their numbers are known beforehand.
const (
	lifelineFD = iota
	bareFD
	topFD
	hostFD
	spareFD
	deviceFD = spareFD // once the mounts are made
)

// NewRoot builds one, in a user namespace of its own if the caller may not mount. That maps only the caller's own ids.
func NewRoot(skeleton Skeleton, mounts []*Mount, inUserNamespace bool) (*Root, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	r := &Root{Top: -1, bare: -1, host: -1, namespaces: unix.CLONE_NEWNS, keeper: -1, lifeline: ends[0], script: new(script)}
	s := r.script
	s.try(unix.SYS_SETSID) // so that it is not stopped with this process
	s.try(unix.SYS_PRCTL, unix.PR_SET_NAME, s.text("(keeper)"))
	s.must("arrange descriptors", unix.SYS_DUP3, uintptr(ends[1]), lifelineFD, 0)
	s.must("close descriptors", unix.SYS_CLOSE_RANGE, lifelineFD+1, lastDescriptor, 0)
	if inUserNamespace {
		r.namespaces |= unix.CLONE_NEWUSER
		s.mapOwnIDs()
	}
	s.mountSkeleton(!inUserNamespace)
	for _, m := range mounts {
		if s.copyTree(m, bareFD, hostFD); !m.OfSkeleton {
			s.must("mount "+m.At, unix.SYS_FSTAT, spareFD, pointer(s, &m.found))
		}
		s.attach(m, spareFD, topFD)
		s.try(unix.SYS_CLOSE, spareFD)
	}
	// The kernel keeps the skeleton's answer, so a command that enters never waits while it holds this process's descriptors.
	s.must("enter the mount view", unix.SYS_FCHDIR, topFD)
	s.must("report", unix.SYS_WRITE, lifelineFD, s.text("."), 1)
	s.try(unix.SYS_RECVMSG, lifelineFD, pointer(s, messageWith(0)), 0)
	end := s.keepWatch(skeleton.Rescue())

	// With no exit signal, it is hidden from a wait for ordinary children.
	r.pid, err = s.start(r.namespaces, end)
	_ = unix.Close(ends[1])
	if err != nil {
		_ = unix.Close(r.lifeline)
		return nil, fmt.Errorf("cannot make a namespace: %w", err)
	}
	if r.keeper, err = unix.PidfdOpen(r.pid, 0); err == nil {
		err = r.await(skeleton)
	}
	if err = cmp.Or(s.failure(), err, checkFound(mounts)); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// await receives the skeleton, and serves it while the keeper makes the mounts. Only then does the keeper get the
// device back: holding that, it would wait for ever for its own request if this process were killed.
func (r *Root) await(skeleton Skeleton) error {
	rights, size := make([]byte, unix.CmsgSpace(4*4)), 0
	_, err := blocking.Call(func() (n int, err error) {
		n, size, _, _, err = unix.Recvmsg(r.lifeline, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		return n, err
	})
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 4 {
		r.Top, r.bare, r.host = fds[0], fds[1], fds[2]
		go skeleton.Serve(os.NewFile(uintptr(fds[3]), "skeleton"))
		if n, _ := blocking.Call(func() (int, error) { return unix.Read(r.lifeline, make([]byte, 1)) }); n == 1 {
			return unix.Sendmsg(r.lifeline, make([]byte, 1), unix.UnixRights(fds[3]), nil, unix.MSG_NOSIGNAL)
		}
	}
	return cmp.Or(err, errors.New("the process that makes the mounts was killed"))
}

func (s *script) mapOwnIDs() {
	const what, file = "map the user's id into a namespace", lifelineFD + 1
	same := func(id int) string { return fmt.Sprintf("%d %[1]d 1", id) }
	for _, setting := range [][2]string{{"setgroups", "deny"}, {"uid_map", same(os.Geteuid())}, {"gid_map", same(os.Getegid())}} {
		s.must(what, unix.SYS_OPENAT, atCwd, s.text("/proc/self/"+setting[0]), unix.O_WRONLY)
		s.must(what, unix.SYS_WRITE, file, s.text(setting[1]), uintptr(len(setting[1])))
		s.try(unix.SYS_CLOSE, file)
	}
}

// mountSkeleton mounts it twice over the host's root, which stays the keeper's own, and sends all three with the device.
func (s *script) mountSkeleton(checksModes bool) {
	const what, context, device, empty = "mount a FUSE filesystem", bareFD, spareFD, unix.MOVE_MOUNT_F_EMPTY_PATH
	s.must("mount in a namespace", unix.SYS_MOUNT, 0, s.text("/"), 0, unix.MS_REC|unix.MS_SLAVE)
	s.must(what, unix.SYS_FSOPEN, s.text("fuse"), 0)
	s.must("open /dev/fuse", unix.SYS_OPENAT, atCwd, s.text("/dev/fuse"), unix.O_RDWR)
	s.must(what, unix.SYS_DUP3, topFD, device, 0)
	s.try(unix.SYS_CLOSE, topFD)
	for _, option := range [][2]string{
		{"source", "contain"}, {"fd", strconv.Itoa(device)}, {"rootmode", "40000"},
		{"user_id", strconv.Itoa(os.Geteuid())}, {"group_id", strconv.Itoa(os.Getegid())},
	} {
		s.must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_STRING, s.text(option[0]), s.text(option[1]), 0)
	}
	if checksModes {
		s.must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_FLAG, s.text("default_permissions"), 0, 0)
	}
	s.must(what, unix.SYS_FSCONFIG, context, unix.FSCONFIG_CMD_CREATE, 0, 0, 0)
	s.must(what, unix.SYS_FSMOUNT, context, 0, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOATIME)
	s.must(what, unix.SYS_DUP3, topFD, bareFD, 0)
	s.try(unix.SYS_CLOSE, topFD)
	s.must(what, unix.SYS_MOVE_MOUNT, bareFD, s.text(""), atCwd, s.text("/"), empty)
	s.must(what, unix.SYS_OPEN_TREE, bareFD, s.text(""), unix.OPEN_TREE_CLONE|unix.AT_EMPTY_PATH)
	s.must(what, unix.SYS_MOVE_MOUNT, topFD, s.text(""), bareFD, s.text(""), empty|unix.MOVE_MOUNT_T_EMPTY_PATH)
	s.must(what, unix.SYS_OPENAT, atCwd, s.text("/"), unix.O_PATH)
	s.must(what, unix.SYS_SENDMSG, lifelineFD, pointer(s, messageWith(topFD, bareFD, hostFD, device)), 0)
	s.try(unix.SYS_CLOSE, device)
}

// messageWith returns a message of one byte that carries some descriptors, or has room for as many.
func messageWith(fds ...int) *unix.Msghdr {
	rights := unix.UnixRights(fds...)
	return &unix.Msghdr{Iov: &unix.Iovec{Base: new(byte), Len: 1}, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))}
}

// keepWatch writes the keeper's loop, and returns its last step. Each round answers the request
// that was the latest a round ago, which the kernel ignores if that has been answered since.
func (s *script) keepWatch(reply []byte, latest *[8]byte) (end *step) {
	const pipeOut, pipeIn = deviceFD + 1, deviceFD + 2 // by which it copies memory
	reply = append(reply, make([]byte, len(latest))...)
	patience := unix.NsecToTimeval(rescueAfter.Nanoseconds())
	s.try(unix.SYS_SETSOCKOPT, lifelineFD, unix.SOL_SOCKET, unix.SO_RCVTIMEO, pointer(s, &patience), 16)
	s.try(unix.SYS_PIPE2, pointer(s, new([2]int32)), unix.O_NONBLOCK)
	wait := s.try(unix.SYS_READ, lifelineFD, pointer(s, new(byte)), 1)
	s.try(unix.SYS_WRITE, deviceFD, pointer(s, &reply[0]), uintptr(len(reply)))
	s.try(unix.SYS_WRITE, pipeIn, pointer(s, latest), uintptr(len(latest)))
	last := s.try(unix.SYS_READ, pipeOut, pointer(s, &reply[len(reply)-len(latest)]), uintptr(len(latest)))
	last.ifPositive, last.ifZero, last.ifError = wait, wait, wait
	wait.ifZero = s.exit(0)
	return wait.ifZero
}

// enter writes the steps by which a process comes to live in the root. It may then have every capability, until they are dropped.
func (s *script) enter(r *Root) {
	const what = "enter the mount view"
	s.must(what, unix.SYS_SETNS, uintptr(r.keeper), r.namespaces)
	s.must(what, unix.SYS_FCHDIR, uintptr(r.Top))
	s.must(what, unix.SYS_CHROOT, s.text("."))
}

// Close ends the keeper. The mounts go with the last process that lives among them, and the skeleton's service with those.
func (r *Root) Close() {
	for _, fd := range []int{r.Top, r.bare, r.host, r.keeper, r.lifeline} {
		_ = unix.Close(fd)
	}
	_ = unix.Kill(r.pid, unix.SIGKILL) // an unreaped child: the pid is still its own
	_, _ = Wait(unix.P_PID, r.pid, unix.WEXITED|unix.WALL)
	runtime.KeepAlive(r.script)
}
