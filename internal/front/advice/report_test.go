package advice

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/report"
)

func refusal(op esauth.Operation, file, spec string) esauth.Record {
	r := esauth.Record{Type: esauth.DecisionRecord, Session: "s", Process: esauth.Process{Name: "cat"}}
	r.Observation.Operation = op
	r.Observation.Resource.CanonicalPath.Value, r.Observation.Resource.Symlinks.Value = file, "none"
	r.Policy = esauth.Policy{
		Decision: esauth.Deny,
		DeniedBy: "s",
		Reason:   "outside the grant",
		Flags:    []string{"--grant", spec},
	}
	r.Enforcement.Outcome = esauth.Blocked
	return r
}

// render reports on a run that failed after these records.
func render(t *testing.T, records ...esauth.Record) string {
	r := New(nil)
	r.Add(esauth.Record{Type: esauth.StartRecord, Session: "s", Home: "/none/u", Command: []string{"tool"}})
	for i, record := range records {
		record.Time = time.Unix(int64(i), 0)
		r.Add(record)
	}
	var text strings.Builder
	require.NoError(t, r.Write(&text, Format{Prefix: "contain: "}))
	return text.String()
}

func TestReportGroupsByRemedy(t *testing.T) {
	assert.Equal(t, `contain: 3 operations blocked
  create  /out/b and 1 more  cat  --grant fs:rw:/out
  read    ~/notes            cat  --grant fs:ro:/none/u/notes
to allow: --grant fs:rw:/out --grant fs:ro:/none/u/notes
`, render(t,
		refusal(esauth.MetadataRead, "/none/u/notes", "fs:ro:/none/u/notes"),
		refusal(esauth.Read, "/none/u/notes", "fs:ro:/none/u/notes"),
		refusal(esauth.Read, "/none/u/notes", "fs:ro:/none/u/notes"),
		refusal(esauth.Create, "/out/a", "fs:rw:/out"),
		refusal(esauth.Create, "/out/b", "fs:rw:/out"),
	))
}

func TestFloodOfReadsHidesNeitherAWriteNorAKey(t *testing.T) {
	records := []esauth.Record{
		refusal(esauth.Write, "/out", "fs:rw:/out"),
		refusal(esauth.Read, "/none/u/.aws/config", "fs:ro:/none/u/.aws/config"),
	}
	for i := range 5000 {
		records = append(records, refusal(esauth.Read, fmt.Sprint("/f", i), fmt.Sprint("fs:ro:/f", i)))
	}
	text := render(t, records...)
	assert.Less(t, strings.Count(text, "\n"), maxLines+10)
	assert.Regexp(t, `^contain: 5002 operations blocked\n  write +/out .*\n  read +/f4999 `, text)
	assert.Contains(t, text, "[risky: exposes a credential] --grant fs:ro:/none/u/.aws/config")
	assert.Contains(t, text, "and 987 more; --report lists them\n  and 4000 earlier")
	assert.Contains(t, text, "leaves out 941 flags")
}

func TestWhatAProcessMetLastComesFirst(t *testing.T) {
	failed := refusal(esauth.Read, "/failed", "fs:ro:/failed")
	failed.Process.PID = 2
	text := render(
		t,
		failed,
		refusal(esauth.Read, "/passed", "fs:ro:/passed"),
		refusal(esauth.Read, "/last", "fs:ro:/last"),
	)
	assert.Regexp(t, `(?s)/last .*/failed .*/passed .*to allow`, text)
}

func TestOnlyWhatWasRefusedIsCalledBlocked(t *testing.T) {
	unenforced := refusal(esauth.Read, "/f", "fs:ro:/f")
	unenforced.Enforcement.Outcome = esauth.NoOutcome
	assert.Contains(t, render(t, unenforced), report.WouldDeny)
	assert.NotContains(t, render(t, unenforced), "blocked")
}

func TestReportLeavesOutProbesAndAChildsOwnDenials(t *testing.T) {
	routine, childs := refusal(esauth.Read, "/f", "fs:ro:/f"), refusal(esauth.Read, "/g", "fs:ro:/g")
	routine.Observation.Routine, childs.Policy.DeniedBy = true, "child"
	assert.Empty(t, render(t, routine, childs))
}

func TestRiskyHosts(t *testing.T) {
	site := NewSite(esauth.Record{}, []string{"ALL_PROXY=socks5://gate.test"})
	for spec, exposes := range map[string]string{
		"net:connect:*": "every host", "net:listen:[::]:80": "every interface",
		"net:connect:gate.test": "through a proxy", "net:connect:169.254.169.254:80": "cloud credentials",
		"net:connect:127.0.0.1:2375": "powers", "net:connect:192.0.2.1:53": "resolver",
	} {
		assert.Contains(t, site.RiskOf(Flag{GrantFlag, spec}, "").Exposes, exposes)
	}
	for _, spec := range []string{
		"net:connect:gate.test:443", "net:connect:localhost:5432", "net:listen:127.0.0.1:3128",
	} {
		assert.Nil(t, site.RiskOf(Flag{GrantFlag, spec}, ""), spec)
	}
}

func TestScriptWords(t *testing.T) {
	for script, want := range map[string]string{
		"a && b | c; (d) || e":                     "a b c d e",
		"if X=1 a; then ! b; fi; x=$(c -l)":        "a b fi x= c",
		`echo "a; rm" 'b | rm' c\; rm # d; rm`:     "",
		"a <<END\nrm\nEND":                         "a",
		"cd x; exec ./tool >log 2>&1; test -f out": "./tool 1",
	} {
		assert.Equal(t, want, strings.Join(command{"/bin/sh", "-ec", script}.scriptWords(), " "), script)
	}
	assert.Empty(t, command{"python3", "-c", "a"}.scriptWords())
}

func TestMentionsTakesWholeWords(t *testing.T) {
	c := command{"sh", "-c", "digit /usr/bin/ssh-add $MODE_X"}
	assert.True(t, c.mentions("ssh"))
	assert.False(t, c.mentions("git") || c.mentions("$MODE") || c.mentions(""))
}

func TestLimitNoteDoesNotDependOnHowTheEnforcerIsDescribed(t *testing.T) {
	for value, want := range map[string]string{
		"memory 200M (control group)": "the limit --memory 200M was reached, so a process was ended",
		"memory 200M by sampling":     "the limit --memory 200M was reached, so a process was ended",
		"processes 9 (sampling)":      "an enclosing session's limit on memory was reached, so a process was ended",
		"memory":                      "an enclosing session's limit on memory was reached, so a process was ended",
	} {
		site := NewSite(esauth.Record{Settings: []esauth.Setting{{Kind: "limit", Value: value}}}, nil)
		assert.Equal(t, []note{{text: want}}, site.limitNotes("memory"), value)
	}
}
