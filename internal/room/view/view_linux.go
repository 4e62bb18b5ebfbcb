package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"sync/atomic"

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

// View is that of an outermost session, and of all the sessions in it.
type View struct {
	Root *mountns.Root

	policy       *policy.Policy
	private      []policy.Mapping
	shm          *scratch.Dir
	skeleton     *skeleton
	device       uint64 // the skeleton's
	first        layout
	layers       []layer
	layout       atomic.Pointer[layout] // the first, with the layers
	moved        moved
	judge        *judge // nil until the session begins
	placeholders placeholders
	// entering is held while a thread of this process may be waiting for the skeleton.
	entering sync.RWMutex
}

// Build makes the view of a policy, or says why this host does not allow it. Shm is where to keep its /dev/shm.
func Build(p *policy.Policy, workingDir, shm string) (*View, error) {
	held, err := procfs.Capabilities(0)
	mayMount := held[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
	if err != nil || !mayMount && held != [2]unix.CapUserData{} {
		return nil, errors.New("this process lacks CAP_SYS_ADMIN, and would lose its other capabilities in a user namespace")
	}
	if err := unix.Faccessat(unix.AT_FDCWD, "/dev/fuse", unix.R_OK|unix.W_OK, unix.AT_EACCESS); err != nil {
		return nil, fmt.Errorf("cannot open /dev/fuse: %w", err)
	}
	v := &View{policy: p, private: p.Mappings(), moved: newMoved()}
	if !p.ShowsThrough(resolve.SharedMemory, "") {
		if v.shm, err = scratch.Make(shm); err == nil { // a host may have none
			v.private = append(v.private, sharedMemory(p, shm))
		}
	}
	if err := v.mount(workingDir, !mayMount); err != nil {
		v.Close()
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
	if v.Root, err = mountns.NewRoot(fuse.New(v.skeleton, fileBudget), v.first.steps(v.policy), inUserNamespace); err != nil {
		return err
	}
	top, err := resolve.Identify(v.Root.Top)
	if v.device = top.Dev; err != nil {
		return err
	}
	dir, err := v.Open(workingDir)
	if err != nil {
		return fmt.Errorf("the working directory is not in it: %w", err)
	}
	return unix.Close(dir)
}

// HostPath returns which of the host's files a path in the view names.
func (v *View) HostPath(name string) string { return v.layout.Load().hostPath(name) }

// IsInStore reports whether a path on the host is among the contents of a private directory.
func (v *View) IsInStore(canonical string) bool { return v.layout.Load().storeOf(canonical) != nil }

// IsSkeleton reports whether a file is only the skeleton's image of the host's file at the same path.
func (v *View) IsSkeleton(id resolve.ID) bool { return id.Dev == v.device }

// Name returns where one of the host's files is in the view.
func (v *View) Name(canonical string) string {
	if m := v.layout.Load().storeOf(canonical); m != nil {
		return path.Join(m.At, canonical[len(m.From):])
	}
	return canonical
}

// Places reports whether a handle is on the mount that contains a path in the view.
func (v *View) Places(handle int, name string) bool {
	m := v.layout.Load().holder(name)
	if m == nil {
		return false
	}
	top, err := v.Open(m.At)
	if err != nil {
		return false
	}
	defer unix.Close(top)
	return inOneMount(top, handle)
}

// CarriesMounts reports whether a path is a store's directory that leads to a mount, which would move with it.
func (v *View) CarriesMounts(canonical string) bool {
	l := *v.layout.Load()
	return l.storeOf(canonical) != nil && l.hasBeneath(v.Name(canonical))
}

// Misses reports whether the kernel, given the path by which an object was found, would come to another file or to
// none.
func (v *View) Misses(o *resolve.Object) bool {
	l := *v.layout.Load()
	if m := l.storeOf(o.Path); m != nil {
		// A store is not mounted under its own name.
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
	// A process may still be in what a later mount has covered.
	return m != nil && m.kind != graft && m == v.first[m.At] && m == l.holder(v.Name(resolve.Dir(b))) && l[v.Name(a)] == nil && l[v.Name(b)] == nil
}

// Open returns a handle on what the view has in the place of one of the host's paths, following no symlink.
func (v *View) Open(canonical string) (int, error) {
	v.entering.RLock()
	defer v.entering.RUnlock()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(v.Root.Top, "."+v.Name(canonical), &how)
}

// Find returns a handle in the view on one of the host's files, or on the skeleton's likeness of it.
func (v *View) Find(canonical string, file resolve.ID) (int, error) {
	handle, err := v.Open(canonical)
	if err != nil {
		return -1, err
	}
	if id, err := resolve.Identify(handle); err != nil || id != file && !v.IsSkeleton(id) {
		_ = unix.Close(handle)
		return -1, unix.ENOENT
	}
	return handle, nil
}

// Reopen opens the very object that was judged, in the view.
func (v *View) Reopen(o *resolve.Object, flags int) (int, error) {
	handle, err := v.Find(o.Path, o.Stat().ID)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	v.entering.RLock()
	defer v.entering.RUnlock()
	return procfs.Reopen(handle, flags|unix.O_CLOEXEC|unix.O_NOCTTY)
}

// WhileIdle runs something that stops this process. A thread that waited for the skeleton then would keep it from
// stopping.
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

// IsOwn reports whether a thread is this process's.
func IsOwn(tid int) bool { return unix.Tgkill(os.Getpid(), tid, 0) == nil }

// Close removes the view, if there is one.
func (v *View) Close() {
	if v == nil {
		return
	}
	for _, l := range v.layers {
		l[0].Close()
	}
	mountBudget.Release(len(v.layers))
	if v.Root != nil {
		v.Root.Close()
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
