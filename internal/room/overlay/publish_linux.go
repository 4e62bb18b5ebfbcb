package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/lease"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/room/overlay/held"
)

// This file publishes the changes that are harmless by their contents, and drops those that come to nothing.

// judges returns the holders that hold a file, if each of them would judge it by its contents.
func (l *layer) judges(canonical string) (all []policy.Holder) {
	for _, h := range l.holders {
		if h.Judges(canonical) {
			all = append(all, h)
		} else if h.Holds(policy.Arrive, canonical, unix.S_IFREG) != policy.Plain {
			return nil
		}
	}
	return all
}

// textOf returns the text of a path's source, if the path is judged by its contents.
func (l *layer) textOf(canonical, source string) (text string) {
	if source != "" && l.judges(canonical) != nil {
		text, _ = held.ReadText(source) // a file that has no text counts as empty
	}
	return text
}

func hasWriter(onHost string) bool {
	file, err := held.OpenFile(onHost)
	if err != nil {
		return false
	}
	defer file.Close()
	if hasWriter, isKnown := lease.HasWriter(int(file.Fd())); isKnown {
		return hasWriter
	}
	st, _ := resolve.Fstat(int(file.Fd()))
	pids, _ := procfs.Processes()
	return slices.ContainsFunc(pids, func(pid int) bool { return slices.Contains(procfs.WrittenBy(pid), st.ID.Ino) })
}

// settle has a held file judged by its contents, once the session has closed it. Its text was prior before the change.
func (x change) settle(canonical, prior string) {
	if x.judges(canonical) == nil {
		return
	}
	try := func(x change) (isDone bool) {
		if _, stored := x.version(canonical); stored != x.File(canonical) {
			return true
		} else if hasWriter(stored) {
			return false
		}
		x.publishHarmless(canonical, x.File(canonical), prior)
		return true
	}
	if x.later == nil || try(x) {
		return
	}
	x.later(func() (isDone bool) {
		if hasWriter(x.File(canonical)) {
			return false
		}
		err := x.edit(x.authorizer, nil, func(x change) error {
			isDone = try(x)
			return nil
		})
		return isDone || err != nil
	})
}

// publishHarmless gives a real file the harmless part of the text in another file, and reports whether that was all of
// it. It judges and writes one copy of the text, which no process can change.
func (x change) publishHarmless(canonical, source, prior string) (isWhole bool) {
	judges, st, real := x.judges(canonical), held.Lstat(source), held.Lstat(canonical)
	if judges == nil || !st.Is(unix.S_IFREG) || real.Mode != 0 && !real.Is(unix.S_IFREG) {
		return false
	}
	text, err := held.ReadText(source)
	before, realErr := held.ReadText(canonical)
	if err != nil || realErr != nil && real.Mode != 0 {
		return false
	}
	format, shown := x.formatOf(canonical), before
	if format != "" {
		shown = mask.Show(canonical, format, before).Text
	}
	harmless := text
	for _, h := range judges {
		var isAny bool
		if harmless, isAny = h.Harmless(canonical, policy.Edit{Real: shown, Prior: prior, New: harmless}); !isAny {
			return false
		}
	}
	after, isSound := unmasked(canonical, format, before, harmless)
	if !isSound || !x.makeReal(resolve.Dir(canonical)) {
		return false
	}
	n, _ := x.version(canonical)
	if real.Mode == 0 || after != before {
		if real.Mode == 0 {
			real.Mode = st.Mode
		}
		if x.editor.Put(canonical, after, &resolve.Stat{Mode: real.Mode}) != nil {
			return false
		}
	}
	if isWhole = harmless == text && real.Mode == st.Mode; isWhole && n != nil {
		return x.editor.Drop(canonical) == nil
	} else if source == x.File(canonical) {
		_ = x.hold(canonical, unix.S_IFREG) // if that fails, the file counts as set aside
	}
	return isWhole
}

// unmasked returns a masked text with the real values. It reports false if a secret would be lost, if a placeholder
// would stay, or if sessions would not find that same text afterwards.
func unmasked(canonical string, format mask.Format, real, text string) (restored string, isSound bool) {
	if format == "" {
		return text, true
	}
	restored, dropped, left := mask.Restore(format, real, text)
	return restored, dropped == nil && left == nil && mask.Show(canonical, format, restored).Text == text
}

// isHarmlessToDelete reports whether a real file is held only for secrets that it does not have.
func (l *layer) isHarmlessToDelete(canonical string) bool {
	format := l.formatOf(canonical)
	if format == "" || format == mask.GitConfig || l.judges(canonical) == nil {
		return false
	}
	shown, err := held.Shown(canonical, format)
	return err == nil && !shown.IsMasked
}

// dropIdle drops each of some held files that is the same as the real one, and prunes the store along the paths.
func (x change) dropIdle(paths []string) error {
	for _, canonical := range slices.Backward(paths) {
		n := x.Note(canonical)
		if n != nil && x.IsIdle(canonical, n) && !hasWriter(x.File(canonical)) {
			if err := x.editor.Drop(canonical); err != nil {
				return err
			}
		}
		if err := x.editor.Prune(canonical); err != nil {
			return err
		}
	}
	return nil
}
