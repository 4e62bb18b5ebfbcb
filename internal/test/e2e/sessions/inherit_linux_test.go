package sessions

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestKeptDescriptorIsPassedAndNoOther(t *testing.T) {
	f := NewFixture(t)
	given := func(r Runner) Runner { return r.Inheriting(f.OpenFile(f.Secret), nil, f.OpenFile(f.Secret)) }
	given(f.Contain("--keep-fd=5")).Probe("receive", 5).Answers("ok " + SecretText)
	given(f.Contain("--keep-fd=5")).Sh(`read -r text <&3 || echo "closed$text"`).Prints("closed\n")
	given(f.Contain("--keep-fd=3,5")).Probe("receive", 3, "then", "receive", 5).Succeeds()
	given(f.Parent("--keep-fd=5").Nest("--keep-fd=5")).Probe("receive", 5).Answers("ok " + SecretText)
	given(f.Contain("--keep-fd=5")).Probe("write", "/dev/fd/5", "changed").Answers("EACCES")

	assert.Contains(t, f.Contain("--keep-fd=9").Probe("getpid").Exits(125).Stderr, "descriptor 9: it is not open")
	assert.Contains(t, f.Contain("--keep-fd=-1").Probe("getpid").Exits(125).Stderr, "--keep-fd takes a number")
	assert.Contains(t, f.Contain("--keep-fd=3").Inheriting(f.NewScreen().Slave).Probe("getpid").Exits(125).Stderr,
		"it is a terminal")
}

func TestDescriptorThatAnArgumentNamesIsPassedUnasked(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"/dev/fd/3", "/proc/self/fd/3"} {
		f.Contain().Inheriting(f.OpenFile(f.Secret)).Probe("read", name).Answers("ok " + SecretText)
	}
	f.Contain().Inheriting(f.OpenFile(f.Secret)).Probe("join", "--input=/dev/fd/3", "then", "receive", 3).
		Answers("ok " + SecretText)
	f.Contain().Inheriting(f.OpenFile(f.Secret)).Sh(`read -r text </dev/fd/3; echo "[$text]"; : /dev/fd/3`).
		Prints("[]\n")
	// Those that contain opens for itself are never passed.
	f.Contain().Sh(`for name; do test ! -e "$name" || echo "$name"; done`, "/dev/fd/3", "/dev/fd/4", "/dev/fd/5",
		"/dev/fd/6").Prints("")
}

func TestToolsProcessSubstitutionWorks(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("bash")
	f.Outside().Run("bash", "-c", `"$0" -q -- tee >(cat; echo end) < <(echo text) >/dev/null; wait $!; `+
		`"$0" -q -- diff <(echo a) <(echo a)`, ContainPath).
		Succeeds().Prints("text\nend\n")
}

func TestEnvPatternsAndFiles(t *testing.T) {
	f := NewFixture(t)
	file := f.Write(".env", "\ufeff# settings\r\nexport FIRST='a b'\r\nAPP_PORT=1\r\nPASSWORD=p$WORD#1\r\n")
	r := f.Contain("--env=APP_*", "--env-file="+file, WithProfile("guard")).Env("APP_PORT=2", "APP_TOKEN=t", "OTHER=o").
		Sh(`echo "$FIRST|$APP_PORT|$APP_TOKEN|$PASSWORD|$OTHER"`)
	r.Succeeds().Prints("a b|2|t|p$WORD#1|\n")
	shown := f.Contain("--env-file="+file, WithProfile("guard")).Run("cat", ".env").Succeeds().Stdout
	assert.Contains(t, shown, "PASSWORD=")
	assert.NotContains(t, shown, "p$WORD")

	r = f.Contain("--env-file=" + f.Write("bad", "A=1\nB="+SecretText+"\nnot an entry\nC="+SecretText+"\n")).
		Probe("getpid").Exits(125)
	assert.Contains(t, r.Stderr, "line 3")
	assert.NotContains(t, r.Stderr, SecretText)
	assert.Contains(t, f.Contain("--env-file=absent").Probe("getpid").Exits(125).Stderr, "no such file")
}

func TestChildrenProfilesVariablesApplyToTheChildren(t *testing.T) {
	f := NewFixture(t)
	f.UserProfile("own", `env = ["SHARED=the command's", "OWN=own"]`)
	f.UserProfile("theirs", `env = ["SHARED=the children's", "THEIRS=theirs", "GIVEN=profile"]`+
		"\ngrants = [\"exec:full\"]")
	const script = `show='echo "$SHARED,$OWN,$THEIRS,$GIVEN"'; eval "$show"; /bin/sh -c "$show"; ` +
		`SHARED=chosen /bin/sh -c "$show"; :`
	f.Parent(WithProfile("own"), "--children-profile=theirs", "--env=GIVEN=flag").Sh(script).
		Prints("the command's,own,,flag\nthe children's,own,theirs,flag\nchosen,own,theirs,flag\n")
}

func TestProgramsOfACommandSignalOneAnother(t *testing.T) {
	f := NewFixture(t)
	for _, kill := range []string{`kill "$1"`, `kill -TERM "-$1"`} {
		r := f.Agent("exec:full", "fs:ro:"+BinDir).
			Sh(`"$1" setsid then create started '' then linger >/dev/null & server=$!
			"$1" await started >/dev/null; /bin/sh -c "$2" sh $server; wait $server; echo $?; `+
				`/bin/sh -c 'kill -0 "$1" 2>/dev/null || echo refused' sh $$; :`, ProbePath, kill)
		r.Prints("143\nrefused\n")
		require.NoError(t, os.Remove(f.Path("started")))
	}
}
