package view

import (
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/room/view/fuse"
)

// Sight is how much of a file the skeleton shows.
type Sight uint8

// The degrees of sight.
const (
	Nothing Sight = iota
	// Passage is a directory that can be crossed, and shows nothing of itself.
	Passage
	Metadata
)

// Judge puts the skeleton's questions to the authorizer. Each object is the host's, found by the path that was asked for.
type Judge interface {
	// Shows makes no record.
	Shows(tid int, o *resolve.Object) Sight
	// Look is for a lookup that has met what is not shown, or a FIFO. It returns the error that the call is denied with, if it is.
	Look(tid int, o *resolve.Object) error
	// Open returns nil if the thread may read a file, or list a directory.
	Open(tid int, o *resolve.Object) error
	// Text returns the thread's own version of a file, if it has one.
	Text(tid int, canonical string, isOpening bool) (text string, found bool)
}

// skeleton is the host's files as the judge lets them be seen. Only the kernel's copies of what is
// fixed outlast a call, so that a change on the host or to the grant shows at once.
type skeleton struct {
	judge atomic.Pointer[Judge] // nil while the view is built
	// known need no judge: the ways to what was granted at the start, and the places of mounts.
	known map[string]acquaintance
	// ownsRoots shows root's files as the user's. In a user namespace they would be nobody's.
	ownsRoots bool
}

type acquaintance struct {
	sight Sight
	// isDir keeps it a directory, and with that its mounts, whatever becomes of the host's.
	isDir bool
	file  *mount // that is mounted there, if it is no directory
}

func newSkeleton(p *policy.Policy, l layout, workingDir string) *skeleton {
	s := &skeleton{known: map[string]acquaintance{"/": {sight: Metadata, isDir: true}}}
	knowDirs := func(name string) {
		for ; s.known[name].sight == Nothing; name = resolve.Dir(name) {
			s.known[name] = acquaintance{sight: Passage, isDir: true}
			if p.Reach(name).Visible() {
				s.known[name] = acquaintance{sight: Metadata, isDir: true}
			}
		}
	}
	knowDirs(workingDir)
	knowDirs("/dev")
	for _, name := range []string{"/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		s.known[name] = acquaintance{sight: Metadata}
	}
	for _, root := range p.Roots {
		knowDirs(resolve.Dir(root.Path))
		if resolve.Within(root.Path, "/sys") && root.Anchor.Stat().Is(unix.S_IFREG) {
			s.known[root.Path] = acquaintance{sight: Metadata} // each Go or Java program reads its limits there
		}
	}
	for at, m := range l {
		knowDirs(resolve.Dir(at))
		if s.known[at] = (acquaintance{sight: Metadata, isDir: true}); !m.File.Is(unix.S_IFDIR) {
			s.known[at] = acquaintance{sight: Metadata, file: m}
		}
	}
	return s
}

func (s *skeleton) Lookup(tid int, name string) (fuse.Entry, error) { return s.find(tid, name, true) }

func (s *skeleton) Describe(tid int, name string) (fuse.Entry, error) {
	return s.find(tid, name, false)
}

// findOnHost follows no symlink. The kernel has followed those on the way, so another is one that has been put there since.
func findOnHost(name string) *resolve.Object {
	o := new(resolve.Object)
	if err := (resolve.View{TID: os.Getpid()}).Lookup(o, unix.AT_FDCWD, name, resolve.NoFollow); err != nil || o.Path != name {
		o.Close()
		return &resolve.Object{Requested: name, Path: name, Missing: unix.ENOENT}
	}
	return o
}

func (s *skeleton) find(tid int, name string, isLookup bool) (fuse.Entry, error) {
	o := findOnHost(name)
	defer o.Close()
	known, judge := s.known[name], s.judge.Load()
	if known.file != nil && o.Stat().ID != known.file.File.ID {
		known.file.isLost.Store(true)
	}
	switch {
	case known.sight == Passage && o.IsDir() && judge != nil && (*judge).Shows(tid, o) == Metadata:
		return s.describe(o, false)
	case known.isDir && (known.sight == Passage || !o.IsDir()):
		return passage(), nil
	case known.isDir || o.Stat().Is(unix.S_IFCHR) && known.sight != Nothing:
		return s.describe(o, true)
	case known.sight != Nothing:
		return s.describe(o, false)
	case judge == nil:
		return fuse.Entry{}, unix.ENOENT
	}
	if text, found := (*judge).Text(tid, name, false); found {
		e := fuse.Entry{Stat: owned(unix.S_IFREG | 0o644), IsVolatile: true}
		e.Stat.Size = int64(len(text))
		return e, nil
	}
	sight := (*judge).Shows(tid, o)
	if isLookup && (sight == Nothing || o.Stat().Is(unix.S_IFIFO)) {
		if err := (*judge).Look(tid, o); err != nil {
			return fuse.Entry{}, err
		}
		sight = (*judge).Shows(tid, o) // the judge knows more, now that it has seen the whole path
	}
	switch {
	case sight == Metadata:
		// Every program is started through such links as /lib.
		return s.describe(o, o.Stat().Is(unix.S_IFLNK) && (slices.Contains(policy.ProgramTrees, name) || name == "/home"))
	case sight == Passage && o.IsDir():
		return passage(), nil
	}
	return fuse.Entry{}, unix.ENOENT
}

func owned(mode uint32) unix.Stat_t {
	return unix.Stat_t{Mode: mode, Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
}

func passage() fuse.Entry { return fuse.Entry{Stat: owned(unix.S_IFDIR | 0o111)} }

func (s *skeleton) describe(o *resolve.Object, isFixed bool) (e fuse.Entry, err error) {
	if !o.Exists() {
		return e, o.Missing
	}
	if err = unix.Fstat(o.Handle(), &e.Stat); err == nil && o.Stat().Is(unix.S_IFLNK) {
		e.Target, err = procfs.Readlink(o.Handle(), "")
	}
	if own := owned(0); s.ownsRoots && e.Stat.Uid == 0 {
		e.Stat.Uid, e.Stat.Gid = own.Uid, own.Gid
	}
	e.IsVolatile = o.Stat().Is(unix.S_IFREG) && resolve.Within(o.Path, "/sys")
	e.IsFixed = isFixed || e.IsVolatile && s.known[o.Path].sight != Nothing
	return e, err
}

func (s *skeleton) Open(tid int, name string) (int, error) {
	judge := s.judge.Load()
	if judge == nil {
		return -1, unix.EACCES
	}
	if text, found := (*judge).Text(tid, name, true); found {
		return procfs.OpenText(text)
	}
	o := findOnHost(name)
	defer o.Close()
	switch err := (*judge).Open(tid, o); {
	case err != nil:
		return -1, err
	case !o.Exists():
		return -1, o.Missing
	case !o.IsDir() && !o.Stat().Is(unix.S_IFREG):
		return -1, unix.ESTALE
	}
	return o.Reopen(unix.O_RDONLY | unix.O_NONBLOCK)
}
