// Package logs writes the log of --audit, and reads, filters and totals it.
package logs

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// maxLine is above the longest record: a full command line, every byte escaped.
const maxLine = 40 << 20

// Entry is the part of a record that filters and summaries use. Decoding all of each would take three times as long.
type Entry struct {
	Version int `json:"v"`
	Type    esauth.RecordType
	Time    time.Time
	Session string
	Parent  string
	Command []string
	Status  *int
	Change  *esauth.Change
	Counts  struct{ Lost uint64 }

	Process     struct{ Name string }
	Observation struct {
		Operation esauth.Operation
		Call      string
		Target    string
		Routine   bool
		Resource  struct {
			CanonicalPath struct{ Value string } `json:"canonical_path"`
		}
	}
	Policy struct {
		Decision esauth.Decision
		Guard    esauth.Guard
	}
	Enforcement struct{ Outcome esauth.Outcome }
}

// Damage is what a reader had to pass over.
type Damage struct {
	Lines int // that are not whole records
	First int // the number of the first of them
}

func (d *Damage) add(line int) { d.Lines, d.First = d.Lines+1, cmp.Or(d.First, line) }

// recordStart cannot occur inside a string, where quotes are escaped.
const recordStart = `{"v":`

// Read streams a log. A line that was torn, when its writer died or the file was cut, is counted and
// passed over. A file that starts with anything else is an error.
func Read(r io.Reader, visit func(e *Entry, line []byte) error) (damage Damage, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	number, whole := 0, 0
	// notALog stands until a whole record shows that the first line was the end of one.
	var notALog error
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var e Entry
		err := json.Unmarshal(line, &e)
		at := bytes.LastIndex(line, []byte(recordStart))
		if err != nil && at > 0 && json.Unmarshal(line[at:], &e) == nil {
			damage.add(number) // another writer has put its record behind the torn one
			line, err = line[at:], nil
		}
		switch {
		case e.Version > esauth.FormatVersion:
			return damage, fmt.Errorf("line %d has format version %d; a newer contain is needed", number, e.Version)
		case err == nil && e.Version > 0:
			whole, notALog = whole+1, nil
			if err := visit(&e, line); err != nil {
				return damage, err
			}
		case whole > 0 || bytes.HasPrefix(line, []byte(recordStart)[:min(len(recordStart), len(line))]):
			damage.add(number)
		case damage.Lines == 0:
			notALog = fmt.Errorf("line %d is not an audit record; give a file that --audit wrote", number)
			damage.add(number)
		default:
			return damage, fmt.Errorf("line %d is not an audit record; give a file that --audit wrote", damage.First)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return damage, fmt.Errorf("line %d is longer than any record (%d MiB)", number+1, maxLine>>20)
	}
	return damage, cmp.Or(lines.Err(), notALog)
}

const pollInterval = 100 * time.Millisecond

// Follow returns a reader that waits at the end of a file for more. It calls idle before any read that may wait.
// A pipe or a socket still ends when its writer has gone.
func Follow(in io.Reader, idle func() error) io.Reader { return follower{in, idle} }

type follower struct {
	in   io.Reader
	idle func() error
}

func (f follower) Read(p []byte) (int, error) {
	if err := f.idle(); err != nil {
		return 0, err
	}
	for ; ; time.Sleep(pollInterval) {
		n, err := f.in.Read(p)
		file, isFile := f.in.(*os.File)
		if !errors.Is(err, io.EOF) || !isFile {
			return n, err
		}
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return 0, io.EOF
		}
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil && offset > info.Size() {
			// It was emptied, and is being written anew.
			if _, err := file.Seek(0, io.SeekStart); err != nil {
				return 0, err
			}
		}
	}
}

// Filter selects the records that have one of the values of each list. An empty list selects all.
type Filter struct {
	Sessions   []string // prefixes of ids
	Operations []string
	Decisions  []string
	Outcomes   []string
	Programs   []string
	Paths      []string // canonical; each selects what lies beneath it too
	NoProbes   bool
}

// Matches reports whether a record is selected. Start and end records are selected by their session alone. Any filter
// on decisions leaves out the changes.
func (f Filter) Matches(e *Entry) bool {
	filtersDecisions := len(f.Operations)+len(f.Decisions)+len(f.Outcomes)+len(f.Programs)+len(f.Paths) > 0
	if e.Type == esauth.ChangeRecord && filtersDecisions {
		return false
	}
	return f.HasSession(e.Session) && (e.Type != esauth.DecisionRecord || f.HasDecision(e))
}

func (f Filter) HasSession(id string) bool {
	isPrefix := func(prefix string) bool { return strings.HasPrefix(id, prefix) }
	return len(f.Sessions) == 0 || slices.ContainsFunc(f.Sessions, isPrefix)
}

// HasDecision reports whether a decision is selected, whichever its session.
func (f Filter) HasDecision(e *Entry) bool {
	has := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	holdsFile := func(dir string) bool { return resolve.Within(e.Observation.Resource.CanonicalPath.Value, dir) }
	return has(f.Operations, string(e.Observation.Operation)) && has(f.Decisions, string(e.Policy.Decision)) &&
		has(f.Outcomes, string(e.Enforcement.Outcome)) && has(f.Programs, e.Process.Name) &&
		(len(f.Paths) == 0 || slices.ContainsFunc(f.Paths, holdsFile)) && (!f.NoProbes || !e.Observation.Routine)
}
