package seccomp

import (
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/internal/linux/trap"
)

// A lookup that crosses a mapping, or the session's own /dev/shm, ends at another file than the kernel would find.
// Most such calls are performed. This file has the calls that only the caller can make, and so must repeat.

// surroundings are a session's mappings, and its /dev/shm.
type surroundings struct{ *Sandbox }

func (s surroundings) Locate(canonical, next string) string {
	if canonical == resolve.SharedMemory {
		if own := s.locateShm(next); own != "" {
			return own
		}
	}
	return s.session.Policy.Locate(canonical, next)
}

func (s surroundings) Above(canonical string) string {
	if canonical == s.shm.path {
		return resolve.Dir(resolve.SharedMemory) // the real parent contains other sessions' directories
	}
	return s.session.Policy.Above(canonical)
}

func (s surroundings) Overlay() resolve.Layer { return s.session.Policy.Layer }

func (s surroundings) Mounts() resolve.Mounts { return s.source.mounts }

// IsMounted relies on the mounts carrying out the outermost session's mappings, and no other's.
func (s surroundings) IsMounted(canonical string) bool {
	if s.source.mounts == nil {
		return false
	}
	for inner := s.session; inner.Parent != nil; inner = inner.Parent {
		if len(inner.Policy.Mappings()) > 0 {
			return false
		}
	}
	return s.session.Parent == nil || canonical != s.shm.path && canonical != resolve.Dir(resolve.SharedMemory)
}

// spell returns the path by which the kernel would bring the caller to one of the host's files.
func (c *call) spell(canonical string) string {
	if c.source.mounts == nil {
		return canonical
	}
	return c.source.mounts.Name(canonical)
}

// Surroundings returns what makes a path mean another file in the session than on the host.
func (b *Sandbox) Surroundings() resolve.Surroundings { return surroundings{b} }

// repeat has the caller make an allowed call again, with the object's real path.
func (c *call) repeat(pathArg int) trap.Reply {
	o := &c.Object
	if o.Anonymous || o.Unlinked {
		return trap.Failure(unix.ENOENT)
	}
	with := trace.Respelling{PathArg: pathArg, Path: c.spell(o.OnHost())}
	if err := c.source.tracer.Respell(c.Call, with); err != nil {
		return trap.Failure(err)
	}
	return trap.Reply{Outcome: esauth.Passed, Sent: true}
}

// respellExec returns how to start what the kernel would not find.
func (c *call) respellExec(pathArg int) *trace.Respelling {
	e := &c.Event
	with := &trace.Respelling{PathArg: pathArg, Path: c.spell(c.realSpelling(e.Image.Program))}
	if e.Image.Script {
		// The interpreter is started in the script's stead, as the kernel would do, so that the script keeps its name.
		with.ArgvArg, with.Argv = pathArg+1, e.Image.Argv
	}
	return with
}

// realSpelling keeps a final symlink where the kernel can follow it, since a process is named after the symlink.
func (c *call) realSpelling(program *resolve.Object) string {
	var entry resolve.Object
	if c.View().Lookup(&entry, unix.AT_FDCWD, program.Requested, resolve.NoFollow) != nil {
		return program.OnHost()
	}
	defer entry.Close()
	target := resolve.Finder(c.View().Find).Describe(entry.Path)
	meetsLayer := target != nil && target.Strays && c.Session.Policy.Layer != nil
	if target != nil && !target.Redirected && !meetsLayer && target.Path == program.Path {
		return entry.Path
	}
	return program.OnHost()
}

// mayLoad makes the checks that the kernel would have made of a script and its interpreters.
func (c *call) mayLoad() trap.Reply {
	for _, o := range append([]*resolve.Object{&c.Object}, c.Event.Image.Loaded...) {
		if !o.Exists() {
			return trap.Failure(o.Missing)
		}
		if err := unix.Faccessat(unix.AT_FDCWD, o.HandlePath(), unix.X_OK, unix.AT_EACCESS); err != nil {
			return trap.Failure(err)
		}
	}
	return trap.Done(nil)
}

func (c *call) amend() {
	if c.sandbox.amend != nil {
		c.sandbox.amend(&c.Op)
	}
}

// sharedMemory is the directory that a session has in the place of /dev/shm. It lies in the host's /dev/shm, or in the
// parent session's, and is made on first use. No Landlock rule covers it, so the supervisor performs every operation in
// it.
type sharedMemory struct {
	path string

	mu      sync.Mutex // guards the rest
	dir     *scratch.Dir
	removed bool
}

// SharedMemoryOf returns where an outermost session's /dev/shm is kept.
func SharedMemoryOf(sessionID string) string {
	return path.Join(resolve.SharedMemory, scratch.Name(sessionID))
}

func (b *Sandbox) planSharedMemory() {
	b.shm.path = SharedMemoryOf(b.session.ID)
	if b.session.Parent != nil {
		b.shm.path = path.Join(SandboxOf(b.session.Parent).shm.path, scratch.Name(b.session.ID))
	}
	b.session.Policy.AddShm(b.shm.path)
}

func (b *Sandbox) SharedMemoryPath() string { return b.shm.path }

// locateShm returns where a path in /dev/shm is looked up, or "" if the path was granted there by name.
func (b *Sandbox) locateShm(rest string) string {
	if b.session.Learning || b.session.Policy.ShowsThrough(resolve.SharedMemory, rest) {
		return ""
	}
	b.makeSharedMemory()
	return b.shm.path
}

// makeSharedMemory ignores a failure: the lookup that follows then fails.
func (b *Sandbox) makeSharedMemory() {
	if b.session.Parent != nil {
		SandboxOf(b.session.Parent).makeSharedMemory()
	}
	m := &b.shm
	m.mu.Lock()
	defer m.mu.Unlock()
	isMounted := b.session.Parent == nil && b.source.mounts != nil && b.source.mounts.HasSharedMemory()
	if m.dir == nil && !m.removed && !isMounted {
		m.dir, _ = scratch.Make(m.path)
	}
}

func (m *sharedMemory) remove() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removed = true
	if m.dir != nil {
		_ = m.dir.Remove()
		m.dir = nil
	}
}
