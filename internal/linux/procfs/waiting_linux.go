package procfs

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLooks bounds the wait for a thread to fall asleep, which it does just after it has sent its request.
const maxLooks = 200

// WaitingCall returns the system call in which a thread waits for this process.
func WaitingCall(tid int) (number int, args [6]uint64, isWaiting bool) {
	text, _ := Read(tid, "syscall")
	for looks := 1; strings.HasPrefix(text, "running") && looks < maxLooks; looks++ {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(looks) * 1000}, nil) // it may need this very processor
		text, _ = Read(tid, "syscall")
	}
	_, err := fmt.Sscan(text, &number, &args[0], &args[1], &args[2], &args[3], &args[4], &args[5])
	return number, args, err == nil
}
