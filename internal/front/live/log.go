package live

import (
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/audit"
)

const (
	// maxRecords are kept, apart from the first. Probes go first.
	maxRecords = 1000
	// maxWords and maxWord bound a command line in a record.
	maxWords, maxWord = 64, 256
)

// log is a session's latest records. It lies in memory, where no grant reaches.
type log struct {
	mu      sync.Mutex
	entries []entry
	next    uint64
	probes  int
	grown   chan struct{} // closed at the next change; made by whoever waits
	isOver  bool
}

type entry struct {
	number uint64
	record *esauth.Record
}

func clip(words []string) []string {
	if words == nil {
		return nil
	}
	clipped := slices.Clone(words[:min(len(words), maxWords)])
	for i, word := range clipped {
		if len(word) > maxWord {
			clipped[i] = word[:maxWord] + "…"
		}
	}
	return clipped
}

func (l *log) add(r esauth.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.Observation.Argv = clip(r.Observation.Argv); r.Type == esauth.StartRecord && r.Parent != "" {
		r.Command, r.Grant, r.Guards, r.Settings = clip(r.Command), nil, nil, nil // a contained launcher chooses their size
	}
	if r.Observation.Routine {
		l.probes++
	}
	l.entries = append(l.entries, entry{l.next, &r})
	l.next++
	if len(l.entries) > 1+maxRecords {
		// The starts of the session and of its programs say whose the denials are.
		i := slices.IndexFunc(l.entries[1:], func(e entry) bool { return e.record.Observation.Routine || l.probes == 0 && !l.isOfPrograms(e.record) }) + 1
		if l.entries[i].record.Observation.Routine {
			l.probes--
		}
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	l.wake()
}

func (l *log) isOfPrograms(r *esauth.Record) bool {
	return r.Children && r.Parent == l.entries[0].record.Session
}

func (l *log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isOver = true
	l.wake()
}

func (l *log) wake() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// since returns the entries from a number on, and a channel that is closed when there are more. That is nil at the end.
func (l *log) since(number uint64) (entries []entry, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.entries, func(e entry) bool { return e.number >= number }); i >= 0 {
		entries = slices.Clone(l.entries[i:])
	}
	if l.grown == nil && !l.isOver {
		l.grown = make(chan struct{})
	}
	return entries, l.grown
}

// writeTo writes the lines of an audit log. If gone is not nil, it goes on until that is closed or the session ends.
func (l *log) writeTo(w io.Writer, gone <-chan struct{}) {
	for number := uint64(0); ; {
		entries, grown := l.since(number)
		for _, e := range entries {
			line, err := json.Marshal(e.record)
			if err == nil {
				_, err = w.Write(audit.EscapeControls(append(line, '\n')))
			}
			if err != nil {
				return
			}
			number = e.number + 1
		}
		if gone == nil || grown == nil {
			return
		}
		select {
		case <-grown:
		case <-gone:
			return
		}
	}
}
