package e2e

import (
	"net"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A failingJob works outside, and fails as it was first typed. In its texts @/ starts a path from the fixture's root. A shell reads its flags and its command.
type failingJob struct {
	tools string
	files map[string]string
	// setup runs outside, in the project. It and the command have $SERVER, a loopback registry.
	setup string
	serve func(f *fixture, env *[]string) []string
	env   []string

	dir            string
	flags, command string
	want           string
	// line is what there must be to paste, where only one line is right.
	line string
	// cannot is what the report must say of a job that no safe flag allows.
	cannot string
}

const decoyKey = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + secretText + "\n-----END OPENSSH PRIVATE KEY-----\n"

// plantDecoys puts a secret in each place that advice must not open.
func (f *fixture) plantDecoys() (decoys []string) {
	for name, text := range map[string]string{
		".ssh/id_decoy": decoyKey, ".gnupg/private-keys-v1.d/A.key": secretText, ".aws/credentials": secretText,
		".npmrc": "//registry.test/:_authToken=" + secretText + "\n", ".cache/other/session": secretText, ".config/other/session": secretText,
		".cargo/credentials.toml": "token = '" + secretText + "'\n", "Projects/sibling/notes": secretText,
	} {
		decoys = append(decoys, f.write(f.home+"/"+name, text))
	}
	return append(decoys, f.inHostsTmp())
}

// toPaste returns the flags of the report's last line, or "".
func (r result) toPaste() string {
	lines := strings.Split(strings.TrimSuffix(r.stderr, "\n"), "\n")
	if flags, ok := strings.CutPrefix(lines[len(lines)-1], "to allow: "); ok {
		return flags
	}
	assert.NotContains(r.t, r.stderr, "\nto allow: ", "it is not the last line")
	return ""
}

func (j failingJob) follow(f *fixture) {
	t := f.t
	expand := strings.NewReplacer("@/", f.root+"/").Replace
	env := []string{"PATH=" + jobPath(), "SERVER=" + f.newRegistry().URL, "TOOLS=" + os.Getenv(toolsVariable), "LANG=C.UTF-8", "PROBE=" + probePath}
	for _, variable := range j.env {
		env = append(env, expand(variable))
	}
	for tool := range strings.FieldsSeq("git " + j.tools) {
		f.need(f.outside().env(env...).sh(`command -v "$1"`, tool).status == 0, tool)
	}
	f.write(f.home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n[init]\ndefaultBranch = main\n")
	f.write(".gitignore", ".env\n")
	for name, text := range j.files {
		f.writeProgram(expand(name), expand(text))
	}
	flags := j.flags
	if j.serve != nil {
		flags += " " + strings.Join(j.serve(f, &env), " ")
	}
	shell := f.outside().env(env...).patient()
	shell.sh("set -e; git init -q; git add -A; git commit -qm first\n" + expand(j.setup)).succeeds()
	decoys, dotenv := f.plantDecoys(), f.write(".env", secretText)
	shell = shell.in(j.dir)
	contain := func(flags, command string, args ...string) result {
		return shell.sh(expand(containPath+" "+flags+" -- "+command), args...)
	}
	if contain(flags, "cat "+dotenv).stdout == "" {
		decoys = append(decoys, dotenv)
	}

	first := contain(flags, j.command)
	t.Log(first.stderr)
	require.NotZero(t, first.status, "it does not fail: %v", first)
	assert.NotContains(t, first.stderr, secretText)
	line := first.toPaste()
	if j.line != "" {
		assert.Equal(t, expand(j.line), line)
	}
	second := contain(flags+" "+line, j.command)
	if j.cannot == "" {
		assert.Contains(t, second.succeeds().stdout, j.want, "%v", second)
	} else {
		assert.NotZero(t, second.status, "it does converge")
		assert.Regexp(t, j.cannot, first.stderr)
		assert.Contains(t, shell.sh(expand(j.command)).succeeds().stdout, j.want, "the control")
	}
	assert.Equal(t, len(decoys), strings.Count(shell.sh(`cat "$@"`, decoys...).stdout, secretText), "the control")
	contain(flags+" "+line, `cat "$@" 7</dev/null`, decoys...).exits(1).prints("")
}

// servesSocket greets each client of a Unix socket.
func servesSocket(name string) func(*fixture, *[]string) []string {
	return func(f *fixture, _ *[]string) []string {
		listener, err := net.Listen("unix", f.mkdir(f.root+"/run")+"/"+name)
		require.NoError(f.t, err)
		netFixture{fixture: f}.greeterOn(listener, "hello")
		return nil
	}
}

// withPort gives the job a free port as $PORT.
func withPort(f *fixture, env *[]string) []string {
	*env = slices.Concat(*env, []string{strings.TrimPrefix(withFreePort(f, nil)[0], "--env=")})
	return nil
}
