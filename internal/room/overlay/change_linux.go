package overlay

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Takes implements operation.Taker. It takes each change near a held path, and Perform then finds out what is held.
func (l *layer) Takes(op *operation.Op) bool {
	if o := &op.Object; op.Event.TestsWrite {
		return o.Stat().Is(unix.S_IFREG) && !o.Anonymous && !o.CutShort && l.Note(o.Path) == nil &&
			l.holds(policy.Rewrite, o.Path, unix.S_IFREG, o.Symlinks...) != policy.Plain
	}
	effects := operation.Effects(op.Kind, &op.Event)
	for _, e := range effects {
		isNear := op.Object.Stored != "" || e.Act != policy.Rewrite && e.Act != policy.Alter && l.isNear(e.Path)
		if isNear || l.holds(e.Act, e.Path, e.Kind, e.Symlinks...) != policy.Plain {
			return true
		}
	}
	if op.Kind != esauth.Rename || effects == nil {
		return false
	}
	from, to := &op.Object, &op.Second
	return from.IsDir() && !l.movesWhole(from.Path, to.Path) ||
		op.Event.Change.Exchanges && to.IsDir() && !l.movesWhole(to.Path, from.Path)
}

func (l *layer) isNear(canonical string) bool { return l.Crosses(canonical) || l.Has(canonical) }

func (l *layer) movesWhole(from, to string) bool {
	return !slices.ContainsFunc(l.holders, func(h policy.Holder) bool { return !h.MovesWhole(from, to) })
}

// change is one call's work on the store and on the real files.
type change struct {
	*layer
	editor     held.Editor
	authorizer *esauth.Authorizer
	// later, if not nil, has a function tried before each later call of any process, until it reports that it is done.
	later func(func() bool)
}

func (l *layer) edit(a *esauth.Authorizer, later func(func() bool), work func(change) error) error {
	x := change{layer: l, authorizer: a, later: later}
	return l.Edit(x.take, func(e held.Editor) error {
		x.editor, x.editor.KeepsDirs = e, true
		return work(x)
	})
}

// Perform implements seccomp.Performer.
func (l *layer) Perform(c *trap.Call, asUsual func() trap.Reply) (reply trap.Reply) {
	if !c.Event.IsTaken {
		if c.Object.IsMasked && c.Kind == esauth.Read {
			shown, _ := l.shown.Peek(c.Object.Path)
			l.tell(func(t *tally) { t.noteMasked(c.Object.Path, shown.Shown) })
		}
		return asUsual()
	} else if c.Event.TestsWrite {
		return l.foreseeWrite(c, asUsual())
	}
	// The witnesses were not told of the call, since only now is it known which of the host's files it changes.
	witnessed := func() error {
		return esauth.Witnessed(c.Session, c.Kind, &c.Event, func() error {
			if reply = asUsual(); reply.Errno != 0 {
				return reply.Errno
			}
			return nil
		})
	}
	err := l.edit(c.Authorizer, c.Defer, func(x change) error {
		switch c.Kind {
		case esauth.Create:
			return x.create(&c.Object, cmp.Or(c.Event.Change.Kind, unix.S_IFREG), witnessed)
		case esauth.Delete:
			return x.delete(&c.Object, c.RemovesDir)
		case esauth.Rename:
			return x.rename(&c.Event)
		case esauth.Link:
			return x.link(&c.Object, &c.Second, witnessed)
		}
		return x.rewrite(&c.Object, c.Kind == esauth.Write, witnessed)
	})
	return trap.Result(int(reply.Value), err)
}

// foreseeWrite holds a copy of a file once a program has learnt that it may write there. An editor such as vim asks
// when it loads a file, and later refuses to save if the open gives another inode than the stat before it. A copy that
// stays unchanged is dropped when the session ends.
func (l *layer) foreseeWrite(c *trap.Call, answer trap.Reply) trap.Reply {
	if o := &c.Object; answer.Errno == 0 {
		// If this fails, the write itself tries again.
		_ = l.edit(c.Authorizer, nil, func(x change) error {
			if source := x.source(o.Path); source != "" && x.Note(o.Path) == nil {
				return x.own(o.Path, source, o.Symlinks)
			}
			return nil
		})
	}
	return answer
}

// take is the editor's Record. The policy judges each step among the real files, as if the session had asked for it.
func (x change) take(step held.Step, act func() error) error {
	e := &event.Event{Object: x.describe(step.Path), Performed: true, IsLayered: true}
	op := [...]esauth.Operation{
		held.Make: esauth.Create, held.Put: esauth.Create, held.Alter: esauth.MetadataWrite,
		held.Remove: esauth.Delete, held.Move: esauth.Rename,
	}[step.Action]
	if e.Change.Kind = step.Kind; step.Action == held.Put && e.Object.Exists() {
		op, e.Change.Replaces = esauth.Write, true
	}
	if step.Action == held.Move {
		e.Second = x.describe(step.To)
	}
	if !x.allows(op, e) {
		return unix.EACCES
	} else if held.IsNote(step.Path) && x.isStored(step.Path) {
		x.tell(func(t *tally) { t.noteHeld(x.NameOf(step.Path), x.layer) })
	}
	return esauth.Witnessed(x.session, op, e, act)
}

// allows takes a move into the store for a deletion, and one out of the store for a creation.
func (x change) allows(op esauth.Operation, e *event.Event) bool {
	switch from, to := e.Object, e.Second; {
	case from.Stored != "" && (to == nil || to.Stored != ""):
		return true
	case from.Stored != "":
		op, e = esauth.Create, &event.Event{Object: to, Change: e.Change, Performed: true, IsLayered: true}
	case to != nil && to.Stored != "":
		op = esauth.Delete
	}
	return x.authorizer.Allows(x.session, op, e)
}

func (x change) isStored(onHost string) bool { return resolve.Within(onHost, x.Dir) }

// mayRead precedes a copy of a real file, which no later call could tell from the session's own.
func (x change) mayRead(onHost string) bool {
	if st := held.Lstat(onHost); x.isStored(onHost) || !st.Is(unix.S_IFREG) {
		return true
	}
	o, err := resolve.Find(onHost)
	if err != nil {
		return false
	}
	defer o.Close()
	return x.authorizer.Allows(x.session, esauth.Read, &event.Event{Object: o})
}

func (x change) describe(onHost string) *resolve.Object {
	o := resolve.Known(onHost, held.Lstat(onHost))
	if o.Requested = onHost; o.Stat().Mode == 0 {
		o.Missing = unix.ENOENT
	}
	if x.isStored(onHost) {
		o.Stored = onHost
	}
	return o
}

// makeRoom precedes the arrival of a held file. What is held there and is not in force is set aside.
func (x change) makeRoom(canonical string) error {
	if n, _ := x.version(canonical); n == nil && x.Has(canonical) {
		if err := x.editor.SetAside(canonical); err != nil {
			return err
		}
	}
	return x.editor.Prepare(canonical)
}

// hold writes the note of a path, once its file is in the store. A kind of zero is a deletion.
func (x change) hold(canonical string, kind uint32, symlinks ...string) error {
	n := held.Note{Kind: kind, Base: x.StateOf(canonical), Authority: x.authority()}
	if n.Mask = x.formatOf(canonical, symlinks...); n.Mask == "" && x.Note(canonical) != nil {
		n.Mask = x.Note(canonical).Mask
	}
	if n.Mask == mask.GitConfig && n.Base.Kind() == unix.S_IFREG {
		shown, _ := held.Shown(canonical, n.Mask) // without it, an outside change sets the file aside
		n.Settings = []byte(shown.Text)
	}
	return x.editor.Hold(canonical, n)
}

// rewrite changes a file's contents or metadata in the store, to which it first copies the file.
func (x change) rewrite(o *resolve.Object, isWrite bool, asUsual func() error) error {
	source, file := x.source(o.Path), x.File(o.Path)
	switch {
	case o.Stored != "" && (o.Unlinked || o.Stored == x.Aside(o.Path)):
		return asUsual() // no session will find this file again
	case source == "" || o.Unlinked:
		return unix.ENOENT
	case isWrite && unix.Faccessat(unix.AT_FDCWD, source, unix.W_OK, unix.AT_EACCESS) != nil:
		return unix.EACCES
	}
	prior := x.textOf(o.Path, source)
	if err := x.own(o.Path, source, o.Symlinks); err != nil {
		return err
	} else if err := o.Substitute(file); err != nil {
		return err
	}
	defer x.settle(o.Path, prior)
	return asUsual()
}

// own makes the held file of a path this session's, as a copy of the source if need be.
func (x change) own(canonical, source string, symlinks []string) error {
	st, n, own := held.Lstat(source), x.Note(canonical), x.authority()
	isHeld := source == x.File(canonical)
	if isHeld && n.Depth == own.Depth && slices.Equal(n.Credentials, own.Credentials) {
		x.tell(func(t *tally) { t.noteHeld(canonical, x.layer) })
		return nil
	} else if !x.mayRead(source) {
		return unix.EACCES
	} else if err := x.makeRoom(canonical); err != nil {
		return err
	}
	// Another name of the file would keep a stronger session's authority.
	if !isHeld || st.Links > 1 && !st.Is(unix.S_IFDIR) {
		if err := x.editor.Clone(source, x.File(canonical)); err != nil {
			return err
		}
	}
	return x.hold(canonical, st.Kind(), symlinks...)
}

// arrivesHeld reports whether a new file at a path is held. If not, it has made the parent directory real.
func (x change) arrivesHeld(canonical string, kind uint32, symlinks ...string) bool {
	n, _ := x.version(canonical)
	isDeleted := n != nil && n.Base.Mode != 0
	return isDeleted || x.holds(policy.Arrive, canonical, kind, symlinks...) != policy.Plain ||
		!x.makeReal(resolve.Dir(canonical))
}

// makeReal publishes an empty directory that was held only for the sake of its entries, and reports whether the host
// then has the directory.
func (x change) makeReal(dir string) bool {
	if real := held.Lstat(dir); real.Mode != 0 {
		return real.Is(unix.S_IFDIR)
	}
	return x.holds(policy.Arrive, dir, unix.S_IFDIR) != policy.Held && x.makeReal(resolve.Dir(dir)) &&
		x.editor.Clone(x.File(dir), dir) == nil && x.editor.Drop(dir) == nil
}

// revive brings back a real directory in whose place the session has just made another. The deletions of its entries
// stay held, and so does a new mode that may not be published.
func (x change) revive(canonical string) error {
	real, own := held.Lstat(canonical), held.Lstat(x.File(canonical))
	if !real.Is(unix.S_IFDIR) || !own.Is(unix.S_IFDIR) {
		return nil
	} else if real.Mode != own.Mode {
		if x.holds(policy.Alter, canonical, unix.S_IFDIR) != policy.Plain {
			return nil
		} else if err := x.editor.Chmod(canonical, own.Mode); err != nil {
			return err
		}
	}
	return x.editor.Drop(canonical)
}

// mayChangeEntry makes the check that the kernel would make of a name's directory.
func (x change) mayChangeEntry(canonical string) error {
	return unix.Faccessat(unix.AT_FDCWD, x.source(resolve.Dir(canonical)), unix.W_OK|unix.X_OK, unix.AT_EACCESS)
}

func (x change) create(o *resolve.Object, kind uint32, asUsual func() error) error {
	if err := x.mayChangeEntry(o.Path); err != nil {
		return err
	} else if !x.arrivesHeld(o.Path, kind, o.Symlinks...) {
		return asUsual()
	} else if err := x.makeRoom(o.Path); err != nil {
		return err
	}
	o.Stored = x.File(o.Path)
	if err := asUsual(); err != nil {
		return err
	}
	defer x.settle(o.Path, "")
	if err := x.hold(o.Path, kind, o.Symlinks...); err != nil {
		return err
	}
	return x.revive(o.Path)
}

// link gives a held file only held names, and a real file only real ones.
func (x change) link(from, to *resolve.Object, asUsual func() error) error {
	kind := from.Stat().Kind()
	isUnnamed := from.Unlinked && from.Stat().Links == 0 && from.Stored == ""
	isHeld := from.Stored != "" || x.holds(policy.Rewrite, from.Path, kind, from.Symlinks...) != policy.Plain
	switch {
	case to.Exists():
		return unix.EEXIST
	case from.IsDir():
		return unix.EPERM
	case (!isUnnamed || isHeld) && isHeld != x.arrivesHeld(to.Path, kind):
		return unix.EXDEV
	case !isHeld:
		return x.create(to, kind, asUsual)
	}
	return x.rewrite(from, false, func() error { return x.create(to, kind, asUsual) })
}
