package overlay

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// maxNamed bounds each list of paths in an end record.
const maxNamed = esauth.MaxOverlayList

// notePrivate remembers what the private directories have before the run. It passes over a child session, whose request
// is not the user's word and so must not make the supervisor copy or remove anything.
func (r *room) notePrivate() {
	if r.IsChild() {
		return
	}
	for _, in := range r.private {
		if in.asked.IsTemporary {
			r.noteNamed(in)
		}
		if in.isNoted = in.asked.NamesNew; in.isNoted {
			in.before = namesIn(in.Target)
		}
	}
}

// finishPrivate delivers the outputs, names what else is new, and removes old temporary files.
// It does nothing unless notePrivate has been called.
func (r *room) finishPrivate(summary *esauth.Overlay) {
	for _, in := range r.private {
		arrived, left := r.deliver(in)
		summary.Outputs = append(summary.Outputs, arrived...)
		if in.isNoted && in.Lasts {
			summary.Private = slices.Concat(summary.Private, left, r.newIn(in, slices.Concat(arrived, left)))
		}
		if in.named != nil && in.Lasts {
			expire(in.Target, time.Now())
		}
	}
	summary.Outputs = summary.Outputs[:min(len(summary.Outputs), maxNamed)]
	summary.Private = summary.Private[:min(len(summary.Private), maxNamed)]
}

// newIn returns the new entries at the top of a private directory that hold some file other than those told of already.
func (r *room) newIn(in *private, told []string) (paths []string) {
	ancestors, _ := (&mapper{policy: r.Session.Policy}).grantedIn(in)
	for _, name := range namesIn(in.Target) {
		place := in.Dir + "/" + name
		_, isOld := slices.BinarySearch(in.before, name)
		isSeeded := func(s Seed) bool { return resolve.Within(resolve.Canonical(string(s.Dir)), place) }
		isOwn := isOwnName(name) || slices.Contains(ancestors, name)
		if isOld || isOwn || slices.ContainsFunc(r.settings.Seeds, isSeeded) {
			continue
		}
		for stored, st := range tree(in.Target + "/" + name) {
			isFile := st.Mode&unix.S_IFMT == unix.S_IFREG || st.Mode&unix.S_IFMT == unix.S_IFLNK
			if isFile && !isMountPoint(st) && !isWithinAny(in.Dir+stored[len(in.Target):], told) {
				paths = append(paths, place)
				break
			}
		}
		if len(paths) == maxNamed {
			break
		}
	}
	return paths
}

// isOwnName reports whether a name is one that contain makes, as it does when it is run inside a session.
func isOwnName(name string) bool {
	return name == "contain" || strings.HasPrefix(strings.TrimPrefix(name, "."), "contain-")
}
