package promises

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

// storedSpec is a line of specs.jsonl: what a user wrote, and what the release made of it.
type storedSpec struct {
	Spec      string   `json:"spec"`
	Canonical []string `json:"canonical"`
}

func readSpecs(t *testing.T, release string) (specs []storedSpec) {
	for _, line := range readLines(t, release+"/specs.jsonl") {
		var s storedSpec
		require.NoError(t, json.Unmarshal([]byte(line), &s), line)
		specs = append(specs, s)
	}
	return specs
}

func TestStoredSpecsParseAlike(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, s := range readSpecs(t, release) {
			for _, stored := range [][]string{{s.Spec}, s.Canonical} {
				g, err := grant.Parse(stored...)
				if assert.NoError(t, err) {
					assert.Equal(t, s.Canonical, g.Specs(), strings.Join(stored, " "))
				}
			}
		}
	})
}
