package faults

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

const crowd = 500

// crowdScript starts $1 processes that wait for their input to end. Then each runs $2, with its number in $i.
const crowdScript = `
	exec 3<&0 2>/dev/null
	i=0
	while [ $i -lt "$1" ]; do
		(read -r _ <&3; eval "$2") &
		i=$((i + 1))
	done
	echo started; wait; echo finished`

// assertLostNothing checks that the log is complete by its own account.
func assertLostNothing(r Result) {
	r.T.Helper()
	end := r.Records[len(r.Records)-1]
	assert.Equal(r.T, "end", end.Type)
	assert.Equal(r.T, "0", fmt.Sprint(end.Counts["lost"]))
}

// distinctPaths returns how many paths in a directory were refused an operation.
func distinctPaths(r Result, operation, dir string) int {
	paths := map[string]bool{}
	for _, rec := range r.Decisions(operation, "") {
		if strings.HasPrefix(rec.Path(), dir+"/") && rec.Enforcement.Outcome == "blocked" {
			paths[rec.Path()] = true
		}
	}
	return len(paths)
}

func TestEachOfACrowdOfProcessesIsAnsweredAndRecorded(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	p := f.Contain().Slow().Start("/bin/sh", "-c", crowdScript, "sh", fmt.Sprint(crowd),
		`true >$i; true >"$3/$i"`, f.Decoy)
	r := p.Await("started").Wait().Answers("finished")
	made, err := os.ReadDir(f.Project)
	require.NoError(t, err)
	assert.Len(t, made, crowd)
	assert.Equal(t, crowd, distinctPaths(r, "create", f.Decoy))
	assertLostNothing(r)
}

func TestEachOfManyDistinctDenialsIsAWholeRecord(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	const count = 3000
	r := f.Contain().Slow().Probe("refused-creates", f.Decoy, count).Answers(fmt.Sprint("ok ", count))
	assert.Equal(t, count, distinctPaths(r, "create", f.Decoy))
	assert.Contains(t, r.Stderr, "operations blocked")
	assertLostNothing(r)
}

func numberedFlags(format string, count int) (flags []string) {
	for i := range count {
		flags = append(flags, fmt.Sprintf(format, i))
	}
	return flags
}

func TestGrantPastALimitIsRefusedBeforeAnythingRuns(t *testing.T) {
	f := NewFixture(t)
	for cause, flags := range map[string][]string{
		"the limit is 65536": {"-gexec:allowlist:" + strings.Repeat("x", 64<<10)},
		"the limit is 4095":  {RO(strings.Repeat("/x", 2048))},
		"16384 facets":       numberedFlags("-gfs:ro:/%d", 16385),
		"1024 of them net":   numberedFlags("-gnet:connect:h%d.test", 1025),
	} {
		for _, r := range []Runner{f.Contain(flags...), f.Parent().Nest(append(flags, RW(f.Project))...)} {
			result := r.Slow().Probe("create", "file", "text")
			assert.Equal(t, 125, result.Status, cause)
			assert.Contains(t, result.Stderr, cause)
			assert.Less(t, len(result.Stderr), 1000, cause)
		}
	}
	assert.NoFileExists(t, f.Path("file"))
	f.Contain(numberedFlags("-gnet:connect:h%d.test", 1024)...).Probe("create", "file", "text").Answers("ok")
}

func TestArgumentsPastTheKernelsLimitsFailAsOutside(t *testing.T) {
	f := NewFixture(t)
	const longest = 128<<10 - 1
	for _, r := range []Runner{f.Outside(), f.Contain(ExecFull), f.Contain("--grant=exec:allowlist:" + ProbePath)} {
		r.Probe("exec-long", ProbePath, 4, longest).Answers("ok ")
		r.Probe("exec-long", ProbePath, 1, longest+1).Answers("E2BIG")
		r.Probe("exec-long", ProbePath, 50, longest).Answers("E2BIG")
	}
}

func TestLargeNestedRequestsShareOneBudget(t *testing.T) {
	f := NewFixture(t)
	hoard := []any{"nest-hoard", forged(f, func(*job.Request) {}), 4, wire.MaxMessage}
	nested := func(argument string) []any { return []any{"spawn", ContainPath, "--", ProbePath, "getenv", argument} }
	large := strings.Repeat("x", 100<<10)

	r := f.Parent().Slow().Probe(Steps(hoard, nested("small"))...).Succeeds()
	assert.Regexp(t, `^ok 2\n`, r.Stdout)
	r = f.Parent().Slow().Probe(Steps(hoard, nested(large))...)
	assert.Equal(t, 125, r.Status)
	assert.Contains(t, r.Stderr, "run fewer at once")

	// The room comes back when a session ends.
	script := `"$@"; until "$0" -- "$1" getenv "$LARGE"; do :; done 2>/dev/null`
	argv := append([]string{"/bin/sh", "-c", script, ContainPath, ProbePath}, ProbeWords(hoard)...)
	assert.Zero(t, f.Parent("--env=LARGE="+large).Unaudited().Slow().Run(argv...).Status)
}
