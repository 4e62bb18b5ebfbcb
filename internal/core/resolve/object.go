// Package resolve turns a path, as some process spelled it, into the object that it names. Results carry a handle, so
// that whoever acts on a result acts on what was checked.
package resolve

import (
	"cmp"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ID tells one file from another, whatever their names.
type ID struct{ Dev, Ino uint64 }

// Stat is the part of a file's metadata that decisions and records use.
type Stat struct {
	ID       ID
	Mode     uint32 // type and permission bits, which Linux and macOS number alike
	Links    uint64
	Size     int64
	Modified int64 // nanoseconds since the epoch
	Changed  int64
	Major    uint32 // of a device node
	Minor    uint32
}

// Is reports whether the file has the given S_IF* type.
func (s *Stat) Is(fileType uint32) bool { return s.Mode&unix.S_IFMT == fileType }

// Kind returns the file's S_IF* type, which is zero if the file is absent.
func (s *Stat) Kind() uint32 { return s.Mode & unix.S_IFMT }

// Version tells one state of a file from another, once the file IsSettled.
type Version struct {
	ID            ID
	Size, Changed int64
}

func (s *Stat) Version() Version { return Version{s.ID, s.Size, s.Changed} }

// IsSettled reports whether the next change of the file is sure to give it a new Version. Two changes within one tick
// of the filesystem's clock get the same time, and a filesystem that has no fractions may tick every two seconds.
func (s *Stat) IsSettled() bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return time.Since(time.Unix(0, s.Changed)) > tick
}

// StatOf converts the host's stat structure.
//
//nolint:unconvert // field widths differ by platform
func StatOf(st *unix.Stat_t) Stat {
	return Stat{
		ID:       ID{Dev: uint64(st.Dev), Ino: st.Ino},
		Mode:     uint32(st.Mode),
		Links:    uint64(st.Nlink),
		Size:     st.Size,
		Modified: st.Mtim.Nano(),
		Changed:  st.Ctim.Nano(),
		Major:    unix.Major(uint64(st.Rdev)),
		Minor:    unix.Minor(uint64(st.Rdev)),
	}
}

func Lstat(canonical string) (Stat, error) {
	var st unix.Stat_t
	err := unix.Lstat(canonical, &st)
	return StatOf(&st), err
}

func Fstat(fd int) (Stat, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return StatOf(&st), err
}

// Owner says whose entry in /proc an object is.
type Owner uint8

const (
	NoProcess      Owner = iota // not a process's entry
	SessionProcess              // the entry of a process that the caller may see
	ForeignProcess              // the entry of any other process
)

// Object is the result of a lookup, whether or not a file was found.
type Object struct {
	Requested string // the caller's spelling; for audit only
	Base      string // the directory that a relative spelling started from
	Path      string // canonical; if Missing, where the file would be

	// Missing is why the lookup stopped short, or zero if the file exists.
	Missing syscall.Errno

	Symlinks []string // where each symlink that was followed lies
	Left     []string // directories that were entered by name and left by ".."

	Owner Owner
	PID   int // of the /proc entry last passed through, or zero

	// ByDescriptor is set when the last step was descriptor FD of process PID.
	ByDescriptor bool
	FD           int

	Anonymous bool // a pipe, socket or memory file: Path is only a label
	Unlinked  bool // Path was one of the file's names, and no longer is
	Served    bool // the supervisor makes up the file's contents, so the file has no inode
	WantsDir  bool // the spelling ended in a slash
	CutShort  bool // the lookup stopped before the last component, so nothing may be made at Path
	Barred    bool // the lookup stopped at a step that a mount option, a sysctl or the call's own flags forbid

	// Redirected says that the lookup crossed a mapping, so the supervisor would reach a different file
	// by the caller's spelling.
	Redirected bool
	// Strays says that the kernel would resolve the caller's spelling to a different file, or to none. So the call
	// cannot be left to the kernel: the supervisor must perform it, or have it repeated with another path.
	Strays bool

	// Stored is where the file lies on the host, if a Layer has it. Every decision still goes by Path.
	Stored string
	// IsScreened says that a Layer has found nothing to mask in the file, or else has masked it. IsMasked says that the
	// object is the Layer's copy, with placeholders for the secrets.
	IsScreened, IsMasked bool
	// IsMerged says that a Layer may have added entries to this directory, or have taken some away.
	IsMerged bool

	handle  int // plus one, so that the zero Object has none
	parent  int // the parent directory, also plus one; kept only if the path IsDeep
	stat    Stat
	statted bool
}

// Known wraps a file that the kernel has already resolved and described.
func Known(canonical string, st Stat) *Object {
	return &Object{Path: canonical, stat: st, statted: true}
}

func (o *Object) Exists() bool { return o.Missing == 0 }

// OnHost returns the path by which this process reaches the object.
func (o *Object) OnHost() string { return cmp.Or(o.Stored, o.Path) }

// Handle returns the descriptor that pins the object, or -1.
func (o *Object) Handle() int { return o.handle - 1 }

// Stat returns the object's metadata, which is all zero if it is missing.
func (o *Object) Stat() *Stat {
	if !o.statted && o.handle != 0 {
		o.stat, _ = Fstat(o.Handle())
		o.statted = true
	}
	return &o.stat
}

func (o *Object) IsDir() bool { return o.Stat().Is(unix.S_IFDIR) }

// Close releases the handle. The description stays valid.
func (o *Object) Close() {
	if o != nil && o.parent != 0 {
		_ = unix.Close(o.parent - 1)
		o.parent = 0
	}
	if o != nil && o.handle != 0 {
		_ = unix.Close(o.Handle())
		o.handle = 0
	}
}

const maxName = 256 // the longest component of a path, with its slash

// IsDeep reports whether a canonical path is too long for the kernel to take. Some of its names may then be unknown.
func IsDeep(canonical string) bool {
	if len(canonical) >= unix.PathMax {
		return true
	}
	return len(canonical) >= unix.PathMax-maxName && strings.Contains(canonical, unknownName+"/")
}

// unknownName stands for a directory that the kernel would not name.
const unknownName = "/…"

// Normalized is the requested path made absolute and cleaned as text.
func (o *Object) Normalized() string {
	if path.IsAbs(o.Requested) {
		return path.Clean(o.Requested)
	}
	return path.Join(o.Base, o.Requested)
}

// NearestDir returns the closest directory above the object that exists.
func (o *Object) NearestDir() (string, Stat) {
	for dir := Dir(o.Path); ; dir = Dir(dir) {
		if st, err := Lstat(dir); dir == "/" || err == nil && st.Is(unix.S_IFDIR) {
			return dir, st
		}
	}
}

func Dir(canonical string) string {
	if i := strings.LastIndexByte(canonical, '/'); i > 0 {
		return canonical[:i]
	}
	return "/"
}

// Within reports whether a canonical path is dir or lies beneath it.
func Within(canonical, dir string) bool {
	rest, ok := strings.CutPrefix(canonical, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Layer has a session's own versions of some paths, which lie elsewhere on the host.
type Layer interface {
	// Crosses reports whether the layer may have a version of a path, or of one of its ancestor directories.
	Crosses(canonical string) bool
	// Entry returns a handle on the layer's version of a path, and where that lies. It returns ENOENT if the layer has
	// deleted the path, and neither a place nor an error if it has no version.
	Entry(canonical string) (handle int, stored string, err error)
	// NameOf returns the path that one of the layer's files stands for, or "" for any other file.
	NameOf(stored string) string
	// Screen is shown the result of each lookup by name, and may put a copy in the place of the file.
	Screen(*Object)
}

// Finder looks a path up, following symlinks, in some process's view.
type Finder func(untrustedPath string) (*Object, error)

// Describe looks a path up and keeps no handle. It returns nil if there is no telling what the path names.
func (find Finder) Describe(untrustedPath string) *Object {
	o, err := find(untrustedPath)
	if err != nil {
		return nil
	}
	defer o.Close()
	o.Stat()
	return o
}

// Describe is Finder.Describe in this process's view.
func Describe(name string) *Object { return Finder(Find).Describe(name) }

// Canonical resolves a path as far as it exists.
func Canonical(name string) string {
	if o := Describe(name); o != nil && name != "" {
		return o.Path
	}
	return name
}

func (o *Object) EndsInDots() bool {
	name := path.Base(o.Requested)
	return o.Requested != "" && (name == "." || name == "..")
}

func IsNonDirectory(canonical string) bool {
	st, err := Lstat(canonical)
	return err == nil && !st.Is(unix.S_IFDIR)
}

type Flags uint16

const (
	// NoFollow names a final symlink and not its target.
	NoFollow Flags = 1 << iota
	// Entry names a directory entry, as unlink and mkdir do: a final symlink
	// is not followed even before a trailing slash.
	Entry
	// Exact starts from the caller's directory handle and not from its name,
	// so that a concurrent rename cannot change the result.
	Exact
	// Creating is for O_CREAT, which refuses a final name before a trailing slash without following it.
	Creating
	// Enter has a final automount point mounted.
	Enter

	// InRoot treats the starting directory as the root. InRoot and the flags after it are openat2's.
	InRoot
	Beneath
	NoSymlinks
	NoMagicLinks
	OneMount
)

// Volume describes the filesystem that an object is on. It is advisory: no decision rests on it.
type Volume struct {
	ID       string
	Type     string
	ReadOnly bool
	// CaseSensitive is nil where the filesystem does not say.
	CaseSensitive *bool
}
