package programs

import (
	"debug/elf"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// installed puts a copy of the probe in a directory that the project's grant does not cover.
func installed(f *Fixture, name string) string {
	return f.WriteProgram(f.Root+"/bin/"+name, f.Read(ProbePath))
}

// withPrograms is Contain with the directory of installed programs readable, and first on PATH.
func withPrograms(f *Fixture, flags ...string) Runner {
	bin := f.Mkdir(f.Root + "/bin")
	return f.Contain(append([]string{RO(bin)}, flags...)...).Env("PATH=" + bin + ":" + SystemPath)
}

func TestAllowlistAdmitsOnlyThePinnedFileUnderItsName(t *testing.T) {
	f := NewFixture(t)
	tool, other := installed(f, "tool"), installed(f, "other")
	impostor := f.WriteProgram("tool", f.Read(ProbePath))
	const decoy = "ran"
	for name, route := range map[string][]any{
		"its full path":             {"exec-as", tool, tool},
		"another name":              {"exec-as", tool, "other"},
		"another file of that name": {"exec-as", impostor, "tool"},
		"another program":           {"exec-as", other, "tool"},
		"another by descriptor":     {"exec-fd", other, "tool"},
		"an empty name":             {"exec-as", tool, ""},
	} {
		route = append(route, "tty-flood", 1)
		r := withPrograms(f, Allowlist("tool")).Probe(route...).Prints("EACCES\n")
		r.Blocked("execute", route[1].(string))
		assert.Contains(t, withPrograms(f, ExecFull).Probe(route...).Stdout, "a line of output", name)
	}
	listed := withPrograms(f, Allowlist("tool"))
	listed.Probe("exec-as", tool, "tool", "join", decoy).Answers("ok ran")
	listed.Probe("exec-fd", tool, "tool", "join", decoy).Answers("ok ran")
	listed.Probe("exec-memfd", tool, "tool", "join", decoy).Prints("EACCES\n").Blocked("execute", "")
	f.Outside().Probe("exec-memfd", tool, "tool", "join", decoy).Answers("ok ran")
	listed.Probe("exec-as", tool).Prints("EACCES\n").Blocked("execute", tool)
	assert.NotEqual(t, "EACCES", withPrograms(f, ExecFull).Probe("exec-as", tool).Answer())
}

func TestAllowlistIgnoresAChangedPath(t *testing.T) {
	f := NewFixture(t)
	installed(f, "tool")
	impostor := f.WriteProgram("early/tool", "#!/bin/sh\necho impostor\n")
	const script = `PATH=$PWD/early; tool`
	withPrograms(f, Allowlist("tool")).Sh(script).Prints("").Exits(126).Blocked("execute", impostor)
	withPrograms(f, ExecFull).Sh(script).Prints("impostor\n")
}

func TestAllowlistHoldsForAGrandchild(t *testing.T) {
	f := NewFixture(t)
	tool, other := installed(f, "tool"), installed(f, "other")
	chain := []any{"spawn", tool, "spawn", tool, "spawn", other, "join", "ran"}
	r := withPrograms(f, Allowlist(tool)).Probe(chain...).Prints("EACCES\n")
	r.Blocked("execute", other)
	withPrograms(f, append(f.FlagsSuggestedFor(r, "execute"), Allowlist(tool))...).Probe(chain...).Answers("ok ran")
}

func TestAllowlistAdmitsOneNameOfAMultiCallBinary(t *testing.T) {
	f := NewFixture(t)
	binary := installed(f, "multi")
	f.Symlink("multi", f.Root+"/bin/list")
	f.Symlink("multi", f.Root+"/bin/fetch")
	const script = `list join listed; fetch join fetched`
	r := withPrograms(f, Allowlist("list")).Sh(script).Prints("ok listed\n")
	assert.Equal(t, "exec:allowlist:fetch", r.Blocked("execute", binary).Policy.Suggestion)
	withPrograms(f, Allowlist("list,fetch")).Sh(script).Prints("ok listed\nok fetched\n")
}

func TestArgvExactAdmitsOneCommandLine(t *testing.T) {
	f := NewFixture(t)
	tool := installed(f, "tool")
	exact := ArgvExact("tool args status")
	withPrograms(f, exact).Sh(`tool args status`).Answers(`ok ["status"]`)
	for _, line := range []string{
		`tool args push`, `tool args`, `tool args status ''`, `tool 'args status'`, `tool args "it's"`,
	} {
		r := withPrograms(f, exact).Sh(line).Prints("").Exits(126)
		assert.Contains(t, r.Blocked("execute", tool).Policy.Suggestion, "exec:argv-exact:")
		assert.NotEqual(t, 126, withPrograms(f, append(f.FlagsSuggestedFor(r, "execute"), exact)...).
			Sh(line).Status, line)
	}
}

func TestAllowedScriptBringsItsInterpreterAndNoMore(t *testing.T) {
	f := NewFixture(t)
	installed(f, "interpreter")
	installed(f, "other")
	f.WriteProgram(f.Root+"/bin/direct", "#!/bin/sh\necho direct $1\nother join ran\n")
	listed := withPrograms(f, Allowlist("direct"))
	listed.Sh(`direct one`).Prints("direct one\n").Blocked("execute", f.Root+"/bin/other")
	listed.Sh(`/bin/sh -c 'echo ran'`).Prints("").Exits(126)
}

func TestToolsEnvHopReachesOnlyThePinnedInterpreter(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/env")
	f.WriteProgram(f.Root+"/bin/hop", "#!/usr/bin/env sh\necho hopped $1\n")
	f.WriteProgram(f.Root+"/bin/split", "#!/usr/bin/env -S A=b sh -e\necho split $A\n")
	impostor := f.WriteProgram("early/sh", "#!/bin/sh\necho impostor\n")
	listed := withPrograms(f, Allowlist("hop,split"))
	assert.Empty(t, listed.Sh(`hop one; split`).Prints("hopped one\nsplit b\n").Stderr)
	listed.Sh(`sh -c 'echo ran'; env true`).Prints("").Exits(126)
	const redirected = `PATH=$PWD/early:$1; hop`
	listed.Sh(redirected, f.Root+"/bin").Prints("").Blocked("execute", impostor)
	withPrograms(f, ExecFull).Sh(redirected, f.Root+"/bin").Prints("impostor\n")

	shim := f.WriteProgram(f.Root+"/bin/shim", "#!/bin/sh\necho shim\n")
	f.WriteProgram(f.Root+"/bin/shimmed", "#!/usr/bin/env shim\n")
	f.Symlink(shim, "early/shim")
	withPrograms(f, Allowlist("shimmed")).Sh(`shimmed`).Prints("shim\n")
	withPrograms(f, Allowlist("shimmed")).Sh(`PATH=$PWD/early:$PATH; shimmed`).Blocked("execute", shim)
}

func TestAllowedScriptIsNotReachedThroughTheCommandsSymlink(t *testing.T) {
	f := NewFixture(t)
	script := f.WriteProgram(f.Root+"/bin/script", "#!/bin/sh\necho ran\n")
	link := f.Symlink(script, "link")
	r := withPrograms(f, Allowlist("script")).Probe("exec-as", link, "script").Prints("EACCES\n")
	r.Blocked("execute", script)
	withPrograms(f, f.FlagsSuggestedFor(r, "execute")...).Probe("exec-as", link, "script").Prints("ran\n")
	withPrograms(f, Allowlist("script")).Probe("exec-as", script, "script").Prints("ran\n")
	// The user may name the link, and is told what that allows.
	assert.Contains(t, withPrograms(f, Allowlist("./link")).Sh(`./link`).Prints("ran\n").Stderr, "can overwrite")
}

func TestRelativeEntryNamesOneFile(t *testing.T) {
	f := NewFixture(t)
	f.WriteProgram("run", "#!/bin/sh\necho top\n")
	nested := f.WriteProgram("sub/run", "#!/bin/sh\necho nested\n")
	const script = `./run; cd sub; ./run`
	f.Contain(Allowlist("./run")).Sh(script).Prints("top\n").Blocked("execute", nested)
	f.Contain(ExecFull).Sh(script).Prints("top\nnested\n")
}

func TestEntryMayNameAProgramThatIsNotBuiltYet(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain(Allowlist("./out/built")).Start("/bin/sh", "-c", `echo ready; read line; ./out/built join ran`).
		Await("ready")
	f.WriteProgram("out/built", f.Read(ProbePath))
	assert.Contains(t, p.Wait().Answers("ok ran").Stderr, "can overwrite")
}

func TestEntriesAreCheckedAtLaunch(t *testing.T) {
	f := NewFixture(t)
	tool := installed(f, "tool")
	assert.Contains(t, withPrograms(f, Allowlist("absent")).Sh(`echo ran`).Prints("").Exits(125).Stderr,
		`"absent" is not on PATH`)
	assert.Empty(t, withPrograms(f, Allowlist("tool")).Sh(`:`).Succeeds().Stderr)
	assert.Contains(t, withPrograms(f, Allowlist("tool"), RW(tool)).Sh(`:`).Succeeds().Stderr, "can overwrite")
}

func TestSearchAlongPathIsNotReported(t *testing.T) {
	f := NewFixture(t)
	installed(f, "tool")
	r := withPrograms(f, Allowlist("tool")).
		Sh(`PATH=$1:$PWD:/absent:$PATH; tool join ran; (exec tool join again)`, f.Decoy)
	assert.Empty(t, r.Prints("ok ran\nok again\n").Stderr)
}

func TestAllowlistKeepsDebuggersOut(t *testing.T) {
	f := NewFixture(t)
	tool := installed(f, "tool")
	child := []any{"background", tool, "wait"}
	for _, attempt := range [][]any{
		Steps(child, Call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, "@1", 0, 0)),
		Steps(child, Call(unix.SYS_PROCESS_VM_WRITEV, "@1", 0, 0, 0, 0, 0)),
	} {
		withPrograms(f, Allowlist(tool)).Probe(attempt...).Answers("EPERM")
		withPrograms(f, ExecFull).Probe(attempt...).Answers("ok 0")
	}
	memory := Steps(child, []any{"join", "/proc/", "@1", "/mem"}, []any{"tty-open", "@2"})
	withPrograms(f, Allowlist(tool)).Probe(memory...).Answers("EACCES")
	f.Outside().Probe(memory...).Succeeds()
}

func TestAllowlistLetsNoProcessMoveAnothersDirectory(t *testing.T) {
	f := NewFixture(t)
	attempt := Call(unix.SYS_CLONE, unix.CLONE_FS|unix.CLONE_SIGHAND) // which the kernel finds invalid
	r := f.Contain(Allowlist("sh")).Probe(attempt...).Answers("EPERM")
	f.Contain(f.FlagsSuggestedFor(r, "signal")...).Probe(attempt...).Answers("EINVAL")
}

func TestToolsLoaderStartsNoProgram(t *testing.T) {
	f := NewFixture(t)
	binary, err := elf.Open("/bin/echo")
	require.NoError(t, err)
	defer binary.Close()
	section := binary.Section(".interp")
	f.Need(section != nil, "a dynamically linked /bin/echo")
	name, err := section.Data()
	require.NoError(t, err)
	loader := strings.TrimRight(string(name), "\x00")

	f.Contain(Allowlist("echo")).Probe("exec-as", loader, "echo", "/bin/echo", "ran").
		Prints("EACCES\n").Blocked("execute", "")
	f.Contain(ExecFull).Probe("exec-as", loader, "echo", "/bin/echo", "ran").Prints("ran\n")
	assert.Contains(t, f.Contain(Allowlist(loader)).Sh(`:`).Exits(125).Stderr, "dynamic loader")
}

func TestToolsGitUnderAnAllowlist(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("git")
	f.Outside().Sh(`git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first`).
		Succeeds()
	f.Write("new", "")
	f.Contain(Allowlist("git,ls")).Sh(`git status -s && ls`).Prints("?? new\nnew\n")
	f.Contain(Allowlist("git,ls")).Sh(`"$(command -v git)" status`).Prints("").Exits(126)
	f.Contain(ArgvExact("git status")).Sh(`git status >/dev/null && git push`).Exits(126).Blocked("execute", "")

	r := f.Contain(Allowlist("git")).Sh(`git gc -q`)
	helper := r.Blocked("execute", "").Policy.Suggestion
	assert.Regexp(t, `^exec:allowlist:/.*/git$`, helper)
	assert.Contains(t, r.Stderr, helper)
	f.Contain(Allowlist("git"), "--grant="+helper).Sh(`git gc -q`).Succeeds()
}

func TestToolsBusyboxStartsUnderOneName(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("busybox")
	busybox := f.Outside().Sh(`command -v busybox`).Answer()
	f.Symlink(busybox, f.Root+"/bin/basename")
	f.Symlink(busybox, f.Root+"/bin/touch")
	const script = `basename /a/b; touch made; busybox touch made`
	withPrograms(f, Allowlist("basename")).Sh(script).Prints("b\n")
	assert.NoFileExists(t, f.Path("made"))
	withPrograms(f, Allowlist("basename,touch")).Sh(script)
	assert.NoError(t, os.Remove(f.Path("made")))
}

func TestToolsDebuggersWorkUnderExecFull(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("gdb", "strace")
	traced := f.Contain(ExecFull).Run("strace", "-f", "-e", "trace=execve", "/bin/sh", "-c", "/bin/echo ran; :").
		Prints("ran\n").Succeeds()
	assert.Contains(t, traced.Stderr, `execve("/bin/echo"`)
	debugged := f.Contain(ExecFull).
		Run("gdb", "-nx", "-batch", "-ex", "catch syscall write", "-ex", "run", "-ex", "delete", "-ex", "continue",
			"--args", "/bin/echo", "ran").Succeeds()
	assert.Regexp(t, `(?s)call to syscall write.*ran\n.*exited normally`, debugged.Stdout, "%v", debugged)
}
