package accept

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func (p project) assertNoSecret(r Result) {
	p.T.Helper()
	assert.NotContains(p.T, r.Stdout+r.Stderr, stripeKey)
	assert.NotContains(p.T, r.Stdout+r.Stderr, dbSecret)
}

func TestPlaceholdersBecomeRealValuesAndNoDiffShowsThem(t *testing.T) {
	p := newProject(t)
	p.session("sed -i s/3000/4000/ .env")
	for _, r := range []Result{
		p.Subcommand("changes", "--diff"), p.answering("y\n", "accept"), p.Subcommand("changes", "--diff"),
	} {
		assert.Contains(t, r.Succeeds().Stdout, "-PORT=3000\n+PORT=4000\n STRIPE_KEY=")
		p.assertNoSecret(r)
	}
	assert.Equal(t, "PORT=4000"+dotenv[len("PORT=3000"):], p.Read(".env"))
}

func TestLosingASecretOrLeavingAPlaceholderNeedsForce(t *testing.T) {
	for name, c := range map[string]struct{ script, says string }{
		"dropped":      {"sed -i /STRIPE/d .env", "drop the real value of STRIPE_KEY;"},
		"deleted":      {"rm .env", "drop the real value of STRIPE_KEY, DB_PASSWORD;"},
		"another key":  {"sed -i s/STRIPE_KEY/VITE_KEY/ .env", "leave a placeholder in VITE_KEY"},
		"another file": {"cp .env .env.local; rm .env", "leave a placeholder in STRIPE_KEY"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.session(c.script + "; echo x >.envrc")
			r := p.Subcommand("accept", "--yes").Exits(1)
			assert.Contains(t, r.Stderr, c.says)
			assert.Contains(t, r.Stderr, "--force")
			p.assertNoSecret(r)
			assert.Equal(t, dotenv+"x\n", p.Read(".env")+p.Read(".envrc"))
			p.assertNoSecret(p.answering("y\n", "accept", "--force").Succeeds())
			p.assertNoSecret(p.Subcommand("changes", "--diff").Succeeds())
			assert.NotContains(t, p.Outside().Sh("cat .env .env.local").Stdout, stripeKey)
			p.does("undo")
			assert.Equal(t, dotenv, p.Read(".env"))
		})
	}
}

func TestASecretIsRestoredOnlyUnderItsOwnKey(t *testing.T) {
	p := newProject(t)
	p.session(`sed -n 's/^STRIPE_KEY/VITE_LEAK/p' .env >leak; cat leak >>.env`)
	p.does("accept", "--yes", "--force")
	assert.Equal(t, dotenv+p.Read("leak"), p.Read(".env"))
	assert.NotContains(t, p.Read("leak"), stripeKey)
}

func TestAChangeToTheIndexsVersionNeedsForce(t *testing.T) {
	p := newProject(t)
	p.Write(".env", "PORT=3000\n")
	p.Outside().Sh("git add .env").Succeeds()
	p.Write(".env", dotenv)
	p.session("echo NEW=1 >>.env")
	r := p.Subcommand("accept", "--yes").Exits(1)
	assert.Contains(t, r.Stderr, "git's index")
	p.assertNoSecret(r)
	assert.Equal(t, dotenv, p.Read(".env"))
}

func TestADisplacedVersionIsStillMasked(t *testing.T) {
	p := newProject(t)
	p.session("echo FIRST=1 >>.env")
	p.Write(".env", dotenv+"MINE=1\n")
	p.session("echo SECOND=1 >>.env")
	assert.Len(t, p.held(), 2)
	p.session("sed -i /SECOND/d .env")
	p.assertNoSecret(p.answering("y\n", "accept", "--force").Succeeds())
	assert.Equal(t, dotenv+"FIRST=1\n", p.Read(".env"))
	assert.Empty(t, p.held())
}

func TestCopyOfAnotherMaskedFileIsNotGivenTheWrongSecrets(t *testing.T) {
	for name, port := range map[string]string{"other settings": "8000", "only other secrets": "3000"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.Write(".env.production", strings.NewReplacer("3000", port, "0123", "3210").Replace(dotenv))
			p.session("cp .env.production .env")
			assert.Contains(t, p.Subcommand("accept", "--yes").Exits(1).Stderr, "copy of "+p.Project+"/.env.production")
			assert.Equal(t, dotenv, p.Read(".env"))
			p.does("discard", "--yes")
			p.session("echo NEW=1 | tee -a .env .env.production")
			p.does("accept", "--yes")
			assert.Equal(t, dotenv+"NEW=1\n", p.Read(".env"))
		})
	}
}

func TestAcceptKeepsAnEarlierVersionThatWasSetAside(t *testing.T) {
	p := newProject(t)
	p.session("echo first >.vscode/a")
	p.Write(".vscode/a", "mine\n")
	p.session("echo second >.vscode/a")
	p.does("accept", "--yes")
	assert.Equal(t, "second\n", p.Read(".vscode/a"))
	p.does("accept", "--yes", "--force")
	assert.Equal(t, "first\n", p.Read(".vscode/a"))
	assert.Empty(t, p.held())
}
