package promises

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBuiltInProfilesLoad(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release string) {
		u := newUser(t, release, t.TempDir(), binDir)
		listed := builtInProfiles(t, u)
		for _, name := range readLines(t, release+"/profiles.txt") {
			assert.Contains(t, listed, name)
			u.succeeds(t, u.contain(), "--profile", name, "--dry-run")
		}
	})
}

func builtInProfiles(t *testing.T, u user) (names []string) {
	var profiles []struct{ Name, File string }
	require.NoError(t, json.Unmarshal([]byte(u.succeeds(t, u.contain(), "profiles", "--json")), &profiles))
	for _, p := range profiles {
		if p.File == "" {
			names = append(names, p.Name)
		}
	}
	return names
}
