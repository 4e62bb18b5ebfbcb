package recorder

import (
	"slices"
	"sync/atomic"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// unsettled is a file that has been changed, and whose resulting state is not in the log yet. For a file that was
// opened for writing, that state is noted once the session's last writable descriptor has closed. The kernel's events
// come in order, so they show a write by someone else after that close, however late they are read.
type unsettled struct {
	names []Path
	kind  uint32
	// before is the state before the change. A new file has only an ID, and that is zero until the file is known.
	before disk.State
	// isWrite is false for a change of metadata.
	isWrite, wasCovered bool
	carried             *carried
	// hidesWrites says that a write through a mapping, which sends no event, may have set no time either. That holds
	// for a page that was dirty at a checkpoint, and on some filesystems for any page.
	hidesWrites bool
	// closedState is set if the file has been read, and found closed, ahead of being settled.
	closedState *disk.State
	// left is set once the file is settled.
	left *disk.State

	// watch is zero if the file is not watched, and so has to be polled.
	watch         int32
	opens, closes int
	// holder is the process of the session that was last found to have the file open, or zero.
	holder int
	// joins counts the further changes that the session has made while the file was open.
	joins int
	// hasNewClose says that a descriptor has closed since the file was last found open. wasBusy says that it was found
	// open once after that, as it can be while the kernel is still closing it.
	hasNewClose, wasBusy bool
	// rights are the permission bits that the session has left the file with so far.
	rights uint32
	// isModified says that the session has written to the file. isDisturbed says that someone else has, or has had the
	// file open for writing.
	isModified, isDisturbed bool
}

// follower is the part of a Recorder that follows the unsettled files.
type follower struct {
	byName      map[string]*unsettled
	byID        map[disk.ID]*unsettled
	watcher     *watcher
	isFollowing bool
	unverified  []unverified
	// hasAliases says that a file has been followed under a name that is not journalled. It is read without mu.
	hasAliases atomic.Bool
}

// follow starts on a file whose change has just been made.
func (r *Recorder) follow(u *unsettled, isOpen bool) {
	if !isOpen && !r.isBlind() {
		r.settle([]*unsettled{u}, always)
		return
	}
	if isOpen {
		u.opens = 1
		r.watcher.add(u)
	}
	if !r.isBlind() {
		u.lookAfterOpen()
		r.byID[u.before.ID] = u
	}
	r.index(u, u.names[0])
	r.wake()
}

// lookAfterOpen finds out which file a name was made for, or whether the open itself has emptied the file.
func (u *unsettled) lookAfterOpen() {
	st := u.noteRights()
	if !u.before.Exists() {
		u.before.ID = disk.IDOf(u.names[0].Name, &st)
	} else if st.Size != u.before.Size || st.Modified != u.before.Modified {
		u.isModified = true
	}
}

func (u *unsettled) noteRights() resolve.Stat {
	st, _ := resolve.Lstat(u.names[0].Name) // a file that has gone is found so when it is settled
	u.rights = st.Mode & 0o777
	return st
}

// join follows a further change of a file that is still open.
func (r *Recorder) join(u *unsettled, givesWriter bool) {
	wasDisturbed := u.isDisturbed
	u.joins++
	if givesWriter {
		u.opens++
	}
	r.watcher.drain() // the change itself may have come just after the last close
	u.isDisturbed = wasDisturbed
}

// forgiveUndo keeps what an undo has done to the open files from passing for someone else's work.
func (r *Recorder) forgiveUndo() {
	r.watcher.drain()
	r.findRenamed()
	for _, u := range r.byName {
		u.closes, u.closedState = min(u.closes, max(u.opens-1, 0)), nil
		u.isModified, u.isDisturbed = u.isModified || u.isDisturbed, false
		u.noteRights()
	}
}

// findRenamed searches for the open files that no longer have their names.
func (r *Recorder) findRenamed() {
	var lost []disk.ID
	for id, u := range r.byID {
		if now, _ := disk.Look(u.names[0].Name); now.ID != id && !u.names[0].IsUnseen {
			lost = append(lost, id)
		}
	}
	disk.FindNames(r.header.Roots, lost, func(canonical string, now *disk.State) bool {
		u := r.byID[now.ID]
		if old := u.names[0].Name; r.byName[old] == u {
			delete(r.byName, old)
		}
		u.names[0].Name, r.byName[canonical] = canonical, u
		return true
	})
}

func (r *Recorder) name(u *unsettled, p Path) {
	u.names = append(u.names, p)
	r.index(u, p)
}

func (r *Recorder) index(u *unsettled, p Path) {
	if r.byName[p.Name] = u; p.IsUnseen {
		r.hasAliases.Store(true)
	}
}

// unname stops following a file that has lost its last name.
func (r *Recorder) unname(u *unsettled, name string) {
	u.names = slices.DeleteFunc(u.names, func(p Path) bool { return p.Name == name })
	if delete(r.byName, name); len(u.names) == 0 {
		r.drop(u)
	}
}

func (r *Recorder) drop(u *unsettled) {
	r.watcher.remove(u)
	if r.byID[u.before.ID] == u {
		delete(r.byID, u.before.ID)
	}
	for _, p := range u.names {
		delete(r.byName, p.Name)
	}
}

// rename keeps up the names of the unsettled files.
func (r *Recorder) rename(from, to string, isSwap bool) {
	moved := map[*unsettled]bool{}
	for name, u := range r.byName {
		if resolve.Within(name, from) || isSwap && resolve.Within(name, to) {
			moved[u] = true
			delete(r.byName, name)
		}
	}
	for u := range moved {
		for i := range u.names {
			if name := &u.names[i].Name; resolve.Within(*name, from) {
				*name = to + (*name)[len(from):]
			} else if isSwap && resolve.Within(*name, to) {
				*name = from + (*name)[len(to):]
			}
			r.byName[u.names[i].Name] = u
		}
	}
}

// settleStale comes before a free name is taken. A file that is followed under that name has been removed outside.
func (r *Recorder) settleStale(name string) {
	if u := r.byName[name]; u != nil {
		r.settle([]*unsettled{u}, always)
	}
}

// release comes before a name that is not journalled is removed or replaced.
func (c *Change) release(p Path) {
	if c.byName[p.Name] == nil {
		return
	}
	s, _ := disk.Look(p.Name)
	if u := c.stillOpen(p, &s, true); u != nil {
		c.ifMade = append(c.ifMade, func() { c.unname(u, p.Name) })
	}
}

// stillOpen returns what follows a file that is about to be changed again, if the session still has the file open.
// Otherwise it settles the file, and brings the state s up to date.
func (r *Recorder) stillOpen(p Path, s *disk.State, losesName bool) *unsettled {
	u := r.byName[p.Name]
	if u != nil && u.before.ID != s.ID && u.before.ID != (disk.ID{}) {
		r.settleStale(p.Name)
		u = nil
	}
	if u == nil {
		u = r.byID[s.ID]
	}
	if u == nil {
		return nil
	}
	// What someone else has written to the file must be saved before the file goes.
	if r.settle([]*unsettled{u}, urgently) != nil && losesName && u.isDisturbed {
		r.settle([]*unsettled{u}, always)
	}
	if left := u.left; left != nil {
		if left.ID == s.ID {
			*s, s.Sum = *left, ""
		}
		return nil
	}
	if r.byName[p.Name] != u {
		r.adoptName(u, p, s)
	}
	if losesName && len(u.names) == 1 && s.Links > 1 {
		if other := r.otherName(s.ID, p.Name); other != "" {
			r.adoptName(u, Path{Name: other}, s)
		}
	}
	return u
}

func (r *Recorder) adoptName(u *unsettled, p Path, s *disk.State) {
	r.name(u, p)
	if !p.IsUnseen {
		r.note([]format.Step{{Op: format.See, Path: disk.Name(p.Name), State: new(*s)}})
	}
}

// note appends steps that follow a change. If that fails, the journal is sealed as after a kill.
func (r *Recorder) note(steps []format.Step) {
	if steps == nil {
		return
	} else if _, err := r.log.Append(steps); err == nil {
		r.live.Add(steps)
	}
}

func (r *Recorder) allUnsettled() (all []*unsettled) {
	for name, u := range r.byName {
		if name == u.names[0].Name {
			all = append(all, u)
		}
	}
	return all
}

// IsOpenBeneath reports whether a file is followed under a name at or beneath a path that is not journalled.
func (r *Recorder) IsOpenBeneath(canonical string) bool {
	if !r.hasAliases.Load() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.byName {
		if resolve.Within(name, canonical) {
			return true
		}
	}
	return false
}
