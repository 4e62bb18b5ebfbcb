package seccomp

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/trap"
)

// System V objects are named by number, machine-wide. The supervisor makes each object itself, without a key, and keeps
// the session's keys in a table of its own.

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
	// The maker of an object may always remove it, so this call fails only if the object is gone already.
	_, _, _ = unix.Syscall6(o.kind.control, uintptr(o.id), unix.IPC_RMID, unix.IPC_RMID, 0, 0, 0)
}

// getIPC handles shmget, semget and msgget, whose last argument is flags.
func getIPC(kind ipcKind, flagsArg int) handler {
	return func(c *call) error {
		key, flags, b := int32(c.Args[0]), c.Int(flagsArg), c.sandbox
		return c.Reply(c.AsCaller(func() trap.Reply {
			b.mu.Lock()
			defer b.mu.Unlock()
			switch id, exists := b.findIPC(kind, key); {
			case exists && flags&unix.IPC_CREAT != 0 && flags&unix.IPC_EXCL != 0:
				return trap.Failure(unix.EEXIST)
			case exists:
				return trap.Result(id, nil)
			case key != unix.IPC_PRIVATE && flags&unix.IPC_CREAT == 0:
				return trap.Failure(unix.ENOENT)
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

// findIPC returns the session's object that has a key. Precondition: mu is locked.
func (b *Sandbox) findIPC(kind ipcKind, key int32) (id int, exists bool) {
	for object, objectKey := range b.ipc {
		if object.kind == kind && objectKey == key && key != unix.IPC_PRIVATE {
			return object.id, true
		}
	}
	return 0, false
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
			waitsToSend := c.Number == unix.SYS_MSGSND && c.Int(3)&unix.IPC_NOWAIT == 0
			waitsToReceive := c.Number == unix.SYS_MSGRCV && c.Int(4)&unix.IPC_NOWAIT == 0
			if waitsToSend || waitsToReceive {
				c.MayBlock()
			}
			return c.Reply(trap.PassOn)
		}
		c.Event.Target = "System V object " + strconv.Itoa(object.id)
		c.Event.Refusal = "the object is outside the session"
		return c.Authorize(esauth.Unknown, nil)
	}
}

// takesIndex reports whether a control command reads its first argument as a
// slot in the machine's table, and not as an id.
func takesIndex(kind ipcKind, command int) bool {
	stat := map[ipcKind]int{sharedSegments: 13, semaphores: 18, messageQueues: 11}[kind]
	return command == stat || command == stat+2
}
