package trap

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// poller watches any number of callers' sockets with no thread. Go's own cannot be
// given them, since it takes only descriptors that do not block.
type poller struct {
	mu    sync.Mutex
	epoll int
	ready map[int32]chan struct{} // by the number of the watch; nil until the first
	next  int32
}

// watch returns a channel that is closed once a descriptor can be written or has failed.
func (p *poller) watch(fd int) (ready <-chan struct{}, cancel func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ready == nil {
		if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return nil, nil, err
		}
		p.ready = map[int32]chan struct{}{}
		go p.run()
	}
	p.next++
	number := p.next
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: number}); err != nil {
		return nil, nil, err
	}
	p.ready[number] = make(chan struct{})
	return p.ready[number], func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil)
		delete(p.ready, number)
	}, nil
}

func (p *poller) run() {
	_ = unix.SetNonblock(p.epoll, true)
	conn, _ := os.NewFile(uintptr(p.epoll), "epoll").SyscallConn() // it fails only for a nil file
	events := make([]unix.EpollEvent, 64)
	_ = conn.Read(func(uintptr) (done bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for {
			n, _ := unix.EpollWait(p.epoll, events, 0)
			if n <= 0 {
				return false
			}
			for _, event := range events[:n] {
				close(p.ready[event.Fd])
			}
		}
	})
}
