// Package migrate rewrites a journal of version 1 in the present format.
//
// Version 1 has only each path's first and last state. The steps that are written for it lead from the one to the
// other.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// Migrate leaves a journal of the present version alone. If it is killed, the journal is still of version 1.
func Migrate(j *format.Journal) error {
	if j.Version == format.Version {
		return nil
	}
	old, err := j.OpenLog(time.Second)
	if errors.Is(err, format.ErrInUse) {
		return fmt.Errorf("an earlier release is still running session %.8s; wait for its end", j.Session)
	} else if err != nil {
		return err
	}
	defer old.Close()
	if now, err := format.Open(j.Dir); err != nil {
		return err
	} else if *j = *now; j.Version == format.Version {
		return nil // another process has just migrated it
	}
	lock, err := j.Store().OpenLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	lock.Share()
	j.Store().MakeRoom()
	j.Store().ForgetUsed()
	summary, isSealed := j.Summary()
	if !isSealed {
		summary = format.Summary{Ended: j.LastWritten().UTC(), IsLate: true}
	}
	header := j.Header
	header.LacksFacts = true
	if err := j.Rewrite(header, func(log *format.Log) error { return convertAll(log, &summary) }); err != nil {
		return err
	}
	return errors.Join(j.WriteSummary(summary), removeOldFiles(j.Dir))
}

func convertAll(log *format.Log, summary *format.Summary) (err error) {
	if summary.Paths, err = convert(log, log.Dir, 0); err != nil {
		return err
	}
	if _, err := log.Append(format.Mark{Kind: format.End, Time: summary.Ended, IsLate: summary.IsLate}); err != nil {
		return err
	}
	all, err := standingUndos(log.Dir)
	if err != nil {
		return err
	}
	for i, each := range all {
		_, err = log.Append(format.Mark{Kind: each.kind, Number: each.number, Time: each.Started})
		if err == nil {
			_, err = convert(log, each.Dir, i+1)
		}
		if err == nil {
			_, err = log.Append(format.Mark{Kind: format.Done, IsLate: !each.IsSealed()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func removeOldFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() || name == "end" || name == "draft" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

// convert appends the steps for the journal in dir, and returns how many paths differ. The journals of one session have
// different serial numbers.
func convert(log *format.Log, dir string, serial int) (paths int, err error) {
	entries, err := read(dir)
	if err != nil {
		return 0, fmt.Errorf("the journal %s is damaged: %w", dir, err)
	}
	c := converter{log: log, dir: dir, sums: map[uint64]disk.Sum{}, places: map[uint64]disk.Name{}}
	identify(entries, log.Roots, serial)
	for _, e := range entries {
		if err := c.storeContents(e); err != nil {
			return 0, err
		}
	}
	c.findMoved(entries)
	for _, e := range entries {
		if e.IsDir() {
			c.add(format.See, e.Path, "", e.State)
		}
	}
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.end.IsSame })
	for _, e := range slices.Backward(entries) {
		c.takeAway(e)
	}
	for _, e := range entries {
		c.putInPlace(e)
	}
	for steps := range slices.Chunk(c.steps, 256) {
		if _, err := log.Append(steps); err != nil {
			return 0, err
		}
	}
	return len(entries), nil
}

type converter struct {
	log   *format.Log
	dir   string
	steps []format.Step
	// sums and places are by the number of a file. A place is where a file that has only moved is, after the steps so
	// far.
	sums   map[uint64]disk.Sum
	places map[uint64]disk.Name
	// unsaved has the files whose contents never were in danger, and which are somewhere at the end.
	unsaved map[inode]*entry
}

func (c *converter) add(op format.Op, path, to disk.Name, s disk.State) {
	c.steps = append(c.steps, format.Step{Op: op, Path: path, To: to, State: &s})
}

// lostSum stands for contents whose copy was cut short. No object has it, so undo refuses the path.
var lostSum = disk.Sum(strings.Repeat("0", 64))

func (c *converter) storeContents(e *entry) error {
	if e.Sum = c.sums[e.File]; e.Sum != "" || !e.IsFile() {
		return nil
	}
	name := filepath.Join(c.dir, "files", strconv.FormatUint(e.File, 10))
	f, s, err := disk.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	store := c.log.Store()
	switch s.Sum, err = f.Sum(&s); {
	case s.Size != e.Size:
		s.Sum = lostSum
	case err == nil && !store.Has(&s) && (s.Links > 1 || store.Adopt(name, s.Sum) != nil):
		s.Sum, _, err = store.Copy(context.Background(), f, &s)
	}
	e.Sum, c.sums[e.File] = s.Sum, s.Sum
	return err
}

// findMoved can go by inode numbers, since version 1 saved each file before its last name was removed.
func (c *converter) findMoved(entries []*entry) {
	candidates := map[inode]*entry{}
	for _, e := range entries {
		if e.IsFile() && e.Sum == "" {
			candidates[e.inode()] = e
		}
	}
	c.unsaved = map[inode]*entry{}
	for _, e := range entries {
		// A number can still have come round again, if a file was replaced outside.
		if first := candidates[e.end.inode()]; first != nil && e.end.IsFile() && e.end.Size == first.Size {
			if c.unsaved[e.end.inode()] = first; e.keepsItsFile() {
				c.places[first.File] = e.Path
			}
		}
	}
}

// draftOf returns a name that a file has only between two steps.
func draftOf(e *entry) disk.Name { return disk.Name(fmt.Sprintf("/%s%d", format.DraftPrefix, e.File)) }

func (c *converter) takeAway(e *entry) {
	isUnsaved := e.IsFile() && c.unsaved[e.inode()] != nil
	switch {
	case !e.Exists() || e.IsDir() && e.end.IsDir() || isUnsaved && e.keepsItsFile():
	case isUnsaved && c.places[e.File] == "":
		c.places[e.File] = draftOf(e)
		c.add(format.Move, e.Path, draftOf(e), e.State)
	case e.end.IsDir():
		// An undo that removes a name is taken to be done with it, so the directory would lose its other entries.
		c.add(format.Move, e.Path, draftOf(e), e.State)
		c.add(format.Remove, draftOf(e), "", e.State)
	default:
		c.add(format.Remove, e.Path, "", e.State)
	}
}

func (c *converter) putInPlace(e *entry) {
	left, first := e.end.State, c.unsaved[e.end.inode()]
	switch {
	case !left.Exists():
		return
	case e.IsDir() && left.IsDir():
		c.add(format.Alter, e.Path, "", e.State)
	case first == nil || !left.IsFile():
		c.add(format.Make, e.Path, "", disk.State{Mode: left.Kind()})
	default:
		from := c.places[first.File]
		if strings.HasPrefix(string(from), "/"+format.DraftPrefix) {
			c.add(format.Move, from, e.Path, first.State)
			c.places[first.File] = e.Path
		} else if !e.keepsItsFile() {
			c.add(format.Link, from, e.Path, first.State)
		}
		left.ID = first.ID
		c.add(format.Alter, e.Path, "", first.State)
		c.add(format.Left, e.Path, "", left)
		first.State = left // a further name finds the file so
		return
	}
	c.add(format.Left, e.Path, "", left)
}
