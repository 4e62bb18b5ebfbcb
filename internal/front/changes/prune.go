package changes

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/journal/channel"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/internal/room/journal/undo"
)

const (
	// DefaultLimit bounds one journal, and all that a project keeps beside its latest journal.
	DefaultLimit = 8 << 30
	// MaxAge is how long a journal is kept.
	MaxAge = 14 * 24 * time.Hour
	// A project's journals are cut down to keptJournals once there are more than maxJournals, since finding the
	// contents that no journal needs takes a reading of all.
	keptJournals, maxJournals = 50, 60
)

// Tidy follows a run. It prunes a project's journals, and is quick if nothing is due.
func Tidy(root string) {
	s := storeOf(root)
	dirs, _ := format.Dirs(s) // contain cache prune reports failures
	isDue := s.Used() > DefaultLimit || len(dirs) > maxJournals
	for _, dir := range dirs {
		j := &format.Journal{Dir: dir}
		started, _ := format.Named(dir)
		isDue = isDue || time.Since(started) > MaxAge && time.Since(j.Ended()) > MaxAge && !j.IsRunning()
		// What a killed session has saved is not counted yet.
		isDue = isDue || !j.IsSealed() && !j.IsRunning()
	}
	if isDue {
		_, _ = Prune(project.Key(root), time.Now().Add(-MaxAge), false)
	}
}

// Prune removes a project's journals that ended before a time, that are too many or that take too much space, and then
// the contents that no journal needs. It spares the journals that are in use.
func Prune(key string, since time.Time, isDry bool) (removed int, err error) {
	p := &pruner{store: store.Store(Dir(key)), isDry: isDry}
	if _, err := os.Stat(string(p.store)); err != nil {
		return 0, nil //nolint:nilerr // the project has no journals
	}
	if !isDry {
		p.store.MakeRoom()
		p.sealKilled()
	}
	all, err := byLastChange(p.store)
	if err != nil {
		return 0, err
	}
	for i, j := range all {
		if i >= keptJournals || j.Ended().Before(since) || isEmptyOfVersion1(j) {
			p.remove(j)
		}
	}
	if isDry {
		return p.removed, p.err
	}
	err = p.store.Exclusively(func() error { return p.sweep(since) })
	if errors.Is(err, store.ErrBusy) {
		p.store.ForgetUsed() // so the next run tries again
		err = nil
	}
	return p.removed, errors.Join(p.err, err)
}

// isEmptyOfVersion1 is true for a journal of version 1 that records nothing. Later versions leave none.
func isEmptyOfVersion1(j *format.Journal) bool {
	if summary, isSealed := j.Summary(); !isSealed || summary.Paths > 0 {
		return false
	}
	opened, err := format.Open(j.Dir)
	return err == nil && opened.Version == 1
}

type pruner struct {
	store   store.Store
	isDry   bool
	removed int
	err     error
}

// sealKilled notes the ends of the killed sessions, and so removes the journals that have come to nothing.
func (p *pruner) sealKilled() {
	dirs, _ := format.Dirs(p.store)
	for _, dir := range dirs {
		if j, err := format.Open(dir); err == nil && j.Version == format.Version && !j.IsSealed() && !j.IsRunning() {
			_, _ = undo.Read(j) // a damaged journal stays until it is old
		}
	}
}

func (p *pruner) remove(j *format.Journal) (isRemoved bool) {
	log, err := j.OpenLog(0)
	if err == nil {
		defer log.Close()
	}
	if errors.Is(err, format.ErrInUse) || j.IsRunning() {
		return false
	} else if !p.isDry {
		if err := j.Remove(); err != nil {
			p.err = errors.Join(p.err, err)
			return false
		}
	}
	p.removed++
	return true
}

// sweep keeps the latest journals that fit in the limit, and then the copies that spare a later run its own.
func (p *pruner) sweep(since time.Time) error {
	all, err := byLastChange(p.store)
	if err != nil {
		return err
	}
	unneeded := p.store.Sizes()
	var used, limit int64
	isFull := false
	for i, j := range all {
		needed := map[disk.Sum]int64{}
		err := j.EachSum(func(sum disk.Sum) {
			if size, isUnclaimed := unneeded[sum]; isUnclaimed {
				needed[sum] = size
			}
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		size := sizeOfTree(j.Dir)
		for each := range maps.Values(needed) {
			size += each
		}
		if i == 0 {
			limit = size + DefaultLimit
		}
		if isFull = isFull || used+size > limit; isFull && p.remove(j) {
			continue
		}
		used += size
		maps.DeleteFunc(unneeded, func(sum disk.Sum, _ int64) bool { _, isNeeded := needed[sum]; return isNeeded })
	}
	p.store.ForgetKnown(since, func(sum disk.Sum) bool {
		size, isUnclaimed := unneeded[sum]
		if !isUnclaimed {
			return p.store.Holds(sum)
		} else if used+size > max(limit, DefaultLimit) {
			return false
		}
		used += size
		delete(unneeded, sum)
		return true
	})
	for sum := range unneeded {
		p.err = errors.Join(p.err, p.store.Remove(sum))
	}
	p.removeLeftovers()
	if p.store.SetUsed(used) != nil {
		p.store.ForgetUsed()
	}
	return nil
}

func sizeOfTree(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error { // what cannot be read is not counted
		s, _ := disk.Look(name)
		bytes += s.Used
		return nil
	})
	return bytes
}

// removeLeftovers removes the journals that a killed process was making or removing.
func (p *pruner) removeLeftovers() {
	entries, _ := os.ReadDir(string(p.store))
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && entry.IsDir() && entry.Name()[0] == '.' && time.Since(info.ModTime()) > time.Minute {
			p.err = errors.Join(p.err, scratch.RemoveTree(string(p.store), entry.Name()))
		}
	}
}

// RemoveIfEmpty removes a project's store, if it has neither a journal nor a running session.
func RemoveIfEmpty(key string) error {
	s := store.Store(Dir(key))
	if running, _ := channel.Sessions(s); running != nil || HasAny(key) || len(s.Sizes()) > 0 {
		return nil
	}
	return os.RemoveAll(string(s))
}
