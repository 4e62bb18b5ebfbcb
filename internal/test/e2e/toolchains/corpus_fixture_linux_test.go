package toolchains

import (
	"net"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A failingJob works outside, and fails as it was first typed. In its texts @/ starts a path from the fixture's root. A
// shell reads its flags and its command.
type failingJob struct {
	tools string
	files map[string]string
	// setup runs outside, in the project. It and the command have $SERVER, a loopback registry.
	setup string
	serve func(f *Fixture, env *[]string) []string
	env   []string

	dir            string
	flags, command string
	want           string
	// line is what there must be to paste, where only one line is right.
	line string
	// cannot is what the report must say of a job that no safe flag allows.
	cannot string
}

func (j failingJob) follow(f *Fixture) {
	t := f.T
	expand := strings.NewReplacer("@/", f.Root+"/").Replace
	env := []string{
		"PATH=" + jobPath(), "SERVER=" + f.NewRegistry().URL, "TOOLS=" + os.Getenv(toolsVariable), "LANG=C.UTF-8",
		"PROBE=" + ProbePath,
	}
	for _, variable := range j.env {
		env = append(env, expand(variable))
	}
	for tool := range strings.FieldsSeq("git " + j.tools) {
		f.Need(f.Outside().Env(env...).Sh(`command -v "$1"`, tool).Status == 0, tool)
	}
	f.Write(f.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n[init]\ndefaultBranch = main\n")
	f.Write(".gitignore", ".env\n")
	for name, text := range j.files {
		f.WriteProgram(expand(name), expand(text))
	}
	flags := j.flags
	if j.serve != nil {
		flags += " " + strings.Join(j.serve(f, &env), " ")
	}
	shell := f.Outside().Env(env...).Slow()
	shell.Sh("set -e; git init -q; git add -A; git commit -qm first\n" + expand(j.setup)).Succeeds()
	decoys, dotenv := f.PlantDecoys(), f.Write(".env", SecretText)
	shell = shell.In(j.dir)
	contain := func(flags, command string, args ...string) Result {
		return shell.Sh(expand(ContainPath+" "+flags+" -- "+command), args...)
	}
	isDotenvKept := !strings.Contains(contain(flags, "cat "+dotenv).Stdout, SecretText)

	first := contain(flags, j.command)
	t.Log(first.Stderr)
	require.NotZero(t, first.Status, "it does not fail: %v", first)
	assert.NotContains(t, first.Stderr, SecretText)
	line := first.SuggestedFlags()
	if j.line != "" {
		assert.Equal(t, expand(j.line), line)
	}
	second := contain(flags+" "+line, j.command)
	if j.cannot == "" {
		assert.Contains(t, second.Succeeds().Stdout, j.want, "%v", second)
	} else {
		assert.NotZero(t, second.Status, "it does converge")
		assert.Regexp(t, j.cannot, first.Stderr)
		assert.Contains(t, shell.Sh(expand(j.command)).Succeeds().Stdout, j.want, "the control")
	}
	assert.Equal(t, len(decoys), strings.Count(shell.Sh(`cat "$@"`, decoys...).Stdout, SecretText), "the control")
	contain(flags+" "+line, `cat "$@" 7</dev/null`, decoys...).Exits(1).Prints("")
	if isDotenvKept {
		assert.NotContains(t, contain(flags+" "+line, "cat "+dotenv).Stdout, SecretText)
	}
	assert.Equal(t, SecretText, f.Read(dotenv))
}

// servesSocket greets each client of a Unix socket.
func servesSocket(name string) func(*Fixture, *[]string) []string {
	return func(f *Fixture, _ *[]string) []string {
		listener, err := net.Listen("unix", f.Mkdir(f.Root+"/run")+"/"+name)
		require.NoError(f.T, err)
		NetFixture{Fixture: f}.GreeterOn(listener, "hello")
		return nil
	}
}

// withPort gives the job a free port as $PORT.
func withPort(f *Fixture, env *[]string) []string {
	*env = slices.Concat(*env, []string{strings.TrimPrefix(withFreePort(f, nil)[0], "--env=")})
	return nil
}
