package view

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// placeholders are the mount points that the view makes in private directories. They are empty, and are recognized by
// their modes: 1500 for a directory and 1000 for a file.
//
// Removing a mount point would unmount it in every session that shares the private directory. So each session has a
// shared lock on the parent of a lasting private directory, and the last session to end removes the mount points.
type placeholders struct {
	locks []*os.File
	dirs  map[string]bool // the host's directories that have placeholders
}

func (p *placeholders) lock(private []policy.Mapping) {
	p.dirs = map[string]bool{}
	locked := map[string]bool{}
	for _, in := range private {
		if above := resolve.Dir(in.Target); in.Lasts && !locked[above] {
			if dir, err := os.Open(above); err == nil {
				_ = unix.Flock(int(dir.Fd()), unix.LOCK_SH) // where there are no locks, no placeholder is removed
				p.locks, locked[above] = append(p.locks, dir), true
			}
		}
	}
}

// make creates the mount point of a mount in a private directory. It fails if an ancestor directory there is a symlink,
// which the kernel would follow.
func (p *placeholders) make(l layout, m *mount) error {
	holder := l.holder(resolve.Dir(m.At))
	if holder == nil || holder.kind != target {
		return nil
	}
	where := l.hostPath(resolve.Dir(m.At))
	dir, err := resolve.OpenCanonical(where, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("cannot enter the private %s: %w", resolve.Dir(m.At), err)
	}
	defer unix.Close(dir)
	p.dirs[where] = true
	// The name may be taken already. If that entry cannot be a mount point, the mount will fail.
	if m.File.Is(unix.S_IFDIR) {
		_ = unix.Mkdirat(dir, path.Base(m.At), unix.S_ISVTX|0o500)
	} else {
		_ = unix.Mknodat(dir, path.Base(m.At), unix.S_IFREG|unix.S_ISVTX, 0)
	}
	return nil
}

// release removes the placeholder of a mount that has been unmounted, unless another session may have a mount on it.
func (p *placeholders) release(l layout, at string) {
	where := l.hostPath(resolve.Dir(at))
	isShared := slices.ContainsFunc(p.locks, func(lock *os.File) bool { return resolve.Within(where, lock.Name()) })
	if p.dirs[where] && !isShared {
		removePlaceholders(where, path.Base(at))
	}
}

func (p *placeholders) remove() {
	for _, lock := range p.locks {
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			for dir := range p.dirs {
				if resolve.Within(dir, lock.Name()) {
					removePlaceholders(dir, "")
				}
			}
		}
		_ = lock.Close()
	}
}

// removePlaceholders removes the placeholders in a directory, or only the one with a given name.
func removePlaceholders(canonical, name string) {
	dir, err := resolve.OpenRoot(canonical)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || name != "" && entry.Name() != name {
			continue
		}
		if info.Mode() == fs.ModeSticky|fs.ModeDir|0o500 || info.Mode() == fs.ModeSticky && info.Size() == 0 {
			_ = dir.Remove(entry.Name())
		}
	}
}
