package seccomp

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/trap"
)

// System V objects are named by number, machine-wide. The supervisor makes each
// one itself, without a key, and keeps the session's keys in a table of its own.

// ipcKind is one of the three kinds, by the numbers of its system calls.
type ipcKind struct{ get, control uintptr }

var (
	sharedSegments = ipcKind{unix.SYS_SHMGET, unix.SYS_SHMCTL}
	semaphores     = ipcKind{unix.SYS_SEMGET, unix.SYS_SEMCTL}
	messageQueues  = ipcKind{unix.SYS_MSGGET, unix.SYS_MSGCTL}
)

type ipcObject struct {
	kind ipcKind
	id   int
}

func (o ipcObject) remove() {
	// Its maker may always remove it, so this fails only if it is gone already.
	_, _, _ = unix.Syscall6(o.kind.control, uintptr(o.id), unix.IPC_RMID, unix.IPC_RMID, 0, 0, 0)
}

// getIPC handles shmget, semget and msgget, whose last argument is flags.
func getIPC(kind ipcKind, flagsArg int) handler {
	return func(c *call) error {
		key, flags, b := int32(c.Args[0]), c.Int(flagsArg), c.sandbox
		return c.Reply(c.AsCaller(func() trap.Reply {
			b.mu.Lock()
			defer b.mu.Unlock()
			if key != unix.IPC_PRIVATE {
				for object, objectKey := range b.ipc {
					if object.kind != kind || objectKey != key {
						continue
					}
					if flags&(unix.IPC_CREAT|unix.IPC_EXCL) == unix.IPC_CREAT|unix.IPC_EXCL {
						return trap.Failure(unix.EEXIST)
					}
					return trap.Result(object.id, nil)
				}
				if flags&unix.IPC_CREAT == 0 {
					return trap.Failure(unix.ENOENT)
				}
			}
			id, _, errno := unix.Syscall(kind.get, unix.IPC_PRIVATE, uintptr(c.Args[1]), uintptr(c.Args[2]))
			if errno != 0 {
				return trap.Failure(errno)
			}
			b.ipc[ipcObject{kind, int(id)}] = key
			return trap.Result(int(id), nil)
		}))
	}
}

// useIPC handles a call on an object. commandArg is set for the control calls.
func useIPC(kind ipcKind, commandArg int) handler {
	return func(c *call) error {
		object, b := ipcObject{kind, c.Int(0)}, c.sandbox
		command := absent
		if commandArg != absent {
			command = c.Int(commandArg)
		}
		if command == unix.IPC_RMID && !c.StillWaits() {
			return unix.ESRCH
		}
		b.mu.Lock()
		_, own := b.ipc[object]
		if own && command == unix.IPC_RMID {
			// Removed here, so that an object is forgotten only once it is gone.
			object.remove()
			delete(b.ipc, object)
			b.mu.Unlock()
			return c.Reply(trap.Done(nil))
		}
		b.mu.Unlock()
		if own && !takesIndex(kind, command&0xff) {
			if c.Number == unix.SYS_MSGSND && c.Int(3)&unix.IPC_NOWAIT == 0 || c.Number == unix.SYS_MSGRCV && c.Int(4)&unix.IPC_NOWAIT == 0 {
				c.MayBlock()
			}
			return c.Reply(trap.PassOn)
		}
		c.Event.Target, c.Event.Refusal = "System V object "+strconv.Itoa(object.id), "the object is outside the session"
		return c.Authorize(esauth.Unknown, nil)
	}
}

// takesIndex reports whether a control command reads its first argument as a
// slot in the machine's table, and not as an id.
func takesIndex(kind ipcKind, command int) bool {
	stat := map[ipcKind]int{sharedSegments: 13, semaphores: 18, messageQueues: 11}[kind]
	return command == stat || command == stat+2
}
