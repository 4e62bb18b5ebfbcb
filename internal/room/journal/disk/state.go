// Package disk looks at the files of a tree that a session has arranged, and so it follows no symlink.
package disk

import (
	"bytes"
	"maps"
	"strconv"

	"golang.org/x/sys/unix"
)

// Name is text that need not be UTF-8. It is stored with Go's escapes.
type Name string

func (n Name) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuote(make([]byte, 0, len(n)+2), string(n))
	return quoted[1 : len(quoted)-1], nil
}

func (n *Name) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = Name(plain)
	return err
}

// ID tells a file from every other. A filesystem gives an inode number out again, but with another generation.
type ID struct {
	Inode uint64 `json:"ino,omitempty"`
	// Generation is zero on a filesystem that has neither file handles nor birth times.
	Generation uint64 `json:"gen,omitempty"`
}

// IsUnique reports whether the ID can be relied on once the file may have been deleted.
func (id ID) IsUnique() bool { return id.Generation != 0 }

// State is what is at a path. The zero value means that the path does not exist.
type State struct {
	Mode     uint32 `json:"mode,omitempty"`
	UID      uint32 `json:"uid,omitempty"`
	GID      uint32 `json:"gid,omitempty"`
	Size     int64  `json:"size,omitempty"`
	Accessed int64  `json:"atime,omitempty"`
	Modified int64  `json:"mtime,omitempty"`
	Changed  int64  `json:"ctime,omitempty"`
	ID
	Links      uint64          `json:"links,omitempty"`
	Target     Name            `json:"target,omitempty"`
	Attributes map[Name][]byte `json:"xattrs,omitempty"`
	// Sum is set if a regular file has been read.
	Sum Sum `json:"sum,omitempty"`
	// Facts is the digest of the entries in git's index, which stays the same when git only refreshes the file.
	Facts string `json:"facts,omitempty"`
	// IsUnknown says that the path could not be looked at.
	IsUnknown bool `json:"unknown,omitempty"`

	// Used is the space that the file takes, which is less than its size if it has holes.
	Used int64 `json:"-"`
}

func (s *State) Exists() bool { return s.Mode != 0 }
func (s *State) Kind() uint32 { return s.Mode & unix.S_IFMT }
func (s *State) IsDir() bool  { return s.Kind() == unix.S_IFDIR }
func (s *State) IsFile() bool { return s.Kind() == unix.S_IFREG }

// Version is what the kernel changes whenever a file changes in any way.
type Version struct {
	ID
	Size, Modified, Changed int64
}

func (s *State) Version() Version { return Version{s.ID, s.Size, s.Modified, s.Changed} }

// HasMetadataOf compares the type, the mode, the owner and the extended attributes.
func (s *State) HasMetadataOf(other *State) bool {
	return s.Mode == other.Mode && s.UID == other.UID && s.GID == other.GID &&
		maps.EqualFunc(s.Attributes, other.Attributes, bytes.Equal)
}

// HasContentsOf compares two files by their sums. If a sum is missing it goes by the time, so it can tell whether
// someone has edited a file, but not whether a program that also sets times has.
func (s *State) HasContentsOf(other *State) bool {
	switch {
	case s.IsUnknown || other.IsUnknown || s.Kind() != other.Kind():
		return false
	case !s.IsFile():
		return s.Target == other.Target
	case s.Facts != "" && s.Facts == other.Facts:
		return true
	case s.Sum != "" && other.Sum != "":
		return s.Sum == other.Sum
	}
	return s.Size == other.Size && s.Modified == other.Modified
}

// IsLike reports whether two states differ in nothing but their times and their inodes.
func (s *State) IsLike(other *State) bool { return s.HasContentsOf(other) && s.HasMetadataOf(other) }

// TakeMetadata copies what HasMetadataOf compares.
func (s *State) TakeMetadata(from *State) {
	s.Mode, s.UID, s.GID, s.Attributes = from.Mode, from.UID, from.GID, from.Attributes
}

//nolint:unconvert // the types differ between systems
func stateOf(st *unix.Stat_t) State {
	s := State{
		Mode: uint32(st.Mode), UID: st.Uid, GID: st.Gid, ID: ID{Inode: st.Ino}, Links: uint64(st.Nlink),
		Accessed: st.Atim.Nano(), Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
	}
	if s.IsFile() {
		s.Size, s.Used = st.Size, min(st.Size, st.Blocks*512)
	}
	return s
}
