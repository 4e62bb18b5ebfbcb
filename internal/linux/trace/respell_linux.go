package trace

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// Only a process itself can change its directory or start a program, and a listener cannot change a call's
// arguments. So where the kernel would not find a path, the call is ended and the stopped thread is made to
// map a buffer, repeat the call with the real path in it, and unmap it. Then it gets its registers back.

// Respelling is the path that a call is to be repeated with and, for an exec of a script, the command line.
type Respelling struct {
	PathArg int
	Path    string
	ArgvArg int
	Argv    []string // nil keeps the caller's
}

// respelledCall is a thread that is mapping the buffer, repeating its call or unmapping the buffer.
// The thread has all its signals blocked meanwhile.
type respelledCall struct {
	Respelling
	tid      int
	original trap.Syscall
	resume   uint64 // the address after its system call instruction

	saved  Registers
	mask   uint64
	buffer buffer

	current   trap.Syscall
	then      func(result int64) // takes the current call's result; nil before the first stop
	isEntered bool
}

// CanRespell reports false for a thread that a debugger traces.
func (t *Tracer) CanRespell(tid int) bool {
	t.Start()
	tracer := tracerOf(tid)
	return tracer == 0 || tracer == t.thread
}

// Respell answers an allowed call by having it repeated.
func (t *Tracer) Respell(c *trap.Call, with Respelling) (err error) {
	t.do(func() {
		if err = t.attach(c); err == nil {
			err = t.beginRespelled(c, with)
		}
	})
	return err
}

// IsRespelled reports, once, whether a call is the repetition of a call that was allowed. The new path is
// in the caller's memory, so it is open to the same race as any path that is left to the kernel.
func (t *Tracer) IsRespelled(c *trap.Call) bool {
	return t.repeating.CompareAndDelete(c.Thread(), trap.Syscall{Number: int(c.Number), Args: c.Args})
}

func (t *Tracer) beginRespelled(c *trap.Call, with Respelling) error {
	tid := c.Thread()
	v := t.nextStop(tid)
	if v.respelled != nil {
		return unix.EBUSY // another thread has changed the code under it
	}
	// The thread stops for this interrupt before it sees the answer.
	_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0)
	if !c.Listener.Return(c.ID, 0, unix.EINTR) {
		return unix.ESRCH
	}
	original := trap.Syscall{Number: int(c.Number), Args: c.Args}
	v.respelled = &respelledCall{Respelling: with, tid: tid, original: original, resume: c.Resume}
	return nil
}

// advance handles a stop during a respelled call. A ptrace request fails only if the thread has been killed.
func (t *Tracer) advance(d *respelledCall, event int, sig unix.Signal) {
	switch {
	case d.then == nil:
		t.mapBuffer(d)
	case event == 0 && sig == SyscallStop:
		d.isEntered = !d.isEntered
		if d.isEntered {
			_ = ptrace(unix.PTRACE_SYSCALL, d.tid, 0)
		} else {
			t.takeResult(d)
		}
	case event != 0:
		_ = ptrace(unix.PTRACE_SYSCALL, d.tid, 0) // job control has its turn afterwards
	case sig == unix.SIGSTOP:
		_ = ptrace(unix.PTRACE_SYSCALL, d.tid, uintptr(sig))
	default:
		t.endRespelled(d, -int64(unix.EFAULT), sig) // a fault, which no signal mask blocks
	}
}

func (t *Tracer) mapBuffer(d *respelledCall) {
	_ = d.saved.Load(d.tid)
	d.mask = exchangeMask(d.tid, ^uint64(0))
	size := d.size()
	if spare, found := t.spares.take(d.tid, size); found {
		t.repeat(d, spare)
		return
	}
	const protection, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	const noFile = ^uint64(0)
	mmap := trap.Syscall{Number: unix.SYS_MMAP, Args: [6]uint64{0, size, protection, flags, noFile}}
	d.call(mmap, func(address int64) {
		if address < 0 {
			t.endRespelled(d, address, 0)
		} else {
			t.repeat(d, buffer{uint64(address), size, rand.Uint64()})
		}
	})
}

func (t *Tracer) repeat(d *respelledCall, in buffer) {
	d.buffer = in
	call := in.fill(d.tid, d.original, d.Respelling)
	t.repeating.Store(d.tid, call)
	d.call(call, func(result int64) {
		munmap := trap.Syscall{Number: unix.SYS_MUNMAP, Args: [6]uint64{in.address, in.size}}
		d.call(munmap, func(int64) { t.endRespelled(d, result, 0) })
	})
}

// call runs the thread's own system call instruction once more.
func (d *respelledCall) call(call trap.Syscall, then func(result int64)) {
	d.current, d.then = call, then
	d.saved.runCall(d.tid, d.resume, call)
}

func (t *Tracer) takeResult(d *respelledCall) {
	var r Registers
	_ = r.Load(d.tid)
	result := int64(r.Result())
	if isRestart(unix.Errno(-result)) {
		if d.current.Number == d.original.Number {
			t.repeating.Store(d.tid, d.current)
		}
		d.call(d.current, d.then)
		return
	}
	t.repeating.Delete(d.tid)
	d.then(result)
}

// endRespelled returns from the original call. The thread stops once more, and is then treated as any other.
func (t *Tracer) endRespelled(d *respelledCall, result int64, deliver unix.Signal) {
	t.repeating.Delete(d.tid)
	t.pending[d.tid].respelled = nil
	d.saved.SetPC(d.resume)
	d.saved.setResult(uint64(result))
	_ = d.saved.Store(d.tid)
	exchangeMask(d.tid, d.mask)
	_ = ptrace(unix.PTRACE_INTERRUPT, d.tid, 0)
	_ = ptrace(unix.PTRACE_CONT, d.tid, uintptr(deliver))
}

const wordSize = 8

// buffer is memory that was mapped in a caller.
// It holds a random token, the pointers of a command line, the path and the arguments.
type buffer struct {
	address, size uint64
	token         uint64
}

func (r Respelling) size() uint64 {
	size := 2*wordSize + len(r.Path) + 1
	for _, arg := range r.Argv {
		size += wordSize + len(arg) + 1
	}
	page := os.Getpagesize()
	return uint64((size + page - 1) / page * page)
}

// fill returns the call that uses the buffer. If the buffer cannot be written, the call finds no path and fails.
func (b buffer) fill(tid int, call trap.Syscall, with Respelling) trap.Syscall {
	textsAt := b.address + uint64(len(with.Argv)+2)*wordSize
	words, texts := []uint64{b.token}, append([]byte(with.Path), 0)
	for _, arg := range with.Argv {
		words = append(words, textsAt+uint64(len(texts)))
		texts = append(append(texts, arg...), 0)
	}
	pointers, _ := binary.Append(nil, binary.NativeEndian, append(words, 0)) // words always encode
	_ = filter.Memory(tid).Write(b.address, append(pointers, texts...))
	call.Args[with.PathArg] = textsAt
	if with.Argv != nil {
		call.Args[with.ArgvArg] = b.address + wordSize
	}
	return call
}

// spares are the buffers of recent execs. After a vfork such a buffer stays in the parent, where
// nothing can unmap it. So the parent's next child uses it again, and knows it by its token.
type spares []buffer

const maxSpares = 64

func (s *spares) add(b buffer) { *s = append((*s)[max(0, len(*s)+1-maxSpares):], b) }

func (s *spares) take(tid int, size uint64) (b buffer, found bool) {
	for i, b := range slices.Backward(*s) {
		var token uint64
		if b.size >= size && filter.Memory(tid).Read(b.address, filter.Bytes(&token)) == nil && token == b.token {
			*s = slices.Delete(*s, i, i+1)
			return b, true
		}
	}
	return b, false
}
