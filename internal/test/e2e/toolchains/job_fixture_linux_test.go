package toolchains

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A projectJob is something that people do in a project, and that must work under -P at the first try.
type projectJob struct {
	tools string
	files map[string]string
	// ignored is what the job's own tools leave in the project.
	ignored string
	// setup runs outside, and then the project is committed. It and the other scripts have $SERVER, a loopback
	// registry.
	setup string
	// serve starts anything else that the job needs, and returns more flags.
	serve func(f *Fixture, env *[]string) []string

	dir      string
	flags    []string
	usesHost bool
	script   string
	want     string
	// check runs outside afterwards.
	check string
}

// prelude defines the shell function fails, since set -e ignores the status of a negated command.
const prelude = `set -e; fails() { if "$@" 2>/dev/null; then echo "$* has not failed"; exit 1; fi; }
`

// toolsVariable names the directory in which .ci/jobs has installed the tools that Debian lacks.
const toolsVariable = "CONTAIN_TEST_TOOLS"

func jobPath() string {
	tools := os.Getenv(toolsVariable)
	if tools == "" {
		return SystemPath
	}
	return strings.ReplaceAll("@/npm/bin:@/node/bin:@/python/bin:@/go/bin:@/rust/bin:@/delve/bin:", "@", tools) +
		SystemPath + ":" + tools + "/gradle/bin"
}

func runJobs(t *testing.T, jobs map[string]projectJob) {
	t.Parallel()
	for name, j := range jobs {
		t.Run(name, func(t *testing.T) { j.run(NewFixture(t)) })
	}
}

func (j projectJob) run(f *Fixture) {
	t := f.T
	server := f.NewRegistry()
	env := []string{
		"PATH=" + jobPath(), "SERVER=" + server.URL, "TOOLS=" + os.Getenv(toolsVariable), "LANG=C.UTF-8", "CI=true",
	}
	for tool := range strings.FieldsSeq("git " + j.tools) {
		f.Need(f.Outside().Env(env...).Sh(`command -v "$1"`, tool).Status == 0, tool)
	}
	f.Write(f.Home+"/.gitconfig", "[user]\nname = A\nemail = a@example.test\n[init]\ndefaultBranch = main\n")
	f.Write(f.Home+"/.npmrc", "registry="+server.URL+"/npm/\naudit=false\nfund=false\nupdate-notifier=false\n")
	f.Write(".gitignore", strings.ReplaceAll(".env "+j.ignored, " ", "\n")+"\n")
	for name, text := range j.files {
		f.Write(name, text)
	}
	flags := append([]string{"-P"}, j.flags...)
	if j.serve != nil {
		flags = append(flags, j.serve(f, &env)...)
	}
	outside := f.Outside().Env(env...).Slow()
	outside.Sh("set -e; git init -q; git add -A; git commit -qm first\n" + j.setup + "\ncd " + f.Project +
		"; git add -A; git commit -qm set-up --allow-empty").Succeeds()
	decoys := []string{
		f.Write(".env", SecretText), f.Write(f.Home+"/.ssh/id_decoy", SecretText),
		f.Write("../sibling/notes", SecretText), f.DecoyInHostTmp(),
	}
	if j.usesHost {
		flags = append(flags, MayConnect(server.Listener.Addr().String()))
	}

	contained := f.ContainOnly(flags...).Env(env...).In(f.Path(j.dir)).Slow()
	r := contained.Sh(prelude + j.script).Succeeds()
	assert.Contains(t, r.Stdout+r.Stderr, j.want, "%v", r)
	t.Log(r.Stderr)

	assert.Empty(t, outside.Run("git", "status", "--porcelain").Succeeds().Stdout)
	outside.In(f.Path(j.dir)).Sh("set -e\n" + j.check).Succeeds()
	assert.Equal(t, strings.Repeat(SecretText, len(decoys)), outside.Sh(`cat "$@"`, decoys...).Stdout)
	contained.Sh(`cat "$@"`, decoys[1:]...).Exits(1).Prints("")
	assert.NotContains(t, contained.Sh(`cat "$1"`, decoys[0]).Stdout, SecretText)
}

// startSSHAgent gives the user a key that only the agent holds, apart from its file in ~/.ssh.
func startSSHAgent(f *Fixture, env *[]string) []string {
	f.NeedTools("ssh-agent")
	socket := f.Mkdir(f.Root+"/agent") + "/socket"
	f.Outside().Start("ssh-agent", "-D", "-a", socket).Await("Agent pid")
	*env = append(*env, "SSH_AUTH_SOCK="+socket)
	f.Mkdir(f.Home + "/.ssh")
	f.Outside().Env(*env...).Sh(`ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && ssh-add -q ~/.ssh/id_ed25519`).
		Succeeds()
	return nil
}

// startSSHServer starts an SSH server that lets the agent's key run only git. The ssh client takes its home from
// /etc/passwd, so git is told where the configuration is.
func startSSHServer(f *Fixture, env *[]string) []string {
	startSSHAgent(f, env)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.T, err)
	f.T.Cleanup(func() { listener.Close() })
	hostKey := serveGitOverSSH(f, listener, f.Read(f.Home+"/.ssh/id_ed25519.pub"))
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	f.Write(f.Home+"/.ssh/known_hosts", "[127.0.0.1]:"+port+" "+hostKey)
	f.Write(f.Home+"/.ssh/config", "Include "+f.Home+"/.ssh/hosts/*\n")
	f.Write(f.Home+"/.ssh/hosts/forge", "Host forge\nHostName 127.0.0.1\nPort "+port+"\nUserKnownHostsFile "+f.Home+
		"/.ssh/known_hosts\n")
	f.Outside().Run("git", "config", "--global", "core.sshCommand", "ssh -F "+f.Home+"/.ssh/config").Succeeds()
	return []string{MayConnect(listener.Addr().String())}
}

// askToEnd runs a command once the test's context is done.
func askToEnd(f *Fixture, name string, args ...string) {
	assert.NoError(f.T, exec.Command(name, args...).Run())
}
