package operation

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
)

// Effect is what a change does to one path.
type Effect struct {
	Act  policy.Act
	Path string
	// Kind is the S_IF* type of the file that comes, goes or is changed.
	Kind uint32
	// Symlinks are those that led to a file that is opened or changed in place.
	Symlinks []string
}

// Effects returns what an operation would do to the paths that it names, and nothing if it is sure to change no file.
func Effects(op esauth.Operation, e *event.Event) []Effect {
	o, to := e.Object, e.Second
	switch {
	case o == nil || o.Anonymous || o.CutShort || to != nil && to.CutShort || e.Unnamed:
	case op == esauth.Create && !o.Exists():
		return []Effect{{policy.Arrive, o.Path, cmp.Or(e.Change.Kind, unix.S_IFREG), o.Symlinks}}
	case !o.Exists():
	case op == esauth.Write && o.Stat().Is(unix.S_IFREG) && e.FDAccess == policy.NoAccess:
		return []Effect{{policy.Rewrite, o.Path, unix.S_IFREG, o.Symlinks}}
	case op == esauth.MetadataWrite:
		return []Effect{{policy.Alter, o.Path, o.Stat().Kind(), o.Symlinks}}
	case op == esauth.Delete:
		return []Effect{{policy.Remove, o.Path, o.Stat().Kind(), nil}}
	case op == esauth.Link:
		kind := o.Stat().Kind()
		return []Effect{{policy.Rewrite, o.Path, kind, o.Symlinks}, {policy.Arrive, to.Path, kind, nil}}
	case op == esauth.Rename:
		all := []Effect{{policy.Remove, o.Path, o.Stat().Kind(), nil}, {policy.Arrive, to.Path, o.Stat().Kind(), nil}}
		if to.Exists() {
			all = append(all, Effect{policy.Replace, to.Path, to.Stat().Kind(), nil})
		}
		if to.Exists() && e.Change.Exchanges {
			all = append(all, Effect{policy.Arrive, o.Path, to.Stat().Kind(), nil})
		}
		return all
	}
	return nil
}
