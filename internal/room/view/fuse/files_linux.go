package fuse

import (
	"bytes"
	"encoding/binary"
	"io"

	"golang.org/x/sys/unix"
)

// open serves opOpen and opOpendir. The caller holds s.mu.
func (s *Server) open(tid int, n *node) (any, error) {
	if s.budget.Take(1) != nil {
		return nil, unix.ENFILE
	}
	isVolatile := n.entry.IsVolatile
	fd, err := unlocked(s, func() (int, error) {
		fd, err := s.tree.Open(tid, n.path)
		if err != nil || isVolatile {
			return fd, err
		}
		var now Entry
		if unix.Fstat(fd, &now.Stat) != nil || keyOf(n.path, &now) != n.key {
			// The file has been replaced since the lookup, and its pages must not be cached as the old file's.
			_ = unix.Close(fd)
			return -1, unix.ESTALE
		}
		return fd, nil
	})
	if err != nil {
		s.budget.Release(1)
		return nil, err
	}
	reply := openReply{File: uint64(fd), Flags: noFlush}
	if isVolatile {
		reply.Flags |= directIO
	}
	s.files[reply.File] = true
	return reply, nil
}

// takeBack releases a file that was opened for a request which had been failed meanwhile.
func (s *Server) takeBack(request, reply []byte) {
	var h requestHeader
	_, _ = binary.Decode(request, binary.NativeEndian, &h)
	if body := reply[binary.Size(replyHeader{}):]; (h.Op == opOpen || h.Op == opOpendir) && len(body) > 0 {
		h.Op = opRelease
		s.answer(encode(encode(nil, h), fileRequest{File: binary.NativeEndian.Uint64(body)}))
	}
}

// useFile reads, lists or releases an open file. The caller holds s.mu.
func (s *Server) useFile(op uint32, body []byte) (any, error) {
	var r fileRequest
	if _, err := binary.Decode(body, binary.NativeEndian, &r); err != nil || !s.files[r.File] {
		return nil, unix.EBADF
	}
	fd, size := int(r.File), int(min(r.Size, maxRead))
	switch op {
	case opRead:
		data := make([]byte, size)
		n, err := unlocked(s, func() (int, error) { return unix.Pread(fd, data, r.Offset) })
		return data[:max(n, 0)], err
	case opReaddir:
		return unlocked(s, func() ([]byte, error) { return list(fd, r.Offset, size) })
	}
	delete(s.files, r.File)
	s.budget.Release(1)
	return unlocked(s, func() (any, error) { return nil, unix.Close(fd) })
}

// list returns as many entries as fit, from an offset that an earlier entry gave.
func list(dir int, offset int64, size int) (entries []byte, err error) {
	if _, err := unix.Seek(dir, offset, io.SeekStart); err != nil {
		return nil, err
	}
	raw := make([]byte, size)
	n, err := unix.Getdents(dir, raw)
	for raw = raw[:max(n, 0)]; len(raw) > 0; {
		var e hostEntry
		nameAt, _ := binary.Decode(raw, binary.NativeEndian, &e)
		name, _, _ := bytes.Cut(raw[nameAt:e.Size], []byte{0})
		longer := append(encode(entries, directoryEntry{e.Ino, e.Next, uint32(len(name)), uint32(e.Type)}), name...)
		longer = append(longer, make([]byte, -len(longer)&7)...) // entries are aligned to 8 bytes
		if len(longer) > size {
			break
		}
		entries, raw = longer, raw[e.Size:]
	}
	return entries, err
}
