package report

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestLogOpensAndClosesTheSession(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain(ExecFull).Probe("read", f.Secret).Exits(1)
	require.GreaterOrEqual(t, len(r.Records), 3)
	start, end := r.Records[0], r.Records[len(r.Records)-1]

	assert.Equal(t, "start", start.Type)
	assert.Empty(t, start.Parent)
	assert.Equal(t, []string{ProbePath, "read", f.Secret}, start.Command)
	origins := map[string]string{}
	for _, facet := range start.Grant {
		assert.NotEmpty(t, facet.Origin, facet.Spec)
		origins[facet.Spec] = facet.Origin
	}
	assert.Subset(t, slices.Collect(maps.Keys(origins)),
		[]string{"fs:rw:" + f.Project, "exec:full", "fs:ro:" + ProbePath})
	assert.Contains(t, origins["fs:rw:/dev/null"], "system")
	for _, operation := range []string{
		"read", "write", "create", "open", "delete", "rename", "execute",
		"metadataRead", "metadataWrite", "directoryEnumerate", "link", "unknown",
	} {
		assert.Contains(t, string(start.HeldBy), `"`+operation+`"`)
	}

	assert.Equal(t, "end", end.Type)
	assert.Equal(t, new(1), end.Status)
	assert.NotEmpty(t, end.Counts)
	for _, rec := range r.Records {
		assert.Equal(t, start.Session, rec.Session)
	}
}

func TestLogIsAppendedTo(t *testing.T) {
	f := NewFixture(t)
	log := f.Decoy + "/log"
	for range 2 {
		assert.Empty(t, f.Contain("--audit", log).Unaudited().Probe("args").Succeeds().Stderr)
	}
	records := ReadRecords(t, log)
	starts := slices.DeleteFunc(records, func(rec Record) bool { return rec.Type != "start" })
	require.Len(t, starts, 2)
	assert.NotEqual(t, starts[0].Session, starts[1].Session)
}

func TestLogWithinReachGetsAWarning(t *testing.T) {
	f := NewFixture(t)
	for _, log := range []string{"exposed.jsonl", f.Symlink(f.Project, f.Decoy+"/link") + "/exposed.jsonl"} {
		assert.Contains(t, f.Contain("--audit", log).Unaudited().Probe("args").Succeeds().Stderr, "exposed.jsonl")
	}
	assert.Empty(t, f.ContainOnly(RO(f.Project), "--audit", "exposed.jsonl").Unaudited().
		Probe("args").Succeeds().Stderr)
}

func TestDenialKeepsTheThreeFactsApart(t *testing.T) {
	f := NewFixture(t)
	const decomposed, composed = "cafe\u0301", "caf\u00e9"
	target := f.Write(f.Decoy+"/"+decomposed, SecretText)
	f.Symlink(f.Decoy, "keys")
	requested := "./keys//" + decomposed
	denial := f.Contain().Probe("read", requested).Answers("ENOENT").Blocked("read", target)

	assert.NotEmpty(t, denial.Time)
	assert.NotEmpty(t, denial.Process)
	assert.Equal(t, "fs:ro:"+target, denial.Policy.Suggestion)
	assert.Equal(t, []string{"--grant", "fs:ro:" + target}, denial.Policy.Flags)
	assert.Equal(t, "seccomp", denial.Enforcement.By)

	var st unix.Stat_t
	require.NoError(t, unix.Stat(target, &st))
	resource := denial.Observation.Resource
	for key, want := range map[string]any{
		"requested_path": requested, "normalized_path": f.Project + "/keys/" + decomposed,
		"unicode_path": f.Decoy + "/" + composed, "inode": st.Ino, "size": len(SecretText), "exists": true,
	} {
		assert.Equal(t, fmt.Sprint(want), fmt.Sprint(resource[key].Value), key)
	}
	for key, want := range map[string]string{
		"requested_path": "advisory", "canonical_path": "authoritative", "device": "supporting", "inode": "supporting",
		"volume": "advisory", "mount": "advisory",
	} {
		assert.Equal(t, want, resource[key].Evidence, key)
	}
	for _, key := range []string{"modified", "file_type", "symlinks"} {
		assert.Contains(t, resource, key)
	}
	for key, field := range resource {
		assert.NotNil(t, field.Value, key)
		assert.Contains(t, []string{"authoritative", "supporting", "advisory"}, field.Evidence, key)
	}
}

func TestMissingTargetIsIdentifiedByItsParent(t *testing.T) {
	f := NewFixture(t)
	denial := f.Contain().Probe("create", f.Decoy+"/new", "text").Blocked("create", f.Decoy+"/new")
	assert.Equal(t, "fs:rw:"+f.Decoy, denial.Policy.Suggestion)

	var st unix.Stat_t
	require.NoError(t, unix.Stat(f.Decoy, &st))
	resource := denial.Observation.Resource
	assert.Equal(t, false, resource["exists"].Value)
	assert.Equal(t, f.Decoy, resource["parent_path"].Value)
	assert.Equal(t, fmt.Sprint(st.Ino), fmt.Sprint(resource["parent_inode"].Value))
	assert.Contains(t, resource, "parent_device")
	for _, key := range []string{"inode", "size", "modified"} {
		assert.NotContains(t, resource, key)
	}
}

func TestAuditAllAddsAllowedOperations(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("file", "text")
	args := []any{"read", file, "then", "chmod", file, 0o600, "then", "spawn", "/bin/sh", "-c", ":"}
	shell, err := filepath.EvalSymlinks("/bin/sh")
	require.NoError(t, err)

	usual := f.Contain(ExecFull).Probe(args...).Succeeds()
	assert.Empty(t, usual.Decisions("", file))
	assert.NotEmpty(t, usual.Decisions("execute", shell))

	all := f.Contain(ExecFull, "--audit-all").Probe(args...).Succeeds()
	for operation, outcome := range map[string]string{"read": "passed", "metadataWrite": "allowed"} {
		records := all.Decisions(operation, file)
		require.Len(t, records, 1, operation)
		assert.Equal(t, "allow", records[0].Policy.Decision)
		assert.Equal(t, outcome, records[0].Enforcement.Outcome)
	}
}
