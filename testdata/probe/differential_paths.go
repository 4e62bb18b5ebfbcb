//go:build linux

package main

import (
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	closedDescriptor = 999
	ownDescriptors   = "/proc/self/fd/"
)

// A fileSequence is a sequence of filesystem calls.
type fileSequence struct {
	sequence
	root  unix.Stat_t
	slots [4]int // descriptors, which can outlive their names
}

// A location is a file as the *at calls name it.
type location struct {
	dir  int
	path string
}

func (l location) String() string { return fmt.Sprintf("%d:%q", l.dir, l.path) }

// spell makes a path out of so few names that calls often meet each other's files.
func (s *fileSequence) spell() string {
	var parts []string
	for range pick(s.sequence, 1, 1, 1, 1, 1, 2, 2, 2, 3) {
		part := pick(s.sequence, "a", "b", "c", "d")
		if s.oneIn(7) {
			part = pick(s.sequence, ".", ".", "..", "..", "..", "a (deleted)", "\xff\n", strings.Repeat("n", 256))
		}
		parts = append(parts, part)
	}
	path := strings.Join(parts, pick(s.sequence, "/", "/", "/", "//"))
	if s.oneIn(8) {
		path += "/"
	}
	if s.oneIn(4) {
		return s.arena + "/" + path
	}
	return path
}

func (s *fileSequence) descriptor() int { return pick(s.sequence, s.slots[:]...) }

// path returns one that stays in the arena, starting from the working directory.
func (s *fileSequence) path() string {
	l := s.locate(func() int { return unix.AT_FDCWD })
	s.fault(l.lookUp() != nil)
	return l.path
}

func (s *fileSequence) location() location {
	l := s.locate(s.directory)
	s.fault(l.lookUp() != nil)
	return l
}

// destination is a location that need not exist.
func (s *fileSequence) destination() location {
	l := s.locate(s.directory)
	err := l.lookUp()
	s.fault(err != nil && err != unix.ENOENT || l.path == "" || l.parent().lookUp() != nil || l.parentIsDeleted())
	return l
}

func (s *fileSequence) directory() int {
	return pick(s.sequence, unix.AT_FDCWD, unix.AT_FDCWD, s.descriptor())
}

func (l location) parent() location {
	dir, _ := path.Split(strings.TrimRight(l.path, "/"))
	return location{l.dir, dir + "."}
}

func (l location) parentIsDeleted() bool {
	var st unix.Stat_t
	return unix.Fstatat(l.dir, l.parent().path, &st, 0) == nil && st.Nlink == 0
}

func (l location) lookUp() error { return unix.Fstatat(l.dir, l.path, new(unix.Stat_t), 0) }

func (s *fileSequence) locate(dir func() int) location {
	for {
		l := location{dir(), s.spell()}
		switch n := s.IntN(40); {
		case n == 0:
			l.path = ""
		case n == 1 && l.path[0] != '/':
			l.path = fmt.Sprint(ownDescriptors, s.descriptor(), "/", l.path)
		}
		if s.staysInArena(l) {
			return l
		}
	}
}

// staysInArena follows a path, to see that it never takes ".." from the top.
// Outside the sandbox nothing else keeps a sequence off the host's files.
func (s *fileSequence) staysInArena(l location) bool {
	const maxSymlinks = 40
	walked, rest := ".", l.path
	if inProc, ok := strings.CutPrefix(rest, ownDescriptors); ok {
		fd, beneath, _ := strings.Cut(inProc, "/")
		l.dir, rest = number(fd), beneath
	}
	for followed := 0; rest != "" && followed <= maxSymlinks; {
		if beneath, ok := strings.CutPrefix(rest, s.arena+"/"); ok {
			walked, rest = s.arena, beneath
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		var st unix.Stat_t
		if len(walked) > unix.PathMax/2 ||
			name == ".." && (unix.Fstatat(l.dir, walked, &st, 0) != nil || st.Ino == s.root.Ino) {
			return false
		}
		target := make([]byte, unix.PathMax)
		switch size, err := unix.Readlinkat(l.dir, walked+"/"+name, target); err {
		case nil:
			rest = string(target[:size]) + "/" + rest
			followed++
		case unix.EINVAL: // not a symlink
			walked += "/" + name
		case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.EBADF, unix.ENAMETOOLONG:
			return true // the call will get no further
		default:
			return false
		}
	}
	return true
}
