package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Record is a line of the audit log. The format is a contract, so these types share nothing with the product's.
type Record struct {
	V       int    `json:"v"`
	Type    string `json:"type"`
	Session any    `json:"session"`
	Time    any    `json:"time"`

	Parent  any             `json:"parent"`
	Command []string        `json:"command"`
	Grant   []GrantedFacet  `json:"grant"`
	Guards  []GuardRule     `json:"guards"`
	HeldBy  json.RawMessage `json:"held_by"`

	Process     map[string]any `json:"process"`
	Observation struct {
		Operation string           `json:"operation"`
		Resource  map[string]field `json:"resource"`
	} `json:"observation"`
	Policy struct {
		Decision   string    `json:"decision"`
		Reason     string    `json:"reason"`
		Suggestion string    `json:"suggestion"`
		Flags      []string  `json:"flags"`
		Guard      GuardRule `json:"guard"`
	} `json:"policy"`
	Enforcement struct {
		Outcome string `json:"outcome"`
		By      string `json:"by"`
		Route   string `json:"route"`
	} `json:"enforcement"`

	Change Change `json:"change"`

	Status *int           `json:"status"`
	Counts map[string]any `json:"counts"`
}

type Change struct {
	Action string   `json:"action"`
	Specs  []string `json:"specs"`
}

type GrantedFacet struct {
	Spec   string `json:"spec"`
	Origin string `json:"origin"`
}

type GuardRule struct {
	Kind    string `json:"kind"`
	Pattern string `json:"pattern"`
	Origin  string `json:"origin"`
}

type field struct {
	Value    any    `json:"value"` // numbers are json.Number
	Evidence string `json:"evidence"`
}

// Path is the canonical path of the resource, if it has one.
func (r Record) Path() string {
	path, _ := r.Observation.Resource["canonical_path"].Value.(string)
	return path
}

// ReadRecords parses an audit log. It returns nothing if contain stopped before it made the log.
func ReadRecords(t *testing.T, path string) []Record {
	t.Helper()
	log, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	require.NoError(t, err)
	var records []Record
	for line := range bytes.Lines(log) {
		var r Record
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&r), "%s", line)
		require.Equal(t, 1, r.V, "%s", line)
		require.NotEmpty(t, r.Session, "%s", line)
		records = append(records, r)
	}
	// A decision is written after it is answered, so only its time gives its order.
	for rest := records; len(rest) > 0; {
		run := slices.IndexFunc(append(rest[:len(rest):len(rest)], Record{}),
			func(r Record) bool { return r.Type != "decision" })
		slices.SortStableFunc(rest[:run], func(a, b Record) int { return a.when().Compare(b.when()) })
		rest = rest[min(run+1, len(rest)):]
	}
	return records
}

// Decisions returns the records of an operation on a canonical path. An empty argument matches any.
func (r Result) Decisions(operation, path string) []Record {
	var found []Record
	for _, rec := range r.Records {
		if rec.Type == "decision" && (operation == "" || rec.Observation.Operation == operation) &&
			(path == "" || rec.Path() == path) {
			found = append(found, rec)
		}
	}
	return found
}

// Blocked returns the first denial of an operation on a path, matched as Decisions does. It stops the test if there is
// none.
func (r Result) Blocked(operation, path string) Record {
	r.T.Helper()
	for _, rec := range r.Decisions(operation, path) {
		if rec.Policy.Decision == "deny" {
			assert.Equal(r.T, "blocked", rec.Enforcement.Outcome, "%+v", rec)
			assert.NotEmpty(r.T, rec.Policy.Reason, "%+v", rec)
			return rec
		}
	}
	var seen []string
	for _, rec := range r.Decisions("", "") {
		seen = append(seen, rec.Policy.Decision+" "+rec.Observation.Operation+" "+rec.Path())
	}
	require.FailNow(r.T, "no such denial in the log", "want %s %s\nhave %q\n%v", operation, path, seen, r)
	return Record{}
}

var reportFlags = regexp.MustCompile(`\s--(grant|hardlinks|unguard)[ =].*`)

// FlagsSuggestedFor returns the flags on the report's first line for an operation, as a shell reads them.
func (f *Fixture) FlagsSuggestedFor(r Result, operation string) []string {
	f.T.Helper()
	for line := range strings.Lines(r.Stderr) {
		if flags := reportFlags.FindString(line); flags != "" && strings.Fields(line)[0] == operation {
			words := f.Outside().Sh(`printf '%s\000'` + flags).Succeeds().Stdout
			return strings.Split(strings.TrimSuffix(words, "\x00"), "\x00")
		}
	}
	require.FailNow(f.T, "the report suggests no flag for "+operation, "%v", r)
	return nil
}

func (r Record) when() time.Time {
	when, _ := time.Parse(time.RFC3339Nano, fmt.Sprint(r.Time))
	return when
}

// SuggestedFlags returns the flags of the report's last line, or "".
func (r Result) SuggestedFlags() string {
	lines := strings.Split(strings.TrimSuffix(r.Stderr, "\n"), "\n")
	if flags, ok := strings.CutPrefix(lines[len(lines)-1], "to allow: "); ok {
		return flags
	}
	assert.NotContains(r.T, r.Stderr, "\nto allow: ", "it is not the last line")
	return ""
}

// ReportLines returns the operation and the target of each line of the report's table.
func (r Result) ReportLines() (lines []string) {
	for line := range strings.Lines(r.Stderr) {
		if fields := strings.Fields(line); len(fields) > 3 && line[:2] == "  " && line[2] != ' ' && fields[0] != "and" {
			lines = append(lines, fields[0]+" "+fields[1])
		}
	}
	return lines
}

// An Outcome is what --result writes. The format is a contract, so this shares nothing with the product's type.
type Outcome struct {
	Status     *int    `json:"status"`
	ExitCode   *int    `json:"exit_code"`
	Signal     *string `json:"signal"`
	TimedOut   bool    `json:"timed_out"`
	StartError *string `json:"start_error"`
	Limit      string  `json:"limit"`
	Usage      struct {
		Wall   float64 `json:"wall_seconds"`
		User   float64 `json:"user_seconds"`
		System float64 `json:"system_seconds"`
		Peak   int64   `json:"peak_memory_bytes"`
	} `json:"usage"`
	Blocked []struct {
		Operation, Target, Risk string
		Flags                   []string
	} `json:"blocked"`
}

func (f *Fixture) ResultFlag() string { return "--result=" + f.Root + "/logs/result.json" }

func (f *Fixture) Outcome() (o Outcome) {
	f.T.Helper()
	require.NoError(f.T, json.Unmarshal([]byte(f.Read(f.Root+"/logs/result.json")), &o))
	return o
}
