package accept

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestWhySaysWhatIsMaskedOrHeld(t *testing.T) {
	p := newProject(t)
	why := func(script string) string {
		r := p.AsProject().Sh(script, ContainPath).Succeeds()
		p.assertNoSecret(r)
		return r.Stdout
	}
	for _, script := range []string{`"$1" why .env`, `cat .env >/dev/null; "$1" why`} {
		out := why(script)
		assert.Contains(t, out, "STRIPE_KEY, DB_PASSWORD")
		assert.Contains(t, out, "--secret NAME=HOST")
		assert.Contains(t, out, "--unguard FILE")
	}
	assert.Contains(t, why(`"$1" why STRIPE_KEY`), "--secret STRIPE_KEY=HOST")
	assert.NotContains(t, why(`"$1" why; "$1" why PORT`), "masked")
	assert.Contains(t, why(`echo x >.envrc; "$1" why .envrc`), "held until the user accepts it")
	assert.NotContains(t, why(`cat .env; echo '{"hook_event_name":"PostToolUse"}' | "$1" why --hook`), "masked")
}

func TestWhyTellsNothingOfAHiddenFile(t *testing.T) {
	p := newProject(t)
	outside := p.Write(p.Decoy+"/.env", dotenv)
	r := p.AsProject(Hide(".env")).Sh(`"$1" why .env; "$1" why "$2"`, ContainPath, outside).Succeeds()
	assert.NotContains(t, r.Stdout, "STRIPE_KEY")
}
