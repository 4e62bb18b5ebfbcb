package fuse

import (
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// directory is a Tree of real files. It fails the test if it is asked about a path that is not clean.
type directory struct {
	testing.TB
	path string
	// hung is waited for by a lookup of that name.
	hung chan struct{}
}

func newDirectory(tb testing.TB) directory {
	d := directory{tb, tb.TempDir(), make(chan struct{})}
	require.NoError(tb, os.WriteFile(d.path+"/file", []byte("contents"), 0o644))
	require.NoError(tb, os.Mkdir(d.path+"/dir", 0o755))
	require.NoError(tb, os.Symlink("file", d.path+"/link"))
	return d
}

func (d directory) Describe(_ int, name string) (e Entry, err error) {
	require.True(d, path.IsAbs(name) && path.Clean(name) == name, "%q", name)
	e.Target, _ = os.Readlink(d.path + name)
	return e, unix.Lstat(d.path+name, &e.Stat)
}

func (d directory) Lookup(tid int, name string) (Entry, error) {
	if name == "/hung" {
		<-d.hung
	}
	return d.Describe(tid, name)
}

func (d directory) Open(_ int, name string) (int, error) {
	return unix.Open(d.path+name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func request(unique uint64, op uint32, node uint64, body any) []byte {
	if name, isName := body.(string); isName {
		body = []byte(name + "\x00")
	}
	h := requestHeader{Op: op, Unique: unique, Node: node}
	h.Size = uint32(binary.Size(h) + binary.Size(body))
	return encode(encode(nil, h), body)
}

func split(tb testing.TB, reply []byte) (replyHeader, []byte) {
	var h replyHeader
	size, err := binary.Decode(reply, binary.NativeEndian, &h)
	require.NoError(tb, err)
	require.Len(tb, reply, int(h.Size))
	return h, reply[size:]
}

type client struct {
	*testing.T
	*Server
}

func (c client) ask(op uint32, node uint64, body any) ([]byte, unix.Errno) {
	h, reply := split(c, c.answer(request(1, op, node, body)))
	return reply, unix.Errno(-h.Error)
}

func decoded[T any](c client, op uint32, node uint64, body any) (value T) {
	reply, errno := c.ask(op, node, body)
	require.Zero(c, errno)
	_, err := binary.Decode(reply, binary.NativeEndian, &value)
	require.NoError(c, err)
	return value
}

func (c client) find(name string) uint64 {
	return decoded[entryReply](c, opLookup, rootNode, name).Node
}

func (c client) refusal(op uint32, node uint64, body any) unix.Errno {
	_, errno := c.ask(op, node, body)
	return errno
}

func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	sizes := []int{
		binary.Size(requestHeader{}), binary.Size(replyHeader{}), binary.Size(initReply{}), binary.Size(entryReply{}),
		binary.Size(attributesReply{}), binary.Size(openReply{}), binary.Size(statfsReply{}),
		binary.Size(directoryEntry{}),
	}
	assert.Equal(t, []int{40, 16, 64, 128, 104, 16, 80, 24}, sizes)
}

type budget struct{ left int }

func (b *budget) Take(count int) error {
	if b.left < count {
		return unix.EMFILE
	}
	b.left -= count
	return nil
}

func (b *budget) Release(count int) { b.left += count }

func TestFileIsReadOnlyWhileItIsOpen(t *testing.T) {
	c := client{t, New(newDirectory(t), &budget{1})}
	file := c.find("file")
	open := decoded[openReply](c, opOpen, file, "").File
	text, _ := c.ask(opRead, file, fileRequest{open, 3, 4})
	assert.Equal(t, "tent", string(text))
	assert.Equal(t, unix.ENFILE, c.refusal(opOpen, file, ""))
	assert.Zero(t, c.refusal(opRelease, file, fileRequest{File: open}))
	for _, fd := range []uint64{open, uint64(os.Stdin.Fd())} {
		assert.Equal(t, unix.EBADF, c.refusal(opRead, file, fileRequest{fd, 0, 4}))
	}
	target, _ := c.ask(opReadlink, c.find("link"), "")
	assert.Equal(t, "file", string(target))
}

func TestListingGoesOnWhereItLeftOff(t *testing.T) {
	d, want := newDirectory(t), []string{".", ".."}
	for i := range 200 {
		want = append(want, fmt.Sprint(strings.Repeat("n", i), i))
		require.NoError(t, os.WriteFile(d.path+"/dir/"+want[len(want)-1], nil, 0o644))
	}
	c := client{t, New(d, &budget{1})}
	next, got := fileRequest{File: decoded[openReply](c, opOpendir, c.find("dir"), "").File, Size: 512}, []string{}
	for page, _ := c.ask(opReaddir, 0, next); len(page) > 0; page, _ = c.ask(opReaddir, 0, next) {
		for require.LessOrEqual(t, len(page), int(next.Size)); len(page) > 0; {
			var e directoryEntry
			nameAt, _ := binary.Decode(page, binary.NativeEndian, &e)
			got, next.Offset = append(got, string(page[nameAt:][:e.NameSize])), int64(e.Next)
			page = page[(nameAt+int(e.NameSize)+7)&^7:]
		}
	}
	assert.ElementsMatch(t, want, got)
	assert.Zero(t, c.refusal(opReleasedir, 0, next))
}

func TestReplacedFileIsANewNodeAndAReplacedDirectoryIsNot(t *testing.T) {
	d := newDirectory(t)
	c := client{t, New(d, &budget{1})}
	file, dir := c.find("file"), c.find("dir")
	for _, name := range []string{"/file", "/dir"} {
		require.NoError(t, os.Rename(d.path+name, d.path+name+".old"))
	}
	require.NoError(t, os.WriteFile(d.path+"/file", nil, 0o644))
	require.NoError(t, os.Mkdir(d.path+"/dir", 0o755))
	assert.NotEqual(t, file, c.find("file"))
	assert.Equal(t, dir, c.find("dir"))
	assert.Equal(t, unix.ESTALE, c.refusal(opOpen, file, ""))

	for _, stillKnown := range []bool{true, false} {
		assert.Nil(t, c.answer(request(1, opForget, dir, uint64(1))))
		assert.Equal(t, stillKnown, c.refusal(opGetattr, dir, "") == 0)
	}
}

func TestRequestThatHangsIsPassedOver(t *testing.T) {
	d := newDirectory(t)
	defer close(d.hung)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	kernel := os.NewFile(uintptr(ends[0]), "kernel")
	defer kernel.Close()
	go New(d, &budget{1}).Serve(os.NewFile(uintptr(ends[1]), "device"))
	for unique, name := range []string{"hung", "file"} {
		_, err := kernel.Write(request(uint64(unique), opLookup, rootNode, name))
		require.NoError(t, err)
	}
	for _, want := range []replyHeader{{144, 0, 1}, {16, -int32(unix.ESTALE), 0}} {
		reply := make([]byte, 1024)
		n, err := kernel.Read(reply)
		require.NoError(t, err)
		got, _ := split(t, reply[:n])
		assert.Equal(t, want, got)
	}
}

// FuzzRequests sends a series of requests, each after its length. The descriptor of the latest open is put in each
// request that has room for it.
func FuzzRequests(f *testing.F) {
	series := func(requests ...[]byte) (all []byte) {
		for _, r := range requests {
			all = append(append(all, byte(len(r))), r...)
		}
		return all
	}
	use := fileRequest{Size: 4096}
	f.Add(series(request(1, opInit, 0, ""), request(2, opLookup, 1, "file"), request(3, opOpen, 2, ""),
		request(4, opRead, 2, use), request(5, opRelease, 2, use)))
	f.Add(series(request(1, opOpendir, 1, ""), request(2, opReaddir, 1, use),
		request(3, opReaddir, 1, fileRequest{Offset: -1, Size: 1}), request(4, opStatfs, 1, "")))
	f.Add(series(request(1, opLookup, 1, "link"), request(2, opReadlink, 2, ""), request(3, opLookup, 2, "x"),
		request(4, opBatchForget, 0, []uint64{9, 2, 5, 1, 1})))
	f.Add(series(request(1, opLookup, 1, ".."), request(2, opLookup, 1, "dir/../.."), request(3, opGetattr, 1, ""),
		request(4, 16, 1, "written")))
	d := newDirectory(f)
	close(d.hung)
	f.Fuzz(func(t *testing.T, input []byte) {
		const maxFiles, bodyAt = 4, 40
		d.TB = t
		s := New(d, &budget{maxFiles})
		for len(input) > 0 {
			size := min(int(input[0]), len(input)-1)
			one := append([]byte{}, input[1:1+size]...)
			input = input[1+size:]
			for fd := range s.files {
				if size >= bodyAt+8 && one[bodyAt] == 0 {
					binary.NativeEndian.PutUint64(one[bodyAt:], fd)
				}
			}
			if reply := s.answer(one); reply != nil {
				h, body := split(t, reply)
				require.Equal(t, binary.NativeEndian.Uint64(one[idAt:]), h.Unique)
				isErrno := h.Error < 0 && h.Error > -512
				require.True(t, h.Error == 0 && len(body) <= maxRead || isErrno && len(body) == 0, "%+v", h)
			}
			require.LessOrEqual(t, len(s.files), maxFiles)
			require.Len(t, s.nodes.byKey, len(s.nodes.byID))
			require.Contains(t, s.nodes.byID, uint64(rootNode))
		}
		for fd := range s.files {
			require.NoError(t, unix.Close(int(fd)))
		}
	})
}
