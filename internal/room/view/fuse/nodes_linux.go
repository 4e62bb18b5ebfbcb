package fuse

import (
	"hash/fnv"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// key tells nodes apart. A file that is replaced gets a new node, and the kernel then drops
// whatever was mounted on the old one. A directory keeps its node, and the mounts beneath it.
type key struct {
	path, target string
	kind         uint32
	dev, ino     uint64
}

func keyOf(name string, e *Entry) key {
	k := key{path: name, target: e.Target, kind: e.Stat.Mode & unix.S_IFMT}
	if k.kind != unix.S_IFDIR {
		k.dev, k.ino = e.Stat.Dev, e.Stat.Ino
	}
	return k
}

// node is a file that the kernel remembers.
type node struct {
	key
	id      uint64
	entry   Entry
	lookups uint64 // that the kernel has not yet forgotten
}

type nodes struct {
	byID   map[uint64]*node
	byKey  map[key]*node
	lastID uint64
}

func newNodes() nodes {
	all := nodes{byID: map[uint64]*node{}, byKey: map[key]*node{}}
	all.remember("/", Entry{Stat: unix.Stat_t{Mode: unix.S_IFDIR | 0o755}})
	return all
}

func (all *nodes) remember(name string, e Entry) *node {
	k := keyOf(name, &e)
	n := all.byKey[k]
	if n == nil {
		all.lastID++
		n = &node{key: k, id: all.lastID}
		all.byID[n.id], all.byKey[k] = n, n
	}
	n.entry = e
	n.lookups++
	return n
}

func (all *nodes) forget(id, lookups uint64) {
	n := all.byID[id]
	if n == nil || id == rootNode {
		return
	}
	n.lookups -= min(lookups, n.lookups)
	if n.lookups == 0 {
		delete(all.byID, id)
		delete(all.byKey, n.key)
	}
}

func (n *node) child(name string) (string, error) {
	switch {
	case n.kind != unix.S_IFDIR:
		return "", unix.ENOTDIR
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
		return "", unix.EINVAL
	case len(name) > unix.NAME_MAX || len(n.path)+len(name) >= unix.PathMax-1:
		return "", unix.ENAMETOOLONG
	}
	return path.Join(n.path, name), nil
}

func (n *node) life() uint64 {
	if n.entry.IsFixed {
		return forEver
	}
	return 0
}

// number returns an inode number that tells apart the files of several filesystems. Git's index stores the lower half
// of the host's number, so that half is kept.
func (n *node) number() uint64 {
	hash := fnv.New64a()
	if n.ino == 0 {
		_, _ = hash.Write([]byte(n.path))
		return hash.Sum64()>>1 | 1
	}
	_, _ = hash.Write(encode(nil, n.dev))
	return n.ino ^ hash.Sum64()>>33<<32
}

func (n *node) attributes() attributes {
	st := &n.entry.Stat
	return attributes{
		Ino: n.number(), Size: uint64(st.Size), Blocks: uint64(st.Blocks),
		Accessed: st.Atim.Sec, Modified: st.Mtim.Sec, Changed: st.Ctim.Sec,
		AccessedNano: uint32(st.Atim.Nsec), ModifiedNano: uint32(st.Mtim.Nsec), ChangedNano: uint32(st.Ctim.Nsec),
		Mode: st.Mode, UID: st.Uid, GID: st.Gid, Device: uint32(st.Rdev), Links: max(1, uint32(st.Nlink)),
	}
}
