package overlay

import (
	"maps"
	"path"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// answer replies to a Question. It follows no symlink, since that could tell what a hidden one leads to.
func answer(s *session.Session, untrustedQuery []byte) (any, error) {
	var q Question
	var a Answer
	l, hasLayer := s.Policy.Layer.(*layer)
	if err := wire.DecodeStrictly(untrustedQuery, &q); err != nil || !hasLayer {
		return a, err
	}
	t := session.State[tally](s)
	t.mu.Lock()
	read := slices.Collect(maps.Keys(t.masked))
	t.mu.Unlock()
	files := slices.Concat(read, q.Files[:min(len(q.Files), maxNamed)])
	for _, canonical := range slices.Compact(slices.Sorted(slices.Values(files))) {
		if m, isMasked := l.describeMasked(canonical); isMasked {
			a.Masked = append(a.Masked, m)
		}
	}
	if top := string(q.Top); isCanonical(top) {
		l.Walk(top, func(canonical string, n *held.Note) {
			if n == nil || len(a.Held) == maxNamed || !l.mayTell(canonical) {
				return
			} else if seen, _ := l.version(canonical); seen != nil && !l.IsIdle(canonical, seen) {
				a.Held = append(a.Held, canonical)
			}
		})
	}
	return a, nil
}

func isCanonical(untrusted string) bool {
	return path.IsAbs(untrusted) && path.Clean(untrusted) == untrusted
}

// mayTell reports whether the session could read a path. Asking logs no denial.
func (l *layer) mayTell(untrustedPath string) bool {
	if !isCanonical(untrustedPath) {
		return false
	}
	o := resolve.Known(untrustedPath, held.Lstat(untrustedPath))
	o.IsScreened = true // or the guards would take a masked file for one that cannot be shown
	_, denial := l.room.Outermost().Authorizer.Explain(l.session, esauth.Read, &event.Event{Object: o})
	return denial == nil
}

func (l *layer) describeMasked(untrustedPath string) (m Masked, isMasked bool) {
	if !l.mayTell(untrustedPath) || l.formatOf(untrustedPath) == "" {
		return m, false
	}
	shown, err := held.Shown(untrustedPath, l.formatOf(untrustedPath))
	if m = (Masked{Path: job.Text(untrustedPath), IsFromIndex: shown.Index != ""}); !m.IsFromIndex {
		m.Names = shown.Names[:min(len(shown.Names), maxNamed)]
	}
	return m, err == nil && shown.IsMasked
}
