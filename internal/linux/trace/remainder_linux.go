package trace

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// The kernel's own bounds on one call: MAX_RW_COUNT bytes, and UIO_MAXIOV buffers or messages.
const (
	maxTransfer = 0x7ffff000
	maxVector   = 1024
)

// span is the kernel's struct iovec, and message its struct mmsghdr, which starts with a struct msghdr.
type (
	span    struct{ address, size uint64 }
	message struct {
		_, _           uint64
		spans, count   uint64
		control, _, _  uint64
		transferred, _ uint32
	}
)

const (
	headerSize  = 56 // of a struct msghdr
	messageSize = 64
)

// part is a call that does some of what an interrupted call had left to do.
type part struct {
	trap.Syscall
	// lengthAt, if not zero, is the address of a message's length. The part's result is added to that length,
	// and not to the result of the whole call.
	lengthAt uint64
}

// nextPart returns how to go on with a call that has transferred some bytes or messages, or none. It reports
// false if the call is complete, or is of a kind that may return early when no signal has come.
func nextPart(tid int, call trap.Syscall, done uint64) (_ part, isLeft bool) {
	if done == 0 {
		return part{Syscall: call}, waitsWithoutLimit(call) || transfersAll(tid, call)
	}
	whole, a := call, &call.Args
	skip := func(pointer, count *uint64, size, most uint64) bool {
		wanted := min(*count, most)
		*pointer, *count = *pointer+done*size, wanted-done
		return done < wanted
	}
	switch call.Number {
	case unix.SYS_WRITE, unix.SYS_READ:
		isLeft = skip(&a[1], &a[2], 1, maxTransfer)
	case unix.SYS_SENDTO, unix.SYS_RECVFROM:
		a[4], a[5] = 0, 0 // a stream has one peer
		isLeft = skip(&a[1], &a[2], 1, maxTransfer)
	case unix.SYS_GETRANDOM:
		isLeft = skip(&a[0], &a[1], 1, maxTransfer)
	case unix.SYS_SENDFILE:
		isLeft = skip(new(uint64), &a[3], 0, maxTransfer) // the kernel has moved the offsets
	case unix.SYS_SPLICE:
		a[5] |= unix.SPLICE_F_NONBLOCK // the call ends once the pipe is empty
		isLeft = skip(new(uint64), &a[4], 0, maxTransfer)
	case unix.SYS_COPY_FILE_RANGE:
		isLeft = skip(new(uint64), &a[4], 0, maxTransfer)
	case unix.SYS_WRITEV, unix.SYS_PWRITEV2:
		call, isLeft = nextSpan(tid, unix.SYS_WRITE, a[0], a[1], a[2], 0, done)
	case unix.SYS_READV:
		call, isLeft = nextSpan(tid, unix.SYS_READ, a[0], a[1], a[2], 0, done)
	case unix.SYS_SENDMSG:
		m := readMessage(tid, a[1], headerSize) // its control data went with the first byte
		call, isLeft = nextSpan(tid, unix.SYS_SENDTO, a[0], m.spans, m.count, a[2], done)
	case unix.SYS_RECVMSG:
		m := readMessage(tid, a[1], headerSize)
		call, isLeft = nextSpan(tid, unix.SYS_RECVFROM, a[0], m.spans, m.count, a[2], done)
	case unix.SYS_SENDMMSG:
		// On a stream the last message that was counted may have been sent in part.
		last := a[1] + (done-1)*messageSize
		m := readMessage(tid, last, messageSize)
		rest, isPartial := nextSpan(tid, unix.SYS_SENDTO, a[0], m.spans, m.count, a[3], uint64(m.transferred))
		if isPartial {
			return part{rest, last + headerSize}, true
		}
		isLeft = skip(&a[1], &a[2], messageSize, maxVector)
	case unix.SYS_RECVMMSG:
		isLeft = skip(&a[1], &a[2], messageSize, maxVector)
	}
	return part{Syscall: call}, isLeft && transfersAll(tid, whole)
}

// nextSpan returns a plain call for the first buffer of a vector that has not been transferred in full.
// So the caller's vector need not be changed.
func nextSpan(tid, number int, fd, vector, count, flags, done uint64) (_ trap.Syscall, isLeft bool) {
	room := maxTransfer - min(done, maxTransfer)
	for i := range min(count, maxVector) {
		var s span
		if raw := filter.Bytes(&s); filter.Memory(tid).Read(vector+i*uint64(len(raw)), raw) != nil {
			break
		}
		if done < s.size {
			args := [6]uint64{fd, s.address + done, min(s.size-done, room), flags}
			return trap.Syscall{Number: number, Args: args}, room > 0
		}
		done -= s.size
	}
	return trap.Syscall{}, false
}

// readMessage returns an empty message if the caller has unmapped it.
func readMessage(tid int, address uint64, size int) (m message) {
	if filter.Memory(tid).Read(address, filter.Bytes(&m)[:size]) != nil {
		return message{}
	}
	return m
}

// transfersAll reports whether a call goes on until it has transferred all that it was asked to, unless a signal or an
// error comes. A non-blocking descriptor needs no test, since the next part then fails with EAGAIN.
func transfersAll(tid int, call trap.Syscall) bool {
	a := call.Args
	isPipe := func(fd uint64) bool {
		return procfs.DescribeDescriptor(tid, int(int32(fd))).Mode&unix.S_IFMT == unix.S_IFIFO
	}
	waitsForAll := func(flags uint64) bool {
		const others = unix.MSG_PEEK | unix.MSG_OOB | unix.MSG_ERRQUEUE
		return flags&(unix.MSG_WAITALL|others) == unix.MSG_WAITALL && procfs.IsStreamSocket(tid, int(int32(a[0])))
	}
	switch call.Number {
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
		unix.SYS_COPY_FILE_RANGE, unix.SYS_GETRANDOM:
		return true
	case unix.SYS_PWRITEV2:
		return int64(a[3]) == -1 && a[5] == 0 // which makes it writev
	case unix.SYS_SENDFILE:
		return !isPipe(a[0]) // a pipe is given only what it has room for
	case unix.SYS_SPLICE:
		return !isPipe(a[2])
	case unix.SYS_READ, unix.SYS_READV:
		const memoryDevices, zero, full, random, urandom = 1, 5, 7, 8, 9
		st := procfs.DescribeDescriptor(tid, int(int32(a[0])))
		isMemoryDevice := st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev_major == memoryDevices
		return isMemoryDevice && slices.Contains([]uint32{zero, full, random, urandom}, st.Rdev_minor)
	case unix.SYS_RECVFROM:
		return waitsForAll(a[3])
	case unix.SYS_RECVMSG:
		// The kernel has overwritten the size of any control buffer, so descriptors that came later would be lost.
		return waitsForAll(a[2]) && readMessage(tid, a[1], headerSize).control == 0
	case unix.SYS_RECVMMSG:
		return a[3]&unix.MSG_WAITFORONE == 0 && a[4] == 0
	}
	return false
}

// waitsWithoutLimit picks out the waits that the kernel never restarts, and that are safe to repeat. A wait with a
// timeout is not: nothing says how much time has passed, and starting again would make the program's timers late.
func waitsWithoutLimit(call trap.Syscall) bool {
	switch call.Number {
	case sysEpollWait, unix.SYS_EPOLL_PWAIT:
		return int32(call.Args[3]) < 0
	case unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMTIMEDOP:
		return call.Args[3] == 0
	case unix.SYS_RT_SIGTIMEDWAIT:
		return call.Args[2] == 0
	case unix.SYS_IO_GETEVENTS:
		return call.Args[4] == 0
	}
	return call.Number == unix.SYS_SEMOP
}
