package overlay

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// maxShown bounds the masked files that are remembered. A file that is forgotten is read again.
const maxShown = 256

// layer is what one session sees of the project's held changes and masked files. It implements resolve.Layer, and no
// lookup changes what is held.
type layer struct {
	*held.Store
	room        *room
	session     *session.Session
	holders     []policy.Holder
	credentials atomic.Pointer[credentials]
	shown       *lru.Cache[string, shownFile] // by path
	// isDry keeps the layer from making copies, since no program will read them.
	isDry bool
}

// shownFile is a real file as sessions see it, for as long as the file and git's index keep their versions.
type shownFile struct {
	mask.Shown
	file, index resolve.Version
}

func (r *room) newLayer(s *session.Session, store *held.Store) *layer {
	l := &layer{Store: store, room: r, session: s, holders: s.Policy.Holders(), isDry: r.Request.DryRun}
	l.shown, _ = lru.New[string, shownFile](maxShown) // only a size below one fails
	return l
}

// holds returns the strictest answer of the session and its ancestors.
func (l *layer) holds(act policy.Act, canonical string, kind uint32, symlinks ...string) (holding policy.Holding) {
	for _, h := range l.holders {
		holding = max(holding, h.Holds(act, canonical, kind, symlinks...))
	}
	return holding
}

func (l *layer) formatOf(canonical string, symlinks ...string) mask.Format {
	for _, h := range l.holders {
		if format := h.Masks(canonical, symlinks...); format != "" {
			return mask.Format(format)
		}
	}
	return ""
}

// version returns the note of a path if the session sees what is held there, and then where that lies. A deletion lies
// nowhere.
func (l *layer) version(canonical string) (_ *held.Note, stored string) {
	n := l.Note(canonical)
	if n == nil || !slices.ContainsFunc(l.holders, func(h policy.Holder) bool { return !h.Lifts(canonical) }) {
		return nil, ""
	}
	if n.Kind != 0 {
		stored = l.File(canonical)
	}
	if !l.Stands(canonical, n) {
		text, isMerged := l.Merged(canonical, n)
		if !isMerged {
			return nil, ""
		} else if !l.isDry {
			stored, _ = l.Copy(canonical, text, new(held.Lstat(canonical)))
		}
	}
	if lacked, isTrusted := l.trusts(n.Authority); !isTrusted {
		l.tell(func(t *tally) { t.noteUnseen(canonical, lacked) })
		return nil, ""
	}
	return n, stored
}

// Entry implements resolve.Layer.
func (l *layer) Entry(canonical string) (handle int, stored string, err error) {
	// A file that is missing has just been published or dropped, perhaps by another process.
	for range 3 {
		n, stored := l.version(canonical)
		if n == nil {
			return -1, "", nil
		} else if stored == "" {
			break
		} else if handle, err = resolve.Pin(stored); !errors.Is(err, unix.ENOENT) {
			return handle, stored, err
		}
		l.Refresh()
	}
	return -1, "", unix.ENOENT
}

// NameOf implements resolve.Layer.
func (l *layer) NameOf(stored string) string { return held.NameOf(l.Dir, stored) }

// Screen implements resolve.Layer. If a file cannot be masked, it is left unscreened, and the guards refuse to read it.
func (l *layer) Screen(o *resolve.Object) {
	o.IsMerged = (o.Stored != "" || l.Has(o.Path)) && o.IsDir() && l.HasEntries(o.Path)
	// A held file has real secrets if the session that held it did not mask it.
	format := l.formatOf(o.Path, o.Symlinks...)
	if format != "" && o.Stored != "" {
		if n := l.Note(o.Path); n != nil && n.Mask != "" {
			format = ""
		}
	}
	if format == "" || !o.Stat().Is(unix.S_IFREG) {
		o.IsScreened = true
		return
	}
	shown, err := l.show(o, format)
	if err == nil && shown.IsMasked && !l.isDry {
		var stored string
		if stored, err = l.Copy(o.Path, shown.Text, o.Stat()); err == nil {
			err = o.Substitute(stored)
		}
	}
	o.IsScreened, o.IsMasked = err == nil, err == nil && shown.IsMasked
}

// show reads the very file that was looked up.
func (l *layer) show(o *resolve.Object, format mask.Format) (mask.Shown, error) {
	known, isKnown := l.shown.Get(o.Path)
	if isKnown && known.file == o.Stat().Version() && known.index == indexVersion(known.Shown) {
		return known.Shown, nil
	}
	isSettled := o.Stat().IsSettled()
	file, err := o.Open()
	if err != nil {
		return mask.Shown{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, held.MaxText+1))
	if err != nil || len(text) > held.MaxText {
		return mask.Shown{}, errors.Join(err, unix.EFBIG)
	}
	known = shownFile{Shown: mask.Show(o.Path, format, string(text))}
	if isSettled {
		known.file, known.index = o.Stat().Version(), indexVersion(known.Shown)
	}
	l.shown.Add(o.Path, known)
	return known.Shown, nil
}

func indexVersion(shown mask.Shown) resolve.Version {
	if shown.Index == "" {
		return resolve.Version{}
	}
	st := held.Lstat(shown.Index)
	return st.Version()
}

// source returns where the host has the file that the session finds at a path, or "" if the session finds none.
func (l *layer) source(canonical string) string {
	n, stored := l.version(canonical)
	o := resolve.Object{Path: canonical}
	if n != nil && stored == "" || o.Substitute(cmp.Or(stored, canonical)) != nil {
		return ""
	}
	defer o.Close()
	o.Stored = stored
	if l.Screen(&o); !o.IsScreened && stored != "" {
		return ""
	}
	return o.OnHost()
}

// entries returns the names that the session finds in a directory.
func (l *layer) entries(dir string) ([]string, error) {
	names, err := held.List(dir)
	if st := held.Lstat(dir); err != nil && st.Is(unix.S_IFDIR) {
		return nil, err
	}
	names = slices.Compact(slices.Sorted(slices.Values(append(names, l.Names(dir)...))))
	return slices.DeleteFunc(names, func(name string) bool {
		n, stored := l.version(join(dir, name))
		return n != nil && stored == "" || n == nil && held.Lstat(join(dir, name)).Mode == 0
	}), nil
}

func join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}
