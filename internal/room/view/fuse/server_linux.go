// Package fuse serves a read-only filesystem to the kernel.
// It knows the protocol, and leaves what there is and who may see it to a Tree.
package fuse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
)

const (
	// maxRequest is the least buffer that the kernel accepts.
	maxRequest = 8192
	maxRead    = 128 << 10
	// forEver is how long the kernel may keep a fixed entry, in seconds.
	forEver = 1 << 30

	// Requests are served one at a time. If a request hangs on a dead mount, a new goroutine takes over, and the
	// request is failed later.
	takeOverAfter = 100 * time.Millisecond
	failAfter     = 5 * time.Second
	idAt          = 8 // the offset of the id in a request and in a reply
)

// Tree is the filesystem. Its paths are absolute, and each method is told which thread is asking.
type Tree interface {
	// Lookup is for a thread that is walking a path.
	Lookup(tid int, path string) (Entry, error)
	// Describe is for a thread that has found the file already. After an error the thread gets the last known entry.
	Describe(tid int, path string) (Entry, error)
	// Open returns a descriptor for reading the file, or listing the directory.
	Open(tid int, path string) (fd int, err error)
}

type Entry struct {
	Stat   unix.Stat_t
	Target string // of a symlink
	// IsFixed lets the kernel keep the entry, and show it to anyone without asking again.
	IsFixed bool
	// IsVolatile says that the file's size tells nothing, or that its text depends on the reader.
	IsVolatile bool
}

// Server keeps what the kernel has been told of a tree.
type Server struct {
	tree    Tree
	budget  Budget
	request [maxRequest]byte

	// mu guards nodes and files. It is released around each call of the tree, so the tree's locks never nest in it.
	mu    sync.Mutex
	nodes nodes
	files map[uint64]bool // the descriptors that are open for callers
}

// Budget counts the files that a server keeps open. See descriptors.Use.
type Budget interface {
	Take(count int) error
	Release(count int)
}

func New(tree Tree, budget Budget) *Server {
	return &Server{tree: tree, nodes: newNodes(), files: map[uint64]bool{}, budget: budget}
}

// Rescue returns a reply that fails a request, without the request's id at its end, and where the id of the latest
// request is kept. Not even SIGKILL ends the wait for a request that has been read, so a process that shares this
// one's memory must stand ready to answer it. The kernel repeats a lookup that fails in this way.
func (s *Server) Rescue() (reply []byte, latest *[8]byte) {
	return encodeReply(0, nil, unix.ESTALE)[:idAt], (*[8]byte)(s.request[idAt:])
}

// Serve answers requests until the filesystem is gone. It blocks in read, since Go's poller can be milliseconds late.
func (s *Server) Serve(device *os.File) {
	for {
		n, err := blocking.Call(func() (int, error) { return device.Read(s.request[:]) })
		if err != nil {
			break
		}
		request := bytes.Clone(s.request[:n])
		takeOver := time.AfterFunc(takeOverAfter, func() {
			failure := encodeReply(binary.NativeEndian.Uint64(request[idAt:]), nil, unix.ESTALE)
			time.AfterFunc(failAfter, func() { _, _ = device.Write(failure) })
			s.Serve(device)
		})
		if reply := s.answer(request); reply != nil {
			if _, err := device.Write(reply); err != nil { // the kernel takes no second reply
				s.takeBack(request, reply)
			}
		}
		if !takeOver.Stop() {
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for fd := range s.files {
		_ = unix.Close(int(fd))
	}
}

// unlocked releases s.mu, which the caller holds, around a function that may wait for the host's files.
func unlocked[T any](s *Server, wait func() (T, error)) (T, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return wait()
}

// answer returns nil for a request that takes no reply.
func (s *Server) answer(request []byte) []byte {
	var h requestHeader
	size, err := binary.Decode(request, binary.NativeEndian, &h)
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	body := request[size:]
	if h.Op == opForget || h.Op == opBatchForget {
		s.forget(h, body)
		return nil
	}
	reply, err := s.serve(h, body)
	return encodeReply(h.Unique, reply, err)
}

func encodeReply(unique uint64, body any, err error) []byte {
	h := replyHeader{Size: uint32(binary.Size(replyHeader{})), Unique: unique}
	if errno := unix.EIO; err != nil {
		errors.As(err, &errno)
		h.Error, body = -int32(errno), nil
	}
	if body == nil {
		return encode(nil, h)
	}
	h.Size += uint32(binary.Size(body))
	return encode(encode(make([]byte, 0, h.Size), h), body)
}

func encode(to []byte, value any) []byte {
	to, _ = binary.Append(to, binary.NativeEndian, value) // every value has a fixed size
	return to
}

// serve answers a request that takes a reply. The caller holds s.mu.
func (s *Server) serve(h requestHeader, body []byte) (any, error) {
	switch h.Op {
	case opInit:
		reply := initReply{Major: majorVersion, Minor: minorVersion, Flags: parallelLookups | cacheSymlinks}
		reply.MaxReadahead, reply.MaxWrite = maxRead, 4096
		return reply, nil
	case opStatfs:
		return statfsReply{BlockSize: 4096, MaxName: unix.NAME_MAX}, nil
	case opRead, opReaddir, opRelease, opReleasedir:
		return s.useFile(h.Op, body)
	}
	n, tid := s.nodes.byID[h.Node], int(h.Thread)
	switch {
	case h.Op != opLookup && h.Op != opGetattr && h.Op != opReadlink && h.Op != opOpen && h.Op != opOpendir:
		return nil, unix.ENOSYS
	case n == nil:
		return nil, unix.ESTALE
	case h.Op == opLookup:
		name, _, _ := bytes.Cut(body, []byte{0})
		return s.lookup(tid, n, string(name))
	case h.Op == opGetattr:
		e, err := unlocked(s, func() (Entry, error) { return s.tree.Describe(tid, n.path) })
		if err == nil && keyOf(n.path, &e) == n.key {
			n.entry = e
		}
		return attributesReply{Life: n.life(), Attributes: n.attributes()}, nil
	case h.Op == opReadlink:
		return []byte(n.entry.Target), nil
	}
	return s.open(tid, n)
}

func (s *Server) lookup(tid int, dir *node, name string) (any, error) {
	path, err := dir.child(name)
	if err != nil {
		return nil, err
	}
	e, err := unlocked(s, func() (Entry, error) { return s.tree.Lookup(tid, path) })
	if err != nil {
		return nil, err
	}
	n := s.nodes.remember(path, e)
	return entryReply{Node: n.id, EntryLife: n.life(), AttributesLife: n.life(), Attributes: n.attributes()}, nil
}

func (s *Server) forget(h requestHeader, body []byte) {
	const countSize = 8
	if len(body) < countSize {
		return
	} else if h.Op == opForget {
		s.nodes.forget(h.Node, binary.NativeEndian.Uint64(body))
		return
	}
	all := make([]forgetRequest, (len(body)-countSize)/binary.Size(forgetRequest{}))
	_, _ = binary.Decode(body[countSize:], binary.NativeEndian, all)
	for _, one := range all {
		s.nodes.forget(one.Node, one.Lookups)
	}
}
