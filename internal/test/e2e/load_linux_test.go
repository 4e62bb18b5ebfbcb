package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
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
func (r result) assertLostNothing() {
	r.t.Helper()
	end := r.records[len(r.records)-1]
	assert.Equal(r.t, "end", end.Type)
	assert.Equal(r.t, "0", fmt.Sprint(end.Counts["lost"]))
}

// distinctPaths returns how many paths in a directory were refused an operation.
func (r result) distinctPaths(operation, dir string) int {
	paths := map[string]bool{}
	for _, rec := range r.decisions(operation, "") {
		if strings.HasPrefix(rec.path(), dir+"/") && rec.Enforcement.Outcome == "blocked" {
			paths[rec.path()] = true
		}
	}
	return len(paths)
}

func TestEachOfACrowdOfProcessesIsAnsweredAndRecorded(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	p := f.contain().patient().start("/bin/sh", "-c", crowdScript, "sh", fmt.Sprint(crowd), `true >$i; true >"$3/$i"`, f.decoy)
	r := p.await("started").wait().answers("finished")
	made, err := os.ReadDir(f.project)
	require.NoError(t, err)
	assert.Len(t, made, crowd)
	assert.Equal(t, crowd, r.distinctPaths("create", f.decoy))
	r.assertLostNothing()
}

func TestEachOfManyDistinctDenialsIsAWholeRecord(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	const count = 3000
	r := f.contain().patient().probe("refused-creates", f.decoy, count).answers(fmt.Sprint("ok ", count))
	assert.Equal(t, count, r.distinctPaths("create", f.decoy))
	assert.Contains(t, r.stderr, "operations blocked")
	r.assertLostNothing()
}

func numberedFlags(format string, count int) (flags []string) {
	for i := range count {
		flags = append(flags, fmt.Sprintf(format, i))
	}
	return flags
}

func TestGrantPastALimitIsRefusedBeforeAnythingRuns(t *testing.T) {
	f := newFixture(t)
	for cause, flags := range map[string][]string{
		"the limit is 65536": {"-gexec:allowlist:" + strings.Repeat("x", 64<<10)},
		"the limit is 4095":  {ro(strings.Repeat("/x", 2048))},
		"16384 facets":       numberedFlags("-gfs:ro:/%d", 16385),
		"1024 of them net":   numberedFlags("-gnet:connect:h%d.test", 1025),
	} {
		for _, r := range []runner{f.contain(flags...), f.parent().nest(append(flags, rw(f.project))...)} {
			result := r.patient().probe("create", "file", "text")
			assert.Equal(t, 125, result.status, cause)
			assert.Contains(t, result.stderr, cause)
			assert.Less(t, len(result.stderr), 1000, cause)
		}
	}
	assert.NoFileExists(t, f.path("file"))
	f.contain(numberedFlags("-gnet:connect:h%d.test", 1024)...).probe("create", "file", "text").answers("ok")
}

func TestArgumentsPastTheKernelsLimitsFailAsOutside(t *testing.T) {
	f := newFixture(t)
	const longest = 128<<10 - 1
	for _, r := range []runner{f.outside(), f.contain(execFull), f.contain("--grant=exec:allowlist:" + probePath)} {
		r.probe("exec-long", probePath, 4, longest).answers("ok ")
		r.probe("exec-long", probePath, 1, longest+1).answers("E2BIG")
		r.probe("exec-long", probePath, 50, longest).answers("E2BIG")
	}
}

func TestLargeNestedRequestsShareOneBudget(t *testing.T) {
	f := newFixture(t)
	hoard := []any{"nest-hoard", f.forged(func(*job.Request) {}), 4, wire.MaxMessage}
	nested := func(argument string) []any { return []any{"spawn", containPath, "--", probePath, "getenv", argument} }
	large := strings.Repeat("x", 100<<10)

	r := f.parent().patient().probe(steps(hoard, nested("small"))...).succeeds()
	assert.Regexp(t, `^ok 2\n`, r.stdout)
	r = f.parent().patient().probe(steps(hoard, nested(large))...)
	assert.Equal(t, 125, r.status)
	assert.Contains(t, r.stderr, "run fewer at once")

	// The room comes back when a session ends.
	script := `"$@"; until "$0" -- "$1" getenv "$LARGE"; do :; done 2>/dev/null`
	argv := append([]string{"/bin/sh", "-c", script, containPath, probePath}, probeWords(hoard)...)
	assert.Zero(t, f.parent("--env=LARGE="+large).unaudited().patient().run(argv...).status)
}
