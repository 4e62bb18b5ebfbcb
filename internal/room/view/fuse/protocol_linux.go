package fuse

// The part of the kernel's protocol that is spoken here, from linux/fuse.h.

const (
	majorVersion = 7
	minorVersion = 35 // Linux 5.16
	rootNode     = 1
)

// The requests that are served. Any other is answered with ENOSYS, after which the kernel does without it.
const (
	opLookup      = 1
	opForget      = 2
	opGetattr     = 3
	opReadlink    = 5
	opOpen        = 14
	opRead        = 15
	opStatfs      = 17
	opRelease     = 18
	opInit        = 26
	opOpendir     = 27
	opReaddir     = 28
	opReleasedir  = 29
	opBatchForget = 42
)

// Flags of the reply to opInit.
const (
	parallelLookups = 1 << 18
	cacheSymlinks   = 1 << 23
)

// Flags of the reply to opOpen.
const (
	directIO = 1 << 0
	// noFlush spares close a request, and the only one that a caller cannot be killed out of.
	noFlush = 1 << 5
)

type requestHeader struct {
	Size, Op     uint32
	Unique, Node uint64
	_, _, Thread uint32
	_            uint32
}

type replyHeader struct {
	Size   uint32
	Error  int32
	Unique uint64
}

type initReply struct {
	Major, Minor, MaxReadahead, Flags uint32
	_, _                              uint16
	MaxWrite                          uint32
	_                                 [10]uint32
}

type attributes struct {
	Ino, Size, Blocks                       uint64
	Accessed, Modified, Changed             int64
	AccessedNano, ModifiedNano, ChangedNano uint32
	Mode, Links, UID, GID, Device           uint32
	_, _                                    uint32
}

type entryReply struct {
	Node, _, EntryLife, AttributesLife uint64
	_, _                               uint32
	Attributes                         attributes
}

type attributesReply struct {
	Life       uint64
	_, _       uint32
	Attributes attributes
}

type openReply struct {
	File     uint64
	Flags, _ uint32
}

// fileRequest is how a request to read, list or release starts.
type fileRequest struct {
	File   uint64
	Offset int64
	Size   uint32
}

type forgetRequest struct{ Node, Lookups uint64 }

type statfsReply struct {
	_                  [5]uint64
	BlockSize, MaxName uint32
	_                  [8]uint32
}

type directoryEntry struct {
	Ino, Next      uint64
	NameSize, Type uint32
}

// hostEntry is how an entry from getdents64 starts.
type hostEntry struct {
	Ino, Next uint64
	Size      uint16
	Type      uint8
}
