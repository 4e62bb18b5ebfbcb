package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/room/view/fuse"
	"github.com/contain/contain/internal/room/view/mountns"
)

var fileBudget = &descriptors.Use{Name: "files that the mount view serves", Percent: 25}

// maxMoved is how many of the latest moves are remembered.
const maxMoved = 256

// View is the mount namespace of an outermost session, and of all the sessions in it.
type View struct {
	root *mountns.Root

	policy       *policy.Policy
	private      []policy.Mapping
	shm          *scratch.Dir
	skeleton     *skeleton
	device       uint64 // the skeleton's
	first        layout
	layers       []layer
	layout       atomic.Pointer[layout] // the first, with the layers
	judge        *judge                 // nil until the session begins
	placeholders placeholders
	// moved has the paths of the files that have been renamed from one mount into another.
	// The kernel has no path for a descriptor that was opened on such a file before.
	moved *lru.Cache[resolve.ID, string]
	// entering is read-locked while a thread of this process may be waiting for the skeleton, which never takes it.
	entering sync.RWMutex
}

// build makes the view of a policy, or says why this host does not allow it. Shm is the target of its /dev/shm.
func build(p *policy.Policy, workingDir, shm string) (*View, error) {
	held, err := procfs.Capabilities(0)
	mayMount := held[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
	if err != nil || !mayMount && held != [2]unix.CapUserData{} {
		return nil, errors.New("this process lacks CAP_SYS_ADMIN, " +
			"and would lose its other capabilities in a user namespace")
	}
	if err := unix.Faccessat(unix.AT_FDCWD, "/dev/fuse", unix.R_OK|unix.W_OK, unix.AT_EACCESS); err != nil {
		return nil, fmt.Errorf("cannot open /dev/fuse: %w", err)
	}
	v := &View{policy: p, private: p.Mappings()}
	v.moved, _ = lru.New[resolve.ID, string](maxMoved) // the size is positive
	if !p.ShowsThrough(resolve.SharedMemory, "") {
		if v.shm, err = scratch.Make(shm); err == nil { // a host may have no /dev/shm
			v.private = append(v.private, sharedMemory(p, shm))
		}
	}
	if err := v.mount(workingDir, !mayMount); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (v *View) mount(workingDir string, inUserNamespace bool) (err error) {
	v.first = arrange(v.policy, v.private)
	v.layout.Store(&v.first)
	v.placeholders.lock(v.private)
	for _, m := range v.first {
		if err := v.placeholders.make(v.first, m); err != nil {
			return err
		}
	}
	v.skeleton = newSkeleton(v.policy, v.first, workingDir)
	v.skeleton.ownsRoots = inUserNamespace
	server := fuse.New(v.skeleton, fileBudget)
	if v.root, err = mountns.NewRoot(server, v.first.steps(v.policy), inUserNamespace); err != nil {
		return err
	}
	top, err := resolve.Identify(v.root.Top)
	if err != nil {
		return err
	}
	v.device = top.Dev
	dir, err := v.open(workingDir)
	if err != nil {
		return fmt.Errorf("the working directory is not in it: %w", err)
	}
	return unix.Close(dir)
}

// isSkeleton reports whether a file is only the skeleton's image of the host's file at the same path.
func (v *View) isSkeleton(id resolve.ID) bool { return id.Dev == v.device }

// Name returns where one of the host's files is in the view.
func (v *View) Name(canonical string) string {
	if m := v.layout.Load().targetOf(canonical); m != nil {
		return path.Join(m.At, canonical[len(m.From):])
	}
	return canonical
}

// CarriesMounts reports whether a path is a target's directory that leads to a mount, which would move with it.
func (v *View) CarriesMounts(canonical string) bool {
	l := *v.layout.Load()
	return l.targetOf(canonical) != nil && l.hasBeneath(v.Name(canonical))
}

// Misses reports whether the kernel, given the path by which an object was found, would find another file or none.
func (v *View) Misses(o *resolve.Object) bool {
	l := *v.layout.Load()
	if m := l.targetOf(o.Path); m != nil {
		// A target is not mounted under its own name.
		return !o.Redirected && !o.ByDescriptor && !resolve.Within(o.Base, m.From)
	}
	m := l.holder(o.Path)
	if m == nil || m.kind != bind {
		return false
	}
	// A mount stays with its file when the host gives the name to another.
	now, err := resolve.Lstat(m.From)
	return err != nil || now.ID != m.File.ID || m.isLost.Load()
}

// Serves reports whether it is the skeleton, and no mount of the host's, that has a path.
func (v *View) Serves(canonical string) bool {
	m := v.layout.Load().holder(v.Name(canonical))
	return m == nil || m.kind == graft
}

// Joins reports whether two paths lie in one mount, so that the kernel can rename or link one to the other.
func (v *View) Joins(a, b string) bool {
	l := *v.layout.Load()
	m := l.holder(v.Name(resolve.Dir(a)))
	isEitherMounted := l[v.Name(a)] != nil || l[v.Name(b)] != nil
	// A process may still be in what a later mount has covered.
	isFirst := m != nil && m == v.first[m.At]
	return isFirst && m.kind != graft && m == l.holder(v.Name(resolve.Dir(b))) && !isEitherMounted
}

// open returns a handle on what the view has in the place of one of the host's paths, following no symlink.
func (v *View) open(canonical string) (int, error) {
	v.entering.RLock()
	defer v.entering.RUnlock()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(v.root.Top, "."+v.Name(canonical), &how)
}

// find returns a handle in the view on one of the host's files, or on the skeleton's likeness of it.
func (v *View) find(canonical string, file resolve.ID) (int, error) {
	handle, err := v.open(canonical)
	if err != nil {
		return -1, err
	}
	if id, err := resolve.Identify(handle); err != nil || id != file && !v.isSkeleton(id) {
		_ = unix.Close(handle)
		return -1, unix.ENOENT
	}
	return handle, nil
}

// reopen opens the very object that was judged, in the view.
func (v *View) reopen(o *resolve.Object, flags int) (int, error) {
	handle, err := v.find(o.Path, o.Stat().ID)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	v.entering.RLock()
	defer v.entering.RUnlock()
	return procfs.Reopen(handle, flags|unix.O_CLOEXEC|unix.O_NOCTTY)
}

// WhileIdle runs something that stops this process, which cannot stop while a thread waits for the skeleton.
func (v *View) WhileIdle(stop func()) {
	v.entering.Lock()
	defer v.entering.Unlock()
	stop()
}

// HasSharedMemory reports whether the view has made the outermost session's /dev/shm.
func (v *View) HasSharedMemory() bool { return v.shm != nil }

// HostOwner implements seccomp.Mounts. Where other users and groups show as the overflow id, a program that copies
// such an owner leaves the owner as it is.
func (v *View) HostOwner(user, group int) (int, int) {
	const nobody, unchanged = 65534, -1
	onHost := func(id, own int) int {
		if id == nobody && id != own && v.skeleton.ownsRoots {
			return unchanged
		}
		return id
	}
	return onHost(user, os.Geteuid()), onHost(group, os.Getegid())
}

// HasSamePath implements resolve.Mounts.
func (*View) HasSamePath(tid, fd int, name string) bool {
	onHost, err := resolve.Lstat(name)
	st := procfs.DescribeDescriptor(tid, fd)
	return err == nil && onHost.ID == resolve.ID{Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino}
}

// isOwn reports whether a thread is this process's.
func isOwn(tid int) bool { return unix.Tgkill(os.Getpid(), tid, 0) == nil }

func (v *View) close() {
	for _, l := range v.layers {
		l[0].Close()
	}
	mountBudget.Release(len(v.layers))
	if v.root != nil {
		v.root.Close()
	}
	v.placeholders.remove()
	if v.shm != nil {
		_ = v.shm.Remove()
	}
}

// sharedMemory returns the mapping of /dev/shm, through which the names that are granted in it show.
func sharedMemory(p *policy.Policy, target string) policy.Mapping {
	return policy.Mapping{Dir: resolve.SharedMemory, Target: target, Shown: func() (shown []string) {
		if top := p.Node(resolve.SharedMemory); top != nil && !top.IsRoot() {
			for _, name := range top.Names() {
				shown = append(shown, resolve.SharedMemory+"/"+name)
			}
		}
		return shown
	}}
}
