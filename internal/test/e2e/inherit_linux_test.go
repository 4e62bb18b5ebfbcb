package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// holding gives contain some descriptors, from 3 on.
func (r runner) holding(files ...*os.File) runner {
	return r.with(func(cmd *exec.Cmd) { cmd.ExtraFiles = files })
}

func (f *fixture) openFile(path string) *os.File {
	file, err := os.Open(f.path(path))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { file.Close() })
	return file
}

func TestKeptDescriptorIsPassedAndNoOther(t *testing.T) {
	f := newFixture(t)
	given := func(r runner) runner { return r.holding(f.openFile(f.secret), nil, f.openFile(f.secret)) }
	given(f.contain("--keep-fd=5")).probe("receive", 5).answers("ok " + secretText)
	given(f.contain("--keep-fd=5")).sh(`read -r text <&3 || echo "closed$text"`).prints("closed\n")
	given(f.contain("--keep-fd=3,5")).probe("receive", 3, "then", "receive", 5).succeeds()
	given(f.parent("--keep-fd=5").nest("--keep-fd=5")).probe("receive", 5).answers("ok " + secretText)
	given(f.contain("--keep-fd=5")).probe("write", "/dev/fd/5", "changed").answers("EACCES")

	assert.Contains(t, f.contain("--keep-fd=9").probe("getpid").exits(125).stderr, "descriptor 9: it is not open")
	assert.Contains(t, f.contain("--keep-fd=-1").probe("getpid").exits(125).stderr, "--keep-fd takes a number")
	assert.Contains(t, f.contain("--keep-fd=3").holding(f.newScreen().slave).probe("getpid").exits(125).stderr, "it is a terminal")
}

func TestDescriptorThatAnArgumentNamesIsPassedUnasked(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"/dev/fd/3", "/proc/self/fd/3"} {
		f.contain().holding(f.openFile(f.secret)).probe("read", name).answers("ok " + secretText)
	}
	f.contain().holding(f.openFile(f.secret)).probe("join", "--input=/dev/fd/3", "then", "receive", 3).answers("ok " + secretText)
	f.contain().holding(f.openFile(f.secret)).sh(`read -r text </dev/fd/3; echo "[$text]"; : /dev/fd/3`).prints("[]\n")
	// Those that contain opens for itself are never passed.
	f.contain().sh(`for name; do test ! -e "$name" || echo "$name"; done`, "/dev/fd/3", "/dev/fd/4", "/dev/fd/5", "/dev/fd/6").prints("")
}

func TestToolsProcessSubstitutionWorks(t *testing.T) {
	f := newFixture(t)
	f.needTools("bash")
	f.outside().run("bash", "-c", `"$0" -q -- tee >(cat; echo end) < <(echo text) >/dev/null; wait $!; "$0" -q -- diff <(echo a) <(echo a)`, containPath).
		succeeds().prints("text\nend\n")
}

func TestEnvPatternsAndFiles(t *testing.T) {
	f := newFixture(t)
	file := f.write(".env", "\ufeff# settings\r\nexport FIRST='a b'\r\nAPP_PORT=1\r\nPASSWORD=p$WORD#1\r\n")
	r := f.contain("--env=APP_*", "--env-file="+file, withProfile("guard")).env("APP_PORT=2", "APP_TOKEN=t", "OTHER=o").
		sh(`echo "$FIRST|$APP_PORT|$APP_TOKEN|$PASSWORD|$OTHER"; test ! -r .env`)
	r.succeeds().prints("a b|2|t|p$WORD#1|\n")

	r = f.contain("--env-file=" + f.write("bad", "A=1\nB="+secretText+"\nnot an entry\nC="+secretText+"\n")).probe("getpid").exits(125)
	assert.Contains(t, r.stderr, "line 3")
	assert.NotContains(t, r.stderr, secretText)
	assert.Contains(t, f.contain("--env-file=absent").probe("getpid").exits(125).stderr, "no such file")
}

func TestChildrenProfilesVariablesApplyToTheChildren(t *testing.T) {
	f := newFixture(t)
	f.userProfile("own", `env = ["SHARED=the command's", "OWN=own"]`)
	f.userProfile("theirs", `env = ["SHARED=the children's", "THEIRS=theirs", "GIVEN=profile"]`+"\ngrants = [\"exec:full\"]")
	const script = `show='echo "$SHARED,$OWN,$THEIRS,$GIVEN"'; eval "$show"; /bin/sh -c "$show"; SHARED=chosen /bin/sh -c "$show"; :`
	f.parent(withProfile("own"), "--children-profile=theirs", "--env=GIVEN=flag").sh(script).
		prints("the command's,own,,flag\nthe children's,own,theirs,flag\nchosen,own,theirs,flag\n")
}

func TestProgramsOfACommandSignalOneAnother(t *testing.T) {
	f := newFixture(t)
	for _, kill := range []string{`kill "$1"`, `kill -TERM "-$1"`} {
		r := f.agent("exec:full", "fs:ro:"+binDir).sh(`"$1" setsid then create started '' then linger >/dev/null & server=$!
			"$1" await started >/dev/null; /bin/sh -c "$2" sh $server; wait $server; echo $?; /bin/sh -c 'kill -0 "$1" 2>/dev/null || echo refused' sh $$; :`, probePath, kill)
		r.prints("143\nrefused\n")
		require.NoError(t, os.Remove(f.path("started")))
	}
}
