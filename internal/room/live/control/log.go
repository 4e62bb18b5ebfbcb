package control

import (
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/lib/jsonline"
)

const (
	// maxRecords is how many records the log keeps beside the start record.
	maxRecords = 1000
	// maxWords and maxWord bound a command line in a record.
	maxWords, maxWord = 64, 256
)

// log is a session's latest records. It is kept in memory, where no grant reaches.
type log struct {
	mu      sync.Mutex // no other lock is taken while mu is held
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
	r.Observation.Argv = clip(r.Observation.Argv)
	if r.Type == esauth.StartRecord && r.Parent != "" {
		// A contained launcher chooses the size of these fields.
		r.Command, r.Grant, r.Guards, r.Settings = clip(r.Command), nil, nil, nil
	}
	if r.Observation.Routine {
		l.probes++
	}
	l.entries = append(l.entries, entry{l.next, &r})
	l.next++
	if len(l.entries) > 1+maxRecords {
		i := 1 + slices.IndexFunc(l.entries[1:], l.canDrop)
		if l.entries[i].record.Observation.Routine {
			l.probes--
		}
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	l.wake()
}

// canDrop reports whether an entry may be dropped from a full log. Probes go first. The start records of the session's
// programs stay, since they say whose the denials are. The caller must hold l.mu.
func (l *log) canDrop(e entry) bool {
	isOfPrograms := e.record.Children && e.record.Parent == l.entries[0].record.Session
	return e.record.Observation.Routine || l.probes == 0 && !isOfPrograms
}

func (l *log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isOver = true
	l.wake()
}

// wake tells the readers that the log has changed. The caller must hold l.mu.
func (l *log) wake() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// since returns the entries from a number on, and a channel that is closed when there are more. The channel is nil once
// the session has ended.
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

// writeTo writes the lines of an audit log. If gone is not nil, it goes on until gone is closed or the session ends.
func (l *log) writeTo(w io.Writer, gone <-chan struct{}) {
	for number := uint64(0); ; {
		entries, grown := l.since(number)
		for _, e := range entries {
			line, err := json.Marshal(e.record)
			if err == nil {
				_, err = w.Write(jsonline.EscapeControls(append(line, '\n')))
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
