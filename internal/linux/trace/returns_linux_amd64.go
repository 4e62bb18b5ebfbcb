package trace

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/trap"
)

const sysEpollWait = unix.SYS_EPOLL_WAIT

// returns finds the call from which a stopped thread is returning. Here the registers hold all of it.
type returns struct{}

func (returns) forget(int) {}

func (returns) note(int, Registers, trap.Syscall) {}

func (returns) callOf(_ int, r *Registers) (call trap.Syscall, isReturning bool) {
	return r.call(), r.call().Number >= 0
}
