// Package logs reads, filters and totals what --audit wrote.
package logs

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
)

// maxLine is above the longest record: a full command line, every byte escaped.
const maxLine = 40 << 20

// Entry is the part of a record that filters and summaries use. Decoding all of
// each would take three times as long.
type Entry struct {
	Version int `json:"v"`
	Type    esauth.RecordType
	Time    time.Time
	Session string
	Parent  string
	Command []string
	Status  *int
	Counts  struct{ Lost uint64 }

	Process     struct{ Name string }
	Observation struct {
		Operation esauth.Operation
		Call      string
		Target    string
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

// Read streams a log. A line that was torn when its writer died is counted and
// passed over; a file with no record in it is an error.
func Read(r io.Reader, visit func(e *Entry, line []byte) error) (damage Damage, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	number, whole := 0, 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var e Entry
		err := json.Unmarshal(line, &e)
		switch {
		case e.Version > esauth.FormatVersion:
			return damage, fmt.Errorf("line %d has format version %d; a newer contain is needed", number, e.Version)
		case err == nil && e.Version > 0:
			whole++
			if err := visit(&e, line); err != nil {
				return damage, err
			}
		case whole == 0 && !bytes.HasPrefix(line, []byte(`{"v"`)[:min(4, len(line))]):
			return damage, fmt.Errorf("line %d is not an audit record; give a file that --audit wrote", number)
		default:
			damage.Lines++
			damage.First = cmp.Or(damage.First, number)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return damage, fmt.Errorf("line %d is longer than any record (%d MiB)", number+1, maxLine>>20)
	}
	return damage, lines.Err()
}

// Filter selects records. An empty field selects all.
type Filter struct {
	Session   string // a prefix of the id
	Operation string
	Decision  string
	Outcome   string
	Program   string
	Path      string // canonical; selects what lies beneath it too
}

// Matches reports whether a record is selected. Start and end records only have a session.
func (f Filter) Matches(e *Entry) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return strings.HasPrefix(e.Session, f.Session) && (e.Type != esauth.DecisionRecord ||
		is(f.Operation, string(e.Observation.Operation)) && is(f.Decision, string(e.Policy.Decision)) &&
			is(f.Outcome, string(e.Enforcement.Outcome)) && is(f.Program, e.Process.Name) &&
			(f.Path == "" || resolve.Within(e.Observation.Resource.CanonicalPath.Value, f.Path)))
}
