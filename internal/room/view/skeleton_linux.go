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

const (
	Nothing Sight = iota
	// Passage is a directory that can be crossed, and shows nothing of itself.
	Passage
	Metadata
)

// Judge puts the skeleton's questions to the authorizer. Each object is the host's file at the requested path.
type Judge interface {
	// Shows says how much of a file a thread may see, and makes no record.
	Shows(tid int, o *resolve.Object) Sight
	// Look judges a lookup that has met a FIFO or a file that is not shown. It returns the errno of a denial, or nil.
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
	// known lists the paths that need no judge: the mount points, and the ancestor directories of the first grant.
	known map[string]knownEntry
	// ownsRoots shows root's files as the user's. In a user namespace they would be nobody's.
	ownsRoots bool
}

type knownEntry struct {
	sight Sight
	// isDir keeps the entry a directory, and so keeps the mounts beneath it, whatever becomes of the host's directory.
	isDir bool
	file  *mount // the mount on the entry, if it is not a directory
}

func newSkeleton(p *policy.Policy, l layout, workingDir string) *skeleton {
	s := &skeleton{known: map[string]knownEntry{"/": {sight: Metadata, isDir: true}}}
	knowDirs := func(name string) {
		for ; s.known[name].sight == Nothing; name = resolve.Dir(name) {
			s.known[name] = knownEntry{sight: Passage, isDir: true}
			if p.Reach(name).Visible() {
				s.known[name] = knownEntry{sight: Metadata, isDir: true}
			}
		}
	}
	knowDirs(workingDir)
	knowDirs("/dev")
	for _, name := range []string{"/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		s.known[name] = knownEntry{sight: Metadata}
	}
	for _, root := range p.Roots {
		knowDirs(resolve.Dir(root.Path))
		if resolve.Within(root.Path, "/sys") && root.Anchor.Stat().Is(unix.S_IFREG) {
			s.known[root.Path] = knownEntry{sight: Metadata} // each Go or Java program reads its limits there
		}
	}
	for at, m := range l {
		knowDirs(resolve.Dir(at))
		s.known[at] = knownEntry{sight: Metadata, isDir: true}
		if !m.File.Is(unix.S_IFDIR) {
			s.known[at] = knownEntry{sight: Metadata, file: m}
		}
	}
	return s
}

func (s *skeleton) Lookup(tid int, name string) (fuse.Entry, error) { return s.find(tid, name, true) }

func (s *skeleton) Describe(tid int, name string) (fuse.Entry, error) {
	return s.find(tid, name, false)
}

// findOnHost follows no symlink. The kernel has already followed the symlinks in the path, so any other is a race.
func findOnHost(name string) *resolve.Object {
	o := new(resolve.Object)
	err := resolve.View{TID: os.Getpid()}.Lookup(o, unix.AT_FDCWD, name, resolve.NoFollow)
	if err != nil || o.Path != name {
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
		isSystemPath := slices.Contains(policy.ProgramTrees, name) || name == "/home"
		return s.describe(o, isSystemPath && o.Stat().Is(unix.S_IFLNK))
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
