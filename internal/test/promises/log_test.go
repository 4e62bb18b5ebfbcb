package promises

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
)

func TestStoredLogDecodesWhole(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release string) {
		seen := map[any]bool{}
		for i, line := range readLines(t, release+"/audit.jsonl") {
			var r esauth.Record
			decoder := json.NewDecoder(strings.NewReader(line))
			decoder.DisallowUnknownFields()
			require.NoError(t, decoder.Decode(&r), "line %d", i+1)
			again, err := json.Marshal(r)
			require.NoError(t, err)
			require.Subset(t, flatten(t, string(again)), flatten(t, line), "line %d", i+1)

			for _, feature := range []any{r.Type, r.Observation.Operation, r.Policy.Decision, r.Enforcement.Outcome} {
				seen[feature] = true
			}
			for feature, has := range map[string]bool{
				"a child session":       r.Parent != "" && !r.Children,
				"--children":            r.Children,
				"a name beyond Unicode": !utf8.Valid(r.Observation.Resource.CanonicalBytes.Value),
			} {
				seen[feature] = seen[feature] || has
			}
		}
		// A log proves only as much as it holds.
		for _, feature := range []any{
			esauth.StartRecord, esauth.DecisionRecord, esauth.EndRecord, esauth.Allow, esauth.Deny,
			esauth.Blocked, esauth.Allowed, esauth.Passed, esauth.NoOutcome,
			esauth.Read, esauth.Write, esauth.Create, esauth.Open, esauth.Delete, esauth.Rename, esauth.Execute,
			esauth.Link,
			esauth.MetadataRead, esauth.MetadataWrite, esauth.DirectoryEnumerate, esauth.Unknown,
			esauth.Connect, esauth.Listen, esauth.PTY, esauth.Signal,
			"a child session", "--children", "a name beyond Unicode",
		} {
			assert.True(t, seen[feature], "the log lacks %v", feature)
		}
	})
}
