package view

import (
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// placeholders are the entries in a store on which its mounts stand. They are empty, and told by their mode of 0.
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

// make ignores a failure, since the mount then fails and says why.
func (p *placeholders) make(l layout, m *mount) {
	holder := l.holder(resolve.Dir(m.At))
	if holder == nil || holder.kind != store {
		return
	}
	where := l.hostPath(resolve.Dir(m.At))
	dir, err := resolve.OpenCanonical(where, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	p.dirs[where] = true
	if m.file.Is(unix.S_IFDIR) {
		_ = unix.Mkdirat(dir, path.Base(m.At), 0)
	} else {
		_ = unix.Mknodat(dir, path.Base(m.At), unix.S_IFREG, 0)
	}
}

func (p *placeholders) remove() {
	for _, lock := range p.locks {
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			for dir := range p.dirs {
				if resolve.Within(dir, lock.Name()) {
					removePlaceholders(dir)
				}
			}
		}
		_ = lock.Close()
	}
}

func removePlaceholders(canonical string) {
	dir, err := resolve.OpenRoot(canonical)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (info.Mode() == fs.ModeDir || info.Mode() == 0 && info.Size() == 0) {
			_ = dir.Remove(entry.Name())
		}
	}
}
