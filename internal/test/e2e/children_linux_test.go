package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// agent runs a command that may use the decoy, while its programs keep the project and these specs.
func (f *fixture) agent(specs ...string) runner {
	flags := []string{rw(f.decoy), "--children=fs:rw:" + f.project}
	for _, spec := range specs {
		flags = append(flags, "--children="+spec)
	}
	return f.parent(flags...)
}

func asTool(args ...any) []any { return append([]any{"spawn", probePath}, args...) }

func TestAgentReadsItsTokenAndItsToolCannot(t *testing.T) {
	f := newFixture(t)
	both := steps([]any{"read", f.secret}, asTool("create", "file", "text", "then", "read", f.secret))
	r := f.agent().probe(both...).prints("ok " + secretText + "\nok\nENOENT\n")
	starts := r.sessionStarts()
	require.Len(t, starts, 2)
	denial := r.blocked("read", f.secret)
	assert.Equal(t, starts[1].Session, denial.Session)
	assert.Equal(t, starts[0].Session, denial.Parent)

	require.Contains(t, denial.Policy.Flags, "--children")
	fixed := f.agent()
	fixed.flags = append(fixed.flags, denial.Policy.Flags...)
	fixed.probe(both...).answers("ok " + secretText)
}

func TestToolIsDeniedEachOperationThatOnlyTheAgentHas(t *testing.T) {
	forEachAttempt(t, func(_ *testing.T, f *fixture, a attempt) {
		tree := f.decoy
		unchanged := f.guard(tree)
		// The flags end with a command, so the probe that the attempt names is its child.
		viaShell := func(r runner) runner {
			r.flags = append(slices.Clone(r.flags), "--", "/bin/sh", "-c", `"$@"; exit`)
			return r
		}
		a.on(tree, viaShell(f.agent())).answers(a.errno())
		unchanged()
		a.works(a.on(tree, viaShell(f.agent("fs:rw:"+tree))))
	})
}

func TestKernelHoldsTheNarrowedPrograms(t *testing.T) {
	f := newFixture(t)
	fast := func(r runner) runner { r.flags = append(r.flags, "--fast"); return r }
	fast(f.agent()).probe(asTool("read", f.secret)...).answers("EACCES")
	fast(f.agent("fs:ro:" + f.decoy)).probe(asTool("read", f.secret)...).answers("ok " + secretText)
}

func TestToolReachesNothingOfTheAgent(t *testing.T) {
	f := newFixture(t)
	const setTracer = unix.PR_SET_PTRACER // so that under Yama only the sandbox stands in the way
	for _, reach := range reachesInto("@parent") {
		args := asTool(reach...)
		if f.outside().probe(call(unix.SYS_PRCTL, setTracer, -1)...).status == 0 {
			args = steps(call(unix.SYS_PRCTL, setTracer, -1), args)
		}
		f.parent().probe(args...).succeeds()
		for _, mode := range []string{"--quiet", "--fast"} {
			r := f.parent(mode, "--children=exec:full").probe(args...).exits(1)
			assert.Contains(t, []string{"EPERM", "ENOENT", "EACCES"}, r.answer(), "%v", r)
		}
	}
}

func TestToolCannotReopenTheAgentsDescriptor(t *testing.T) {
	f := newFixture(t)
	// Far above what the runtime opens.
	args := steps([]any{"open", f.secret, unix.O_RDONLY | unix.O_CLOEXEC}, call(unix.SYS_DUP3, "@1", 50, unix.O_CLOEXEC),
		asTool("join", "/proc/", "@parent", "/fd/50", "then", "read", "@1"))
	f.agent().probe(args...).answers("ENOENT")
	f.parent(ro(f.decoy)).probe(args...).answers("ok " + secretText)
}

func TestExecInTheCommandsOwnProcessKeepsTheGrant(t *testing.T) {
	f := newFixture(t)
	f.agent().probe("exec", probePath, "read", f.secret).answers("ok " + secretText)
	f.agent().probe("exec", probePath, "spawn", probePath, "read", f.secret).answers("ENOENT")
	// A shell's own forks are still the command.
	f.agent().sh(`(read -r line <"$1"; echo "$line")`, f.secret).answers(secretText)
}

func TestProgramsOfAToolStayNarrow(t *testing.T) {
	f := newFixture(t)
	f.agent().probe(asTool(asTool("args")...)...).answers("EACCES")
	free := f.agent("exec:full", "fs:ro:"+binDir)
	r := free.probe(asTool(asTool("setsid", "then", "read", f.secret)...)...).answers("ENOENT")
	assert.Len(t, r.sessionStarts(), 2, "all programs share one session")
	free.probe(asTool("exec", probePath, "read", f.secret)...).answers("ENOENT")
	r = free.probe("spawn", containPath, ro(f.decoy), "--", probePath, "read", f.secret).answers("ENOENT")
	assert.Contains(t, r.stderr, "dropped")
}

func TestChildrenGetNoMoreThanTheCommand(t *testing.T) {
	f := newFixture(t)
	r := f.parent("--children=fs:ro:" + f.decoy).probe(asTool("read", f.secret)...).answers("ENOENT")
	assert.Regexp(t, `dropped.*\Qfs:ro:`+f.decoy, r.stderr)
}

func TestChildrenCanBeNarrowedInAChildSession(t *testing.T) {
	f := newFixture(t)
	child := f.parent(ro(f.decoy)).nest(execFull, ro(f.decoy), "--children=fs:ro:"+f.project, ro(f.project))
	r := child.probe(steps([]any{"read", f.secret}, asTool("read", f.secret))...).prints("ok " + secretText + "\nENOENT\n")
	assert.Len(t, r.sessionStarts(), 3)
}

func TestNarrowedProgramsStartIntact(t *testing.T) {
	f := newFixture(t)
	f.agent().probe(asTool("args", "a b", "")...).answers(`ok ["a b" ""]`)
	f.agent().probe(asTool("list", "/proc/self/fd")...).answers(f.parent().probe(asTool("list", "/proc/self/fd")...).answer())
	f.agent().sh(`"$1" 2>/dev/null; echo $?`, f.writeProgram("script", "#!/bin/sh\nexit 9\n")).answers("9")
	f.agent().sh(`
		for i in 1 2 3 4 5 6 7 8 9 10 11 12; do "$1" read "$2" >"out$i" & done; wait
		for out in out*; do read -r line <"$out"; [ "$line" = ENOENT ] || exit 1; done`, probePath, f.secret).succeeds()
}
