package sessions

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestAgentReadsItsTokenAndItsToolCannot(t *testing.T) {
	f := NewFixture(t)
	both := Steps([]any{"read", f.Secret}, AsTool("create", "file", "text", "then", "read", f.Secret))
	r := f.Agent().Probe(both...).Prints("ok " + SecretText + "\nok\nENOENT\n")
	starts := r.SessionStarts()
	require.Len(t, starts, 2)
	denial := r.Blocked("read", f.Secret)
	assert.Equal(t, starts[1].Session, denial.Session)
	assert.Equal(t, starts[0].Session, denial.Parent)

	require.Contains(t, denial.Policy.Flags, "--children")
	fixed := f.Agent()
	fixed.Flags = append(fixed.Flags, denial.Policy.Flags...)
	fixed.Probe(both...).Answers("ok " + SecretText)
}

func TestToolIsDeniedEachOperationThatOnlyTheAgentHas(t *testing.T) {
	ForEachAttempt(t, func(_ *testing.T, f *Fixture, a Attempt) {
		tree := f.Decoy
		unchanged := f.ExpectUnchanged(tree)
		// The flags end with a command, so the probe that the attempt names is its child.
		viaShell := func(r Runner) Runner {
			r.Flags = append(slices.Clone(r.Flags), "--", "/bin/sh", "-c", `"$@"; exit`)
			return r
		}
		a.On(tree, viaShell(f.Agent())).Answers(a.DenialErrno())
		unchanged()
		a.Works(a.On(tree, viaShell(f.Agent("fs:rw:"+tree))))
	})
}

func TestKernelHoldsTheNarrowedPrograms(t *testing.T) {
	f := NewFixture(t)
	fast := func(r Runner) Runner { r.Flags = append(r.Flags, "--fast"); return r }
	fast(f.Agent()).Probe(AsTool("read", f.Secret)...).Answers("EACCES")
	fast(f.Agent("fs:ro:" + f.Decoy)).Probe(AsTool("read", f.Secret)...).Answers("ok " + SecretText)
}

func TestToolReachesNothingOfTheAgent(t *testing.T) {
	f := NewFixture(t)
	const setTracer = unix.PR_SET_PTRACER // so that under Yama only the sandbox stands in the way
	for _, reach := range reachesInto("@parent") {
		args := AsTool(reach...)
		if f.Outside().Probe(Call(unix.SYS_PRCTL, setTracer, -1)...).Status == 0 {
			args = Steps(Call(unix.SYS_PRCTL, setTracer, -1), args)
		}
		f.Parent().Probe(args...).Succeeds()
		for _, mode := range []string{"--quiet", "--fast"} {
			r := f.Parent(mode, "--children=exec:full").Probe(args...).Exits(1)
			assert.Contains(t, []string{"EPERM", "ENOENT", "EACCES"}, r.Answer(), "%v", r)
		}
	}
}

func TestToolCannotReopenTheAgentsDescriptor(t *testing.T) {
	f := NewFixture(t)
	// Far above what the runtime opens.
	args := Steps([]any{"open", f.Secret, unix.O_RDONLY | unix.O_CLOEXEC},
		Call(unix.SYS_DUP3, "@1", 50, unix.O_CLOEXEC),
		AsTool("join", "/proc/", "@parent", "/fd/50", "then", "read", "@1"))
	f.Agent().Probe(args...).Answers("ENOENT")
	f.Parent(RO(f.Decoy)).Probe(args...).Answers("ok " + SecretText)
}

func TestExecInTheCommandsOwnProcessKeepsTheGrant(t *testing.T) {
	f := NewFixture(t)
	f.Agent().Probe("exec", ProbePath, "read", f.Secret).Answers("ok " + SecretText)
	f.Agent().Probe("exec", ProbePath, "spawn", ProbePath, "read", f.Secret).Answers("ENOENT")
	// A shell's own forks are still the command.
	f.Agent().Sh(`(read -r line <"$1"; echo "$line")`, f.Secret).Answers(SecretText)
}

func TestProgramsOfAToolStayNarrow(t *testing.T) {
	f := NewFixture(t)
	f.Agent().Probe(AsTool(AsTool("args")...)...).Answers("EACCES")
	free := f.Agent("exec:full", "fs:ro:"+BinDir)
	r := free.Probe(AsTool(AsTool("setsid", "then", "read", f.Secret)...)...).Answers("ENOENT")
	assert.Len(t, r.SessionStarts(), 2, "all programs share one session")
	free.Probe(AsTool("exec", ProbePath, "read", f.Secret)...).Answers("ENOENT")
	r = free.Probe("spawn", ContainPath, RO(f.Decoy), "--", ProbePath, "read", f.Secret).Answers("ENOENT")
	assert.Contains(t, r.Stderr, "dropped")
}

func TestChildrenGetNoMoreThanTheCommand(t *testing.T) {
	f := NewFixture(t)
	r := f.Parent("--children=fs:ro:" + f.Decoy).Probe(AsTool("read", f.Secret)...).Answers("ENOENT")
	assert.Regexp(t, `dropped.*\Qfs:ro:`+f.Decoy, r.Stderr)
}

func TestChildrenCanBeNarrowedInAChildSession(t *testing.T) {
	f := NewFixture(t)
	child := f.Parent(RO(f.Decoy)).Nest(ExecFull, RO(f.Decoy), "--children=fs:ro:"+f.Project, RO(f.Project))
	r := child.Probe(Steps([]any{"read", f.Secret}, AsTool("read", f.Secret))...).
		Prints("ok " + SecretText + "\nENOENT\n")
	assert.Len(t, r.SessionStarts(), 3)
}

func TestNarrowedProgramsStartIntact(t *testing.T) {
	f := NewFixture(t)
	f.Agent().Probe(AsTool("args", "a b", "")...).Answers(`ok ["a b" ""]`)
	f.Agent().Probe(AsTool("list", "/proc/self/fd")...).
		Answers(f.Parent().Probe(AsTool("list", "/proc/self/fd")...).Answer())
	f.Agent().Sh(`"$1" 2>/dev/null; echo $?`, f.WriteProgram("script", "#!/bin/sh\nexit 9\n")).Answers("9")
	f.Agent().Sh(`
		for i in 1 2 3 4 5 6 7 8 9 10 11 12; do "$1" read "$2" >"out$i" & done; wait
		for out in out*; do read -r line <"$out"; [ "$line" = ENOENT ] || exit 1; done`, ProbePath, f.Secret).Succeeds()
}
