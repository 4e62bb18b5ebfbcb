package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/esauth"
)

func denial(op esauth.Operation, file, spec string) esauth.Record {
	r := esauth.Record{Type: esauth.DecisionRecord, Session: "s", Process: esauth.Process{Name: "cat"}}
	r.Observation.Operation = op
	r.Observation.Resource.CanonicalPath.Value, r.Observation.Resource.Symlinks.Value = file, "none"
	r.Policy = esauth.Policy{Decision: esauth.Deny, DeniedBy: "s", Reason: "outside the grant", Flags: []string{"--grant", spec}}
	r.Enforcement.Outcome = esauth.Blocked
	return r
}

func render(records ...esauth.Record) string {
	r := New("/home/u")
	r.Add(esauth.Record{Type: esauth.StartRecord, Session: "s"})
	for _, record := range records {
		r.Add(record)
	}
	var text strings.Builder
	r.Write(&text, "contain: ")
	return text.String()
}

func TestReportGroupsByRemedy(t *testing.T) {
	assert.Equal(t, `contain: 3 operations blocked
  read    ~/key              cat  --grant fs:ro:/home/u/key
  create  /out/a and 1 more  cat  --grant fs:rw:/out
`, render(
		denial(esauth.MetadataRead, "/home/u/key", "fs:ro:/home/u/key"),
		denial(esauth.Read, "/home/u/key", "fs:ro:/home/u/key"),
		denial(esauth.Read, "/home/u/key", "fs:ro:/home/u/key"),
		denial(esauth.Create, "/out/a", "fs:rw:/out"),
		denial(esauth.Create, "/out/b", "fs:rw:/out"),
	))
}

func TestReportIsBounded(t *testing.T) {
	var records []esauth.Record
	for i := range 1000 {
		records = append(records, denial(esauth.Read, fmt.Sprint("/f", i), fmt.Sprint("fs:ro:/f", i)))
	}
	text := render(records...)
	assert.Equal(t, maxLines+2, strings.Count(text, "\n"))
	assert.Contains(t, text, "1000 operations blocked")
	assert.Contains(t, text, "and 985 more")
}

func TestOnlyWhatWasRefusedIsCalledBlocked(t *testing.T) {
	unenforced := denial(esauth.Read, "/f", "fs:ro:/f")
	unenforced.Enforcement.Outcome = esauth.NoOutcome
	assert.Contains(t, render(unenforced), WouldDeny)
	assert.NotContains(t, render(unenforced), "blocked")
}

func TestReportLeavesOutProbesAndAChildsOwnDenials(t *testing.T) {
	probe, childs := denial(esauth.Read, "/f", "fs:ro:/f"), denial(esauth.Read, "/g", "fs:ro:/g")
	probe.Observation.Routine, childs.Policy.DeniedBy = true, "child"
	assert.Empty(t, render(probe, childs))
}

func TestClosest(t *testing.T) {
	choices := []string{"grant", "profile", "go", "git"}
	for word, want := range map[string]string{"grnat": "grant", "profil": "profile", "gti": "git", "python": "", "": ""} {
		assert.Equal(t, want, Closest(word, choices), word)
	}
}
