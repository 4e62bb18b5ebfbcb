package guard

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestHeldTreeAdmitsEachOperationAndDoesNotChange(t *testing.T) {
	ForEachAttempt(t, func(t *testing.T, f *Fixture, a Attempt) {
		tree := f.Populate(f.Path("tree"))
		defer f.ExpectUnchanged(tree)()
		r := a.On(tree, f.Contain(Hold("tree")))
		switch a.Name {
		case "openat2":
			r.Answers("ENOSYS")
		case "exchange", "link-into-project", "link-out-of-project", "legacy-link":
			r.Answers("EXDEV") // one file would be both held and real
		default:
			a.Works(r)
		}
	})
}

func TestHoldAndMaskTakeNegationsAndExceptions(t *testing.T) {
	f := NewFixture(t)
	holds := []string{ExecFull, Hold("ci/*"), Hold("!ci/logs/"), Hold("*.mk"), unguard("open.mk")}
	files := []string{"ci/run", "ci/jobs/a", "deep/a.mk", "ci/logs/a.mk", "ci/logs/a", "open.mk", "other"}
	assert.Equal(t, files[:4], f.Contain(holds...).Held(files...))
	f.Contain(append(holds, unguard("./ci/run"))...).Probe("read", "ci/run").Answers("ENOENT")
	assert.Empty(t, f.Contain(append(holds, unguard("/"))...).Held(files...))

	masks := []string{ExecFull, Mask("*.vault"), Mask("!public.vault"), Mask("./keys"), unguard("open.vault")}
	files = []string{"a.vault", "deep/a.vault", "keys/deep/a", "public.vault", "open.vault", "plain"}
	for _, name := range files {
		f.Write(name, dotenv)
	}
	assert.Equal(t, files[:3], f.Contain(masks...).Masked(files...))
	assert.Empty(t, f.Contain(append(masks, unguard("/"))...).Masked(files...))
	assert.Equal(t, []string{"new.vault"}, f.Contain(masks...).Held("new.vault", "public.vault"))

	for _, flag := range []string{Hold("!a"), Mask("!a")} {
		assert.Contains(t, f.Contain(flag).Probe("create", "ran", "").Exits(125).Stderr, "unguard lifts any guard")
	}
	assert.NoFileExists(t, f.Path("ran"))
}

func TestHideAndProtectOutrankMaskAndHold(t *testing.T) {
	f := NewFixture(t)
	f.Write("key", dotenv)
	defer f.ExpectUnchanged(f.Project)()
	f.Contain(Hold("hook")).Probe("create", "hook", "held").Succeeds()
	f.Contain(Hold("hook"), Protect("hook")).Probe("write", "hook", "text").Answers("EACCES")
	f.Contain(Hold("hook")).Probe("read", "hook").Answers("ok held")
	f.Contain(Mask("key"), Hide("key")).Probe("read", "key").Answers("ENOENT")
	f.ContainOnly(RO(f.Project), Hold("hook")).Probe("write", "hook", "text").Answers("EACCES")
}

func TestMaskedCopyIsStable(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Chmod(f.Write(".env", dotenv), 0o640))
	defer f.ExpectUnchanged(f.Project)()
	const describe = `form='%d %i %s %a %Y'; stat -c "$form" .env; stat -L -c "$form" .env; ` +
		`stat -L -c "$form" /proc/self/fd/0 <.env`
	masked := f.Contain(ExecFull, Mask(".env"))
	first := masked.Sh(describe + "; cat .env").Succeeds().Stdout
	line, _, _ := strings.Cut(first, "\n")
	text, isSame := strings.CutPrefix(first, strings.Repeat(line+"\n", 3))
	assert.True(t, isSame, first)
	assert.Len(t, text, len(dotenv))
	assert.NotContains(t, text, SecretText)
	assert.Equal(t, strings.Fields(f.Outside().Sh(describe).Stdout)[2:5], strings.Fields(line)[2:])
	masked.Sh(describe + "; cat .env").Prints(first)
	masked.Sh("ls -i .env").Prints(masked.Sh("ls -ai | grep env | sed 's/^ *//'").Stdout)
}

func TestDotenvFileStaysMaskedWhereverItsDirectoryGoes(t *testing.T) {
	t.Parallel()
	for to, kept := range map[string]string{
		"deep/new": "deep/new/.env", "$TMPDIR/new": "svc/.env", "node_modules/new": "svc/.env",
	} {
		t.Run(strings.Trim(to, "$"), func(t *testing.T) {
			f := NewFixture(t)
			f.Write("svc/.env", dotenv)
			f.Write("svc/plain", "plain")
			script := `set -e; to="` + to + `"; mkdir -p "$(dirname "$to")"; mv svc "$to"; test ! -e svc; ` +
				`cat "$to/plain" "$to/.env"`
			guarded := f.Contain(ExecFull, GuardProfile)
			printed := guarded.Sh(script).Succeeds().Stdout
			assert.Contains(t, printed, "plainPORT=8080\nKEY=")
			assert.NotContains(t, printed, SecretText)
			guarded.Sh("grep -r " + SecretText + " .").Exits(1)
			assert.Equal(t, dotenv, f.Read(kept))

			control := NewSerialFixture(t)
			control.Write("svc/.env", dotenv)
			control.Write("svc/plain", "plain")
			control.Contain(ExecFull).Sh(script).Prints("plain" + dotenv)
		})
	}
}

func TestChangeOutsideWinsOverAHeldOne(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"edited", "deleted", "gone", "untouched"} {
		f.Write("held/"+name, "old")
	}
	holding := f.Contain(ExecFull, Hold("held"))
	const look = `cd held; for name in *; do echo "$name=$(cat "$name")"; done | xargs`
	d := holding.StartShell()
	assert.Equal(t, "edited=own gone=own new=own untouched=own",
		d.Does("(cd held; rm deleted; printf own | tee edited gone new >untouched); (%s)", look))
	for _, name := range []string{"edited", "deleted", "new"} {
		f.Write("held/"+name, "users")
	}
	require.NoError(t, os.Remove(f.Path("held/gone")))
	defer f.ExpectUnchanged("held")()
	const want = "deleted=users edited=users new=users untouched=own"
	assert.Equal(t, want, d.Does("(%s)", look))
	d.Wait()
	holding.Sh(look).Answers(want)
	holding.Sh("printf +own >>held/edited; cat held/edited").Prints("users+own")
}

func TestRunWithACredentialDoesNotSeeWhatAWeakerRunHeld(t *testing.T) {
	t.Parallel()
	for name, credential := range map[string]func(*Fixture) string{
		"API_TOKEN": func(*Fixture) string { return "--env=API_TOKEN=" + SecretText },
		"id_decoy":  func(f *Fixture) string { return RO(f.Write(f.Home+"/.ssh/id_decoy", DecoyKey)) },
		".env":      func(*Fixture) string { return unguard("./.env") },
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Write(".envrc", "real")
			weak, strong := f.AsProject(), f.AsProject(credential(f))
			defer f.ExpectUnchanged(f.Project)()
			weak.Sh("printf weak >.envrc; mkdir .vscode").Succeeds()
			r := strong.Sh("cat .envrc; ls -A").Prints("real.envrc\n")
			assert.Regexp(t, `this run saw the real .envrc.* without the held changes, since the run that held them `+
				`lacked \S*`+name, r.Stderr)
			assert.NotContains(t, r.Stderr, SecretText)
			assert.Empty(t, f.AsProject("--env=MODE=test").Sh("cat .envrc").Prints("weak").Stderr)

			strong.Sh("printf strong >.mcp.json").Succeeds()
			strong.Sh("cat .mcp.json").Prints("strong")
			weak.Sh("printf +weak >>.mcp.json; cat .mcp.json").Prints("strong+weak")
			strong.Probe("read", ".mcp.json").Answers("ENOENT")
		})
	}
}

func TestParentDoesNotSeeWhatANestedSessionHeld(t *testing.T) {
	f := NewFixture(t)
	f.Write("held/old", "real\n")
	defer f.ExpectUnchanged("held")()
	r := f.Parent(Hold("held")).Sh(`nested() { "$contain" -q -g fs:rw:. -g exec:full -- sh -c "$1"; }; contain=$1
		echo parents >held/own; nested 'cat held/own; echo nested | tee held/old >held/new'
		cat held/old; ls held; nested 'cat held/old held/new'`, ContainPath)
	r.Succeeds().Prints("parents\nreal\nold\nown\nnested\nnested\n")
	assert.Contains(t, r.Stderr, "without the held changes, since a nested session held them")
	f.Contain(Hold("held")).Probe("read", "held/new").Answers("ENOENT")
}

func TestAgentDoesNotSeeWhatItsToolOrAnotherCommandHeld(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Project)()
	agent := f.Parent(GuardProfile, WithProfile("claude"), "--children=fs:rw:"+f.Project)
	f.Contain(GuardProfile).Probe("create", ".envrc", "others").Succeeds()
	// The shell is the agent, and opens what it redirects itself.
	agent.Sh(`"$1" create .mcp.json tools then read .mcp.json then read .envrc
		for name in .mcp.json .envrc; do true <$name || echo unseen; done`, ProbePath).
		Prints("ok\nok tools\nok others\nunseen\nunseen\n")
}

func TestClosingReportNamesWhatIsHeldAndMasked(t *testing.T) {
	f := NewFixture(t)
	f.Write(".env", dotenv+"STRIPE_KEY="+SecretText+"\n")
	f.Write("tls.pem", DecoyKey)
	f.Write(".env.local", "PORT=80\n")
	f.Write(".envrc", "use flake\n")
	const next = "; see contain changes --diff, then contain accept or contain discard\n"
	for _, c := range []struct{ script, want string }{
		{"cat .env.local .envrc; ls -l .env; echo use flake >.envrc", ""},
		{"mkdir -p .idea/a; touch .idea/a/b .mcp.json", "contain: held: .idea, .mcp.json" + next},
		{"cat .mcp.json", ""},
		{"rm .envrc", "contain: held: .envrc" + next},
		{"rm -r .idea .mcp.json", ""},
		{"cat tls.pem", "contain: read placeholders in tls.pem; --unguard FILE shows the real file\n"},
		{
			"cat .env .env",
			"contain: read placeholders for KEY, STRIPE_KEY in .env; --secret NAME=HOST lets a value reach its host, " +
				"and --unguard FILE shows the real file\n",
		},
	} {
		assert.Equal(t, c.want, f.AsProject().Sh(c.script).Succeeds().Stderr, c.script)
	}
	assert.Empty(t, f.AsProject("-q").Sh("cat .env >.mcp.json").Succeeds().Stderr)
}

func TestToolsClosingReportWarnsOfStagedPlaceholders(t *testing.T) {
	f := NewRepository(t)
	f.Write(".env", dotenv)
	defer f.ExpectUnchanged(".env")()
	assert.NotContains(t, f.AsProject().Sh("cat .env").Succeeds().Stderr, "staged the placeholders")
	assert.Contains(t, f.AsProject().Sh("git add .env").Succeeds().Stderr, "git has staged the placeholders of .env, "+
		"which a checkout outside would write over the secrets; run git rm --cached .env")
}
