package e2e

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

// A record is a line of the audit log. The format is a contract, so these types share nothing with the product's.
type record struct {
	V       int    `json:"v"`
	Type    string `json:"type"`
	Session any    `json:"session"`
	Time    any    `json:"time"`

	Parent  any             `json:"parent"`
	Command []string        `json:"command"`
	Grant   []grantedFacet  `json:"grant"`
	Guards  []guardRule     `json:"guards"`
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
		Guard      guardRule `json:"guard"`
	} `json:"policy"`
	Enforcement struct {
		Outcome string `json:"outcome"`
		By      string `json:"by"`
		Route   string `json:"route"`
	} `json:"enforcement"`

	Change change `json:"change"`

	Status *int           `json:"status"`
	Counts map[string]any `json:"counts"`
}

type change struct {
	Action string   `json:"action"`
	Specs  []string `json:"specs"`
}

type grantedFacet struct {
	Spec   string `json:"spec"`
	Origin string `json:"origin"`
}

type guardRule struct {
	Kind    string `json:"kind"`
	Pattern string `json:"pattern"`
	Origin  string `json:"origin"`
}

type field struct {
	Value    any    `json:"value"` // numbers are json.Number
	Evidence string `json:"evidence"`
}

// path is the canonical path of the resource, if it has one.
func (r record) path() string {
	path, _ := r.Observation.Resource["canonical_path"].Value.(string)
	return path
}

// readRecords returns nothing if contain stopped before it made the log.
func readRecords(t *testing.T, path string) []record {
	t.Helper()
	log, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	require.NoError(t, err)
	var records []record
	for line := range bytes.Lines(log) {
		var r record
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&r), "%s", line)
		require.Equal(t, 1, r.V, "%s", line)
		require.NotEmpty(t, r.Session, "%s", line)
		records = append(records, r)
	}
	// A decision is written after it is answered, so only its time gives its order.
	for rest := records; len(rest) > 0; {
		run := slices.IndexFunc(append(rest[:len(rest):len(rest)], record{}), func(r record) bool { return r.Type != "decision" })
		slices.SortStableFunc(rest[:run], func(a, b record) int { return a.when().Compare(b.when()) })
		rest = rest[min(run+1, len(rest)):]
	}
	return records
}

// decisions returns the records of an operation on a canonical path. An empty argument matches any.
func (r result) decisions(operation, path string) []record {
	var found []record
	for _, rec := range r.records {
		if rec.Type == "decision" && (operation == "" || rec.Observation.Operation == operation) && (path == "" || rec.path() == path) {
			found = append(found, rec)
		}
	}
	return found
}

// blocked returns the first denial among those decisions. It stops the test if there is none.
func (r result) blocked(operation, path string) record {
	r.t.Helper()
	for _, rec := range r.decisions(operation, path) {
		if rec.Policy.Decision == "deny" {
			assert.Equal(r.t, "blocked", rec.Enforcement.Outcome, "%+v", rec)
			assert.NotEmpty(r.t, rec.Policy.Reason, "%+v", rec)
			return rec
		}
	}
	var seen []string
	for _, rec := range r.decisions("", "") {
		seen = append(seen, rec.Policy.Decision+" "+rec.Observation.Operation+" "+rec.path())
	}
	require.FailNow(r.t, "no such denial in the log", "want %s %s\nhave %q\n%v", operation, path, seen, r)
	return record{}
}

var reportFlags = regexp.MustCompile(`\s--(grant|hardlinks|unguard)[ =].*`)

// pasted returns the flags on the report's first line for an operation, as a shell reads them.
func (f *fixture) pasted(r result, operation string) []string {
	f.t.Helper()
	for line := range strings.Lines(r.stderr) {
		if flags := reportFlags.FindString(line); flags != "" && strings.Fields(line)[0] == operation {
			words := f.outside().sh(`printf '%s\000'` + flags).succeeds().stdout
			return strings.Split(strings.TrimSuffix(words, "\x00"), "\x00")
		}
	}
	require.FailNow(f.t, "the report suggests no flag for "+operation, "%v", r)
	return nil
}

func (r record) when() time.Time {
	when, _ := time.Parse(time.RFC3339Nano, fmt.Sprint(r.Time))
	return when
}
