package undo

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
)

// This file words who seems to have caused a conflict.

func describeWriter(p *disk.Process) string {
	if p.PID == 0 {
		return "a process has it open for writing"
	}
	return fmt.Sprintf("%s (process %d) has it open for writing", p.Name, p.PID)
}

func (p *plan) describeStale(it *item) string {
	verb := "changed"
	if !it.now.Exists() {
		verb = "removed"
	}
	if p.options.IsRedo {
		return fmt.Sprintf("it has been %s since the undo", verb)
	}
	return fmt.Sprintf("it has been %s since, %s", verb, p.blamer.who(it.Path(), &it.now))
}

func (p *plan) describeTheirs(it *item) string {
	theirs := &it.Theirs.Before
	text := fmt.Sprintf("it was changed %s, between two of the session's changes", p.blamer.who(it.Path(), theirs))
	if p.Store.Has(theirs) && (it.Theirs != it.Is || it.Is.HasNewContents()) {
		text += "; that version is " + p.Store.Path(theirs.Sum)
	}
	return text
}

func (p *plan) versionsOf(it *item) (paths []string) {
	for _, f := range slices.Backward(it.Earlier) {
		if p.Store.Has(&f.Before) && f.Before.IsFile() {
			paths = append(paths, p.Store.Path(f.Before.Sum))
		}
	}
	return slices.Compact(paths)
}

// blamer searches the journals of the project's other sessions.
type blamer struct {
	journal *format.Journal
	since   time.Time
	others  []otherSession
	isReady bool
}

type otherSession struct {
	*format.Journal
	*history.History
}

func (b *blamer) load() []otherSession {
	if b.isReady {
		return b.others
	}
	b.isReady = true
	dirs, _ := format.Dirs(b.journal.Store()) // a journal that cannot be read explains nothing
	for _, dir := range dirs {
		j, err := format.Open(dir)
		if err != nil || dir == b.journal.Dir || j.Version != format.Version || j.LastWritten().Before(b.since) {
			continue
		}
		if o, err := j.Outline(); err == nil {
			if h, err := history.Since(o, 0); err == nil {
				b.others = append(b.others, otherSession{j, h})
			}
		}
	}
	return b.others
}

// who says who gave a path a state.
func (b *blamer) who(canonical string, s *disk.State) string {
	for _, other := range b.load() {
		slot := other.Find(canonical)
		if slot == nil || !slot.HasChanged() {
			continue
		}
		isSame := slot.Is == nil && !s.Exists() || slot.Is != nil && slot.Is.Left.IsLike(s)
		if isSame || slot.Theirs != nil && s.Exists() && s.Changed < other.Journal.Ended().UnixNano() {
			return "by " + other.name()
		}
	}
	if !s.Exists() {
		return "outside the session"
	}
	return "outside the session " + at(time.Unix(0, s.Changed))
}

// whoMoved returns the session that gave a ref a value, or "".
func (b *blamer) whoMoved(gitDir, ref, value string) string {
	for _, other := range b.load() {
		for _, r := range other.Repositories {
			for _, fact := range r.Facts {
				if fact.Name == ref && fact.New == value && r.Path() == gitDir {
					return other.name()
				}
			}
		}
	}
	return ""
}

func (o otherSession) name() string {
	const idSize, maxWords, maxCommand = 8, 3, 40
	var words []string
	for _, word := range o.Command[:min(len(o.Command), maxWords)] {
		words = append(words, string(word))
	}
	return fmt.Sprintf("session %.*s (%.*s)", idSize, o.Session, maxCommand, strings.Join(words, " "))
}

func at(t time.Time) string {
	if t.Local().Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return "at " + t.Local().Format(time.TimeOnly)
	}
	return "on " + t.Local().Format(time.DateTime)
}
