package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLogOpensAndClosesTheSession(t *testing.T) {
	f := newFixture(t)
	r := f.contain(execFull).probe("read", f.secret).exits(1)
	require.GreaterOrEqual(t, len(r.records), 3)
	start, end := r.records[0], r.records[len(r.records)-1]

	assert.Equal(t, "start", start.Type)
	assert.Empty(t, start.Parent)
	assert.Equal(t, []string{probePath, "read", f.secret}, start.Command)
	origins := map[string]string{}
	for _, facet := range start.Grant {
		assert.NotEmpty(t, facet.Origin, facet.Spec)
		origins[facet.Spec] = facet.Origin
	}
	assert.Subset(t, slices.Collect(maps.Keys(origins)), []string{"fs:rw:" + f.project, "exec:full", "fs:ro:" + probePath})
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
	for _, rec := range r.records {
		assert.Equal(t, start.Session, rec.Session)
	}
}

func TestLogIsAppendedTo(t *testing.T) {
	f := newFixture(t)
	log := f.decoy + "/log"
	for range 2 {
		assert.Empty(t, f.contain("--audit", log).unaudited().probe("args").succeeds().stderr)
	}
	records := readRecords(t, log)
	starts := slices.DeleteFunc(records, func(rec record) bool { return rec.Type != "start" })
	require.Len(t, starts, 2)
	assert.NotEqual(t, starts[0].Session, starts[1].Session)
}

func TestLogWithinReachGetsAWarning(t *testing.T) {
	f := newFixture(t)
	for _, log := range []string{"exposed.jsonl", f.symlink(f.project, f.decoy+"/link") + "/exposed.jsonl"} {
		assert.Contains(t, f.contain("--audit", log).unaudited().probe("args").succeeds().stderr, "exposed.jsonl")
	}
	assert.Empty(t, f.containOnly(ro(f.project), "--audit", "exposed.jsonl").unaudited().probe("args").succeeds().stderr)
}

func TestDenialKeepsTheThreeFactsApart(t *testing.T) {
	f := newFixture(t)
	const decomposed, composed = "cafe\u0301", "caf\u00e9"
	target := f.write(f.decoy+"/"+decomposed, secretText)
	f.symlink(f.decoy, "keys")
	requested := "./keys//" + decomposed
	denial := f.contain().probe("read", requested).answers("ENOENT").blocked("read", target)

	assert.NotEmpty(t, denial.Time)
	assert.NotEmpty(t, denial.Process)
	assert.Equal(t, "fs:ro:"+target, denial.Policy.Suggestion)
	assert.Equal(t, []string{"--grant", "fs:ro:" + target}, denial.Policy.Flags)
	assert.Equal(t, "seccomp", denial.Enforcement.By)

	var st unix.Stat_t
	require.NoError(t, unix.Stat(target, &st))
	resource := denial.Observation.Resource
	for key, want := range map[string]any{
		"requested_path": requested, "normalized_path": f.project + "/keys/" + decomposed,
		"unicode_path": f.decoy + "/" + composed, "inode": st.Ino, "size": len(secretText), "exists": true,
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
	f := newFixture(t)
	denial := f.contain().probe("create", f.decoy+"/new", "text").blocked("create", f.decoy+"/new")
	assert.Equal(t, "fs:rw:"+f.decoy, denial.Policy.Suggestion)

	var st unix.Stat_t
	require.NoError(t, unix.Stat(f.decoy, &st))
	resource := denial.Observation.Resource
	assert.Equal(t, false, resource["exists"].Value)
	assert.Equal(t, f.decoy, resource["parent_path"].Value)
	assert.Equal(t, fmt.Sprint(st.Ino), fmt.Sprint(resource["parent_inode"].Value))
	assert.Contains(t, resource, "parent_device")
	for _, key := range []string{"inode", "size", "modified"} {
		assert.NotContains(t, resource, key)
	}
}

func TestAuditAllAddsAllowedOperations(t *testing.T) {
	f := newFixture(t)
	file := f.write("file", "text")
	args := []any{"read", file, "then", "chmod", file, 0o600, "then", "spawn", "/bin/sh", "-c", ":"}
	shell, err := filepath.EvalSymlinks("/bin/sh")
	require.NoError(t, err)

	usual := f.contain(execFull).probe(args...).succeeds()
	assert.Empty(t, usual.decisions("", file))
	assert.NotEmpty(t, usual.decisions("execute", shell))

	all := f.contain(execFull, "--audit-all").probe(args...).succeeds()
	for operation, outcome := range map[string]string{"read": "passed", "metadataWrite": "allowed"} {
		records := all.decisions(operation, file)
		require.Len(t, records, 1, operation)
		assert.Equal(t, "allow", records[0].Policy.Decision)
		assert.Equal(t, outcome, records[0].Enforcement.Outcome)
	}
}
