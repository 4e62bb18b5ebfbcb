package landlock

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

const (
	// fileRights are the only rights that a rule on a single file may have.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV

	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV

	// writeRights leave out making device nodes, which no grant allows.
	writeRights = readRights | fileRights | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
)

// handled returns everything that the floor denies. No rule ever allows a
// port or a socket path, since the supervisor makes each connection itself.
func (s Scope) handled() unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if s.Truncation {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if s.TCP {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if s.DeviceIoctls {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if s.Signals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if s.UnixSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	return attr
}

// Build gives a session the layer that enforces its policy for files. Release must follow, even after an error.
func Build(s *session.Session, scope Scope) error {
	attr := scope.handled()
	fd, err := createRuleset(&attr)
	if err != nil {
		return fmt.Errorf("create a Landlock ruleset: %w", err)
	}
	f := session.State[floor](s)
	f.scope, f.ruleset, f.rules = scope, os.NewFile(uintptr(fd), "ruleset"), make(map[string]rule, len(s.Policy.Roots))
	f.policy = s.Policy
	return f.fill(s.Policy)
}

// SocketsIn returns a layer under which all that can be made is a socket beneath a directory.
func SocketsIn(dir int) (ruleset int, err error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SOCK}
	if ruleset, err = createRuleset(&attr); err != nil {
		return -1, err
	}
	if err := AddRule(ruleset, dir, attr.Handled_access_fs); err != nil {
		_ = unix.Close(ruleset)
		return -1, err
	}
	return ruleset, nil
}

func (f *floor) fill(p *policy.Policy) error {
	for _, root := range p.Roots {
		if root.IsShm || root.Access == policy.ReadAccess && resolve.Within(root.Path, "/proc") {
			continue
		}
		rights := uint64(readRights)
		if root.Access == policy.WriteAccess {
			rights = writeRights
		}
		if err := f.allowRoot(root, rights); err != nil {
			return err
		}
	}
	// A rule cannot name processes that do not exist yet. Landlock keeps others'
	// memory and descriptors closed anyway, and the authorizer hides the rest.
	if err := f.allowPath("/proc", unix.LANDLOCK_ACCESS_FS_READ_FILE|unix.LANDLOCK_ACCESS_FS_READ_DIR); err != nil {
		return err
	}
	if p.PTY() {
		// After setsid this can only be a terminal that the session made.
		return f.allowPath("/dev/tty", fileRights)
	}
	return nil
}

// allowRoot adds the rule for the very file that was anchored. If the file has since been replaced there is no rule,
// and so no access.
func (f *floor) allowRoot(root *policy.Root, rights uint64) error {
	if root.Anchor.Handle() >= 0 {
		return f.allowTree(root.Anchor, rights)
	}
	o, err := resolve.Find(root.Path)
	if err != nil {
		return err
	}
	defer o.Close()
	if !o.Exists() || o.Path != root.Path || o.Stat().ID != root.Anchor.Stat().ID {
		return nil
	}
	return f.allowTree(o, rights)
}

// allowTree adds a rule. Rules can only add, so a tree that contains terminals is granted entry by entry, around them.
func (f *floor) allowTree(o *resolve.Object, rights uint64) error {
	if o.Path == "/dev/pts" {
		return f.allow(o, unix.LANDLOCK_ACCESS_FS_READ_DIR)
	}
	if o.Path != "/" && o.Path != "/dev" {
		return f.allow(o, rights)
	}
	if err := f.allow(o, rights&^fileRights); err != nil {
		return err
	}
	entries, err := os.ReadDir(o.Path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(o.Path, entry.Name())
		if name == "/proc" || name == resolve.SharedMemory || entry.Type()&os.ModeSymlink != 0 {
			continue
		}
		child, err := resolve.Find(name)
		if err == nil && child.Exists() && child.Path == name && !child.Stat().IsTerminal() {
			err = f.allowTree(child, rights)
		}
		child.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *floor) allowPath(name string, rights uint64) error {
	o, err := resolve.Find(name)
	if err != nil || !o.Exists() {
		return err
	}
	defer o.Close()
	return f.allow(o, rights)
}

func (f *floor) allow(o *resolve.Object, rights uint64) error {
	if !o.IsDir() {
		rights &= fileRights
	}
	f.pins.keepIfFleeting(o)
	r := rule{rights: rights | f.rules[o.Path].rights, isTree: o.IsDir(), file: o.Stat().ID}
	// A device is opened by the caller where possible: some drivers serve only the process that opened them.
	isMatched := func(x policy.Exclusion) bool { return x.Matches(o.Path) }
	if f.policy.Performs.Changes && (!o.Stat().Is(unix.S_IFCHR) || f.policy.Excludes(isMatched)) {
		r.withheld = r.rights &^ readRights
	}
	f.rules[o.Path] = r
	given := (rights &^ r.withheld) & f.scope.handled().Handled_access_fs
	if err := AddRule(int(f.ruleset.Fd()), o.Handle(), given); err != nil {
		return fmt.Errorf("add a Landlock rule for %q: %w", o.Path, err)
	}
	return nil
}

// pins are handles that keep rules alive. A rule is tied to an inode. 9p makes a new inode for a file that nobody has
// open, and an automounter unmounts a filesystem that nobody uses.
type pins struct {
	handles []int
	is9P    map[uint64]bool // of each device seen
}

// keepIfFleeting keeps a handle on each granted file on 9p, and on one file of each other mount that could expire.
func (p *pins) keepIfFleeting(o *resolve.Object) {
	device := o.Stat().ID.Dev
	keep, seen := p.is9P[device]
	if !seen {
		var fs unix.Statfs_t
		if p.is9P == nil {
			p.is9P = map[uint64]bool{}
		}
		p.is9P[device] = unix.Fstatfs(o.Handle(), &fs) == nil && fs.Type == unix.V9FS_MAGIC
		keep = p.is9P[device] || !resolve.Within(o.Path, "/dev") && !resolve.Within(o.Path, "/proc")
	}
	if !keep || descriptors.Pins.Take(1) != nil {
		return
	}
	if handle, err := procfs.Dup(o.Handle()); err == nil {
		p.handles = append(p.handles, handle)
	} else {
		descriptors.Pins.Release(1)
		descriptors.Pins.NoteShortage()
	}
}

func (p *pins) release() {
	for _, handle := range p.handles {
		_ = unix.Close(handle)
	}
	descriptors.Pins.Release(len(p.handles))
	p.handles = nil
}
