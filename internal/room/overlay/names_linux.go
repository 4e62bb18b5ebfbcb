package overlay

import (
	"encoding/binary"
	"path"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// The kernel knows a file in a private directory by its real path. This file has the calls that would give that path.

// maxSpellings bounds the sockets whose paths are remembered.
const maxSpellings = 16384

// keepNames has a session with private directories told the paths that its programs use.
func keepNames(s *session.Session) {
	hooks := seccomp.HooksOf(s)
	hooks.Amend, hooks.Calls = amend, append(hooks.Calls, addCalls)
}

func addCalls(source *seccomp.Source) {
	if !source.Server().Plan.Traps.Names {
		return
	}
	byInode, _ := lru.New[uint64, string](maxSpellings) // only a size below one fails
	bound := spellings{byInode}
	source.Network().OnMappedBind = bound.note
	source.Server().Table.Trap(unix.SYS_GETSOCKNAME, "getsockname", bound.getsockname)
	source.Trap(unix.SYS_GETCWD, "getcwd", getcwd)
}

func getcwd(c *trap.Call) error {
	onHost, err := procfs.DescriptorPath(c.Thread(), unix.AT_FDCWD)
	if err != nil || c.Session.Policy.Name(onHost) == onHost {
		return c.Reply(trap.PassOn)
	}
	dir := &c.Object
	if c.View().Descriptor(dir, unix.AT_FDCWD) != nil || dir.Unlinked {
		return c.Reply(trap.PassOn) // the directory has been removed
	}
	name := c.Session.Policy.Name(dir.Path)
	if uint64(len(name)) >= c.Args[1] {
		return unix.ERANGE
	}
	c.Repeatable = true
	text := append([]byte(name), 0)
	return c.Reply(c.AsCaller(func() trap.Reply { return trap.Result(len(text), c.Write(0, text)) }))
}

// amend is the hook seccomp.Hooks.Amend.
func amend(op *operation.Op) {
	if op.Form == operation.Opening {
		noteShadowed(op)
		return
	}
	// One of a process's links, such as cwd, may lead into a private directory.
	target, err := procfs.Readlink(op.Object.Handle(), "")
	op.IsSupplied = err == nil && op.Session.Policy.Name(target) != target
}

// noteShadowed turns a read that finds nothing in a private directory into a read of the host's file by that name, if
// the file exists and is hidden. The read fails alike, but is reported with the grant that would show the file through.
func noteShadowed(op *operation.Op) {
	o, p := &op.Object, op.Session.Policy
	name := p.Name(o.Path)
	if !o.Redirected || o.Missing != unix.ENOENT || name == o.Path || path.Base(name) != path.Base(o.Requested) {
		return
	}
	if st, err := resolve.Lstat(name); err == nil && st.Is(unix.S_IFREG) && !p.Reach(name).Visible() {
		op.Event.Object = resolve.Known(name, st)
		op.Event.Object.Requested = o.Requested
	}
}

// spellings are the paths that programs gave to the sockets that they bound in a private directory.
// The kernel knows another path, and programs publish what getsockname gives.
type spellings struct{ byInode *lru.Cache[uint64, string] }

func (t spellings) note(socket int, spelling string) {
	st, _ := resolve.Fstat(socket)
	t.byInode.Add(st.ID.Ino, spelling)
}

func (t spellings) of(tid, fd int) string {
	if t.byInode.Len() == 0 {
		return ""
	}
	name, _ := procfs.DescriptorPath(tid, fd)
	inode, _ := procfs.SocketInode(name)
	spelling, _ := t.byInode.Peek(inode)
	return spelling
}

func (t spellings) getsockname(c *trap.Call) error {
	spelling := t.of(c.Thread(), c.Int(0))
	if spelling == "" {
		return c.Reply(trap.PassOn)
	}
	var capacity int32
	if err := c.Read(2, filter.Bytes(&capacity)); err != nil {
		return err
	} else if capacity < 0 {
		return unix.EINVAL
	}
	address := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), spelling+"\x00"...)
	size := int32(len(address))
	c.Repeatable = true
	return c.Reply(c.AsCaller(func() trap.Reply {
		if err := c.Write(1, address[:min(capacity, size)]); err != nil {
			return trap.Failure(err)
		}
		return trap.Done(c.Write(2, filter.Bytes(&size)))
	}))
}
