package journal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/recorder"
)

// sees reports whether the changes to an object are journalled.
func (s *room) sees(o *resolve.Object) bool {
	isIn := func(dirs []string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return resolve.Within(o.Path, dir) })
	}
	if store := string(s.settings.Held); store != "" && resolve.Within(o.OnHost(), store) {
		return !o.Unlinked
	}
	reach := s.Session.Policy.Reach(o.Path)
	isWritable := reach.Allows(policy.WriteAccess) && !reach.Root.IsShm
	hasPath := !o.Anonymous && !o.Unlinked && o.Owner == resolve.NoProcess
	return isWritable && hasPath && !isIn(s.temporary) && (!isIn(s.unseen) || isIn(s.seen))
}

func (s *room) inherit(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if st, _ := resolve.Fstat(fd); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || !st.Is(unix.S_IFREG) {
		return nil //nolint:nilerr // a closed stream changes nothing
	}
	o, err := resolve.Find(disk.DescriptorPath(fd))
	if err != nil {
		return err
	}
	defer o.Close()
	describe := s.describerOf(esauth.Write, &event.Event{Object: o, GivesWriter: true})
	if describe == nil {
		return nil
	}
	return s.recorder.Do(describe, func() error { return nil })
}

// Before implements esauth.Witness. No change is made unless what it destroys has been saved.
func (s *room) Before(op esauth.Operation, e *event.Event) (after func(bool), err error) {
	if o := e.Object; op == esauth.Write && o != nil && o.Stat().Is(unix.S_IFIFO) && s.sees(o) {
		// Writing gives a FIFO a new time. The open can wait for a reader, so no other change may wait for it.
		if after, err := s.recorder.Record(func(c *recorder.Change) error { return c.See(s.pathOf(o)) }); err == nil {
			after(true)
		}
		return nil, nil
	}
	describe := s.describerOf(op, e)
	if describe == nil {
		return nil, nil
	}
	after, err = s.recorder.Record(describe)
	if later, isLater := errors.AsType[recorder.Later](err); isLater {
		return nil, esauth.NotYet{Ready: later.Ready}
	} else if err != nil {
		return nil, fmt.Errorf("it could not be saved for undo: %w", err)
	} else if !recorder.IsToldOutcomes {
		after(true)
		return nil, nil
	}
	return after, nil
}

// describer says to the recorder what a call is about to change.
type describer = func(*recorder.Change) error

func (s *room) pathOf(o *resolve.Object) recorder.Path {
	return recorder.Path{Name: o.OnHost(), IsUnseen: !s.sees(o)}
}

func kindOf(o *resolve.Object) uint32 { return o.Stat().Mode & unix.S_IFMT }

// describerOf returns nil for a call that changes nothing that is journalled, or that is sure to fail.
func (s *room) describerOf(op esauth.Operation, e *event.Event) describer {
	o, second := e.Object, e.Second
	if o == nil || op == esauth.Execute || op == esauth.Connect || o.CutShort || second != nil && second.CutShort {
		return nil
	} else if resolve.IsDeep(o.Path) && s.sees(o) || second != nil && resolve.IsDeep(second.Path) && s.sees(second) {
		return func(*recorder.Change) error { return unix.ENAMETOOLONG }
	}
	p := s.pathOf(o)
	switch {
	case op == esauth.Create && !e.Unnamed && !o.Exists() && !p.IsUnseen:
		kind := cmp.Or(e.Change.Kind, unix.S_IFREG)
		return func(c *recorder.Change) error { return c.Make(p, kind, e.GivesWriter) }
	case op == esauth.Create || !o.Exists() || o.Anonymous || o.Owner != resolve.NoProcess:
		return nil
	case op == esauth.Write || op == esauth.MetadataWrite:
		return describeInPlace(op, e, p)
	case op == esauth.Delete && !o.EndsInDots() && (!p.IsUnseen || s.recorder.IsOpenBeneath(p.Name)):
		return func(c *recorder.Change) error { return c.Remove(p, o.Stat().Is(unix.S_IFREG)) }
	case op == esauth.Link && !second.Exists():
		return describeLink(o, p, s.pathOf(second))
	case op == esauth.Rename:
		return s.describeRename(e, p, s.pathOf(second))
	}
	return nil
}

func describeInPlace(op esauth.Operation, e *event.Event, p recorder.Path) describer {
	o, st := e.Object, e.Object.Stat()
	change := func(c *recorder.Change, p recorder.Path) error {
		if op == esauth.Write {
			return c.Write(p, e.GivesWriter)
		}
		return c.Alter(p)
	}
	switch {
	case op == esauth.Write && !st.Is(unix.S_IFREG):
		return nil
	case op == esauth.Write && e.Change.Replaces:
		return func(c *recorder.Change) error { return c.Replace(p) }
	case o.Unlinked && st.Links > 0 && st.Is(unix.S_IFREG):
		return withOtherName(o, change)
	case p.IsUnseen && (st.Links <= 1 || o.IsDir() || o.Unlinked): // a cache may link to a project's file
		return nil
	}
	return func(c *recorder.Change) error { return change(c, p) }
}

// withOtherName describes a change of a file that was reached by a descriptor, under a name that has been removed.
func withOtherName(o *resolve.Object, change func(*recorder.Change, recorder.Path) error) describer {
	return func(c *recorder.Change) error {
		file, err := o.Open()
		if err != nil {
			return err
		}
		defer file.Close()
		name, err := c.NameOf(disk.File(file.Fd()))
		if name == "" {
			return err
		}
		return change(c, recorder.Path{Name: name})
	}
}

func describeLink(o *resolve.Object, from, to recorder.Path) describer {
	link := func(c *recorder.Change) error { return c.Link(from, to, kindOf(o)) }
	if o.Unlinked && o.Stat().Links > 0 && o.Stat().Is(unix.S_IFREG) {
		// The store's own file must not gain a name, and a file with another name must be known under that name.
		detach := withOtherName(o, (*recorder.Change).See)
		return func(c *recorder.Change) error {
			if err := detach(c); err != nil || to.IsUnseen {
				return err
			}
			return link(c)
		}
	} else if to.IsUnseen && from.IsUnseen || o.IsDir() {
		return nil
	}
	return link
}

func (s *room) describeRename(e *event.Event, from, to recorder.Path) describer {
	o, second := e.Object, e.Second
	isSameFile := second.Exists() && second.Stat().ID == o.Stat().ID
	isNested := resolve.Within(to.Name, from.Name) || resolve.Within(from.Name, to.Name)
	switch {
	case o.EndsInDots() || second.EndsInDots() || isSameFile || isNested || e.NoReplace && second.Exists():
		return nil
	case from.IsUnseen && to.IsUnseen && !s.recorder.IsOpenBeneath(from.Name) && !s.recorder.IsOpenBeneath(to.Name):
		return nil
	case e.Change.Exchanges && !second.Exists():
		return nil
	case e.Change.Exchanges:
		return func(c *recorder.Change) error { return c.Swap(from, to, kindOf(o), kindOf(second)) }
	case second.Exists() && second.IsDir() != o.IsDir():
		return nil
	}
	return func(c *recorder.Change) error { return c.Move(from, to, kindOf(o)) }
}
