package landlock

import (
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

const (
	// fileRights are the only ones that a rule on a single file may have.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV

	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR |
		unix.LANDLOCK_ACCESS_FS_IOCTL_DEV

	// writeRights leave out making device nodes, which no grant allows.
	writeRights = readRights | fileRights | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
)

// handled returns everything that this version can deny. No rule ever allows a
// port or a socket path, since the supervisor makes each connection itself.
func (abi ABI) handled(openNetwork bool) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if abi >= Truncate {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= TCP && !openNetwork {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if abi >= DeviceIoctl {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if abi >= Scopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if abi >= UnixSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	return attr
}

type ruleset struct {
	fd      int
	handled uint64
}

// Compile returns a ruleset descriptor that holds the policy's files.
// openNetwork leaves TCP to the command, for when it dials for itself.
func Compile(abi ABI, p *policy.Policy, openNetwork bool) (int, error) {
	attr := abi.handled(openNetwork)
	fd, err := createRuleset(&attr)
	if err != nil {
		return -1, fmt.Errorf("create a Landlock ruleset: %w", err)
	}
	if err := (ruleset{fd, attr.Handled_access_fs}).fill(p); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (r ruleset) fill(p *policy.Policy) error {
	for _, root := range p.Roots {
		if root.Anchor == nil || root.Access == policy.ReadAccess && resolve.Within(root.Path, "/proc") {
			continue
		}
		rights := uint64(readRights)
		if root.Access == policy.WriteAccess {
			rights = writeRights
		}
		if err := r.allowRoot(root, rights); err != nil {
			return err
		}
	}
	// A rule cannot name processes that do not exist yet. Landlock keeps others'
	// memory and descriptors closed anyway, and the authorizer hides the rest.
	if err := r.allowPath("/proc", unix.LANDLOCK_ACCESS_FS_READ_FILE|unix.LANDLOCK_ACCESS_FS_READ_DIR); err != nil {
		return err
	}
	if p.PTY() {
		// After setsid this can only be a terminal that the session made.
		return r.allowPath("/dev/tty", fileRights)
	}
	return nil
}

// allowRoot adds the rule for the very file that was anchored. If that has since
// been replaced there is no rule, and so no access.
func (r ruleset) allowRoot(root *policy.Root, rights uint64) error {
	if root.Anchor.Handle() >= 0 {
		return r.allowTree(root.Anchor, rights)
	}
	o, err := resolve.Find(root.Path)
	if err != nil {
		return err
	}
	defer o.Close()
	if o.Path != root.Path || o.Stat().ID != root.Anchor.Stat().ID {
		return nil
	}
	return r.allowTree(o, rights)
}

// allowTree adds a rule. Rules can only add, so a tree that holds terminals is
// granted entry by entry, around them.
func (r ruleset) allowTree(o *resolve.Object, rights uint64) error {
	if o.Path == "/dev/pts" {
		return r.allow(o, unix.LANDLOCK_ACCESS_FS_READ_DIR)
	}
	if o.Path != "/" && o.Path != "/dev" {
		return r.allow(o, rights)
	}
	if err := r.allow(o, rights&^fileRights); err != nil {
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
			err = r.allowTree(child, rights)
		}
		child.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r ruleset) allowPath(name string, rights uint64) error {
	o, err := resolve.Find(name)
	if err != nil || !o.Exists() {
		return err
	}
	defer o.Close()
	return r.allow(o, rights)
}

func (r ruleset) allow(o *resolve.Object, rights uint64) error {
	if !o.IsDir() {
		rights &= fileRights
	}
	if err := addRule(r.fd, o.Handle(), rights&r.handled); err != nil {
		return fmt.Errorf("add a Landlock rule for %q: %w", o.Path, err)
	}
	return nil
}
