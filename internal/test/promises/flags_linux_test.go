package promises

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each line of flags.txt is a subcommand, a flag and, if that takes one, a value.
// The parser is asked and not the help, so that a flag may be hidden and stay.
func TestSubcommandsAndFlags(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release string) {
		u := newUser(t, release, t.TempDir(), binDir)
		helps := map[string]string{}
		for _, line := range readLines(t, release+"/flags.txt") {
			words := strings.Fields(line)
			sub, takesValue := words[0], len(words) == 3
			if helps[sub] == "" {
				helps[sub] = u.succeeds(t, u.contain(), sub, "--help")
				require.Regexp(t, `contain \[?`+sub, helps[sub])
			}
			reachesHelp := func(words []string) bool {
				r := u.run(t, slices.Concat([]string{u.contain()}, words, []string{"--help"})...)
				return r.status == 0 && r.stdout == helps[sub]
			}
			assert.True(t, reachesHelp(words), "contain %s is refused, or takes the next word", line)
			if takesValue {
				assert.False(t, reachesHelp(words[:2]), "contain %s no longer takes its value", line)
			}
		}
		for sub := range helps {
			refused := u.run(t, u.contain(), sub, "--no-such-flag", "--help")
			assert.Equal(t, 125, refused.status, "%s would pass with any flag", sub)
		}
	})
}
