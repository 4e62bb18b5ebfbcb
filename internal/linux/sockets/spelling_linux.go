package sockets

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// spellings are the paths that programs gave to the sockets that they bound in a private directory.
// The kernel knows another path, and programs publish what getsockname gives.
type spellings struct {
	mu      sync.Mutex
	byInode *simplelru.LRU[uint64, string]
}

func (t *spellings) note(s socket, spelling string) {
	st, _ := resolve.Fstat(s.fd)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byInode.Add(st.ID.Ino, spelling)
}

func (t *spellings) of(tid, fd int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byInode.Len() == 0 {
		return ""
	}
	name, _ := procfs.DescriptorPath(tid, fd)
	inode, _ := procfs.SocketInode(name)
	spelling, _ := t.byInode.Peek(inode)
	return spelling
}

func getsockname(c call) error {
	spelling := c.net.spellings.of(c.Thread(), c.Int(0))
	if spelling == "" {
		return c.Reply(trap.PassOn)
	}
	var room int32
	if err := c.Read(2, filter.Bytes(&room)); err != nil {
		return err
	} else if room < 0 {
		return unix.EINVAL
	}
	raw := append(unixAddress(spelling), 0)
	size := int32(len(raw))
	c.Repeatable = true
	return c.Reply(c.AsCaller(func() trap.Reply {
		if err := c.Write(1, raw[:min(room, size)]); err != nil {
			return trap.Failure(err)
		}
		return trap.Done(c.Write(2, filter.Bytes(&size)))
	}))
}
