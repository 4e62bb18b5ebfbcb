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

// placeholders are the entries in a store on which its mounts stand. They are empty, and told by their modes: 1500 for a directory and 1000 for a file.
//
// Removing one would take its mount from every session that shares the store. So each
// holds a lock on the directory above a lasting store, and the last to end removes them.
type placeholders struct {
	locks []*os.File
	dirs  map[string]bool // that have some
}

func (p *placeholders) lock(private []policy.StandIn) {
	p.dirs = map[string]bool{}
	locked := map[string]bool{}
	for _, in := range private {
		if above := resolve.Dir(in.Store); in.Lasts && !locked[above] {
			if dir, err := os.Open(above); err == nil {
				_ = unix.Flock(int(dir.Fd()), unix.LOCK_SH) // where there are no locks, none is ever removed
				p.locks, locked[above] = append(p.locks, dir), true
			}
		}
	}
}

// make fails if the way to the place is not the store's own directories. The kernel would follow a symlink there.
func (p *placeholders) make(l layout, m *mount) error {
	holder := l.holder(resolve.Dir(m.At))
	if holder == nil || holder.kind != store {
		return nil
	}
	where := l.hostPath(resolve.Dir(m.At))
	dir, err := resolve.OpenCanonical(where, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("cannot enter the private %s: %w", resolve.Dir(m.At), err)
	}
	defer unix.Close(dir)
	p.dirs[where] = true
	// The name may be taken already. If what has it will not do, the mount says so.
	if m.File.Is(unix.S_IFDIR) {
		_ = unix.Mkdirat(dir, path.Base(m.At), unix.S_ISVTX|0o500)
	} else {
		_ = unix.Mknodat(dir, path.Base(m.At), unix.S_IFREG|unix.S_ISVTX, 0)
	}
	return nil
}

// release removes that of a mount which has been taken off, unless another session may have one on it.
func (p *placeholders) release(l layout, at string) {
	where := l.hostPath(resolve.Dir(at))
	if p.dirs[where] && !slices.ContainsFunc(p.locks, func(lock *os.File) bool { return resolve.Within(where, lock.Name()) }) {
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

// removePlaceholders removes those in a directory, or only the one that is named.
func removePlaceholders(canonical, name string) {
	dir, err := resolve.OpenRoot(canonical)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if name != "" && entry.Name() != name {
			continue
		}
		if info, err := entry.Info(); err == nil && (info.Mode() == fs.ModeSticky|fs.ModeDir|0o500 || info.Mode() == fs.ModeSticky && info.Size() == 0) {
			_ = dir.Remove(entry.Name())
		}
	}
}
